"""The nearest stored items of a block of queries. Features stream past, so they may be larger than memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mtl.kernels.distance import METRIC_CODES, unit_rows
from mtl.model import Array, Cells, Space, Table, row_bytes, spans
from mtl.runtime.memory import task_bytes
from mtl.search.shortlists import Shortlists, finish, scan

TILE_BYTES = 2**22


def prepared(values: Array, metric: str) -> Array:
    """Feature rows as the distance kernels take them."""
    return unit_rows(np.ascontiguousarray(values)) if metric == "cosine" else values


def nearest(
    queries: Array, space: Space, rows: Table, cells: Cells | None, size: int, own: Array | None = None
) -> tuple[Array, Array]:
    """Positions and float64 distances of each query's `size` nearest items, ties by input row.

    `rows` holds the input row at each position, and `own` the queries' positions, if they are stored items.
    """
    own = np.full(len(queries), -1) if own is None else own
    most = max(1, task_bytes() // (16 * queries.shape[1] + 16 * Shortlists.capacity(size) + 24 * size))
    if len(queries) > most:
        parts = [nearest(queries[part], space, rows, cells, size, own[part]) for part in spans(len(queries), most)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    queries = np.ascontiguousarray(queries, np.float64)
    lists, metric = Shortlists.empty(len(queries), size), METRIC_CODES[space.metric]
    for members, chosen in _visits(queries, space, cells):
        for part in spans(members.stop, max(1, TILE_BYTES // row_bytes(space.values)), members.start):
            tags = rows[part].astype(np.int64) << 32 | np.arange(part.start, part.stop)
            scan(queries, chosen, np.ascontiguousarray(space.values[part]), tags, metric, lists)
    neighbors, distances = finish(lists.values, lists.tags, lists.counts, own, size)
    if space.metric == "euclidean":
        np.sqrt(distances, out=distances)
    if cells and (short := lists.counts < size).any():
        wider = Cells(cells.centroids, cells.starts, min(2 * cells.probes, len(cells.centroids)), cells.recall)
        del lists
        neighbors[short], distances[short] = nearest(queries[short], space, rows, wider, size, own[short])
    return neighbors, distances


def nearest_cells(queries: Array, centroids: Table, metric: str, count: int) -> Array:
    """Each query's `count` nearest centroids."""
    space = Space(centroids[:], metric)  # type: ignore[arg-type]
    return nearest(queries, space, np.arange(len(centroids)), None, count)[0]


def _visits(queries: Array, space: Space, cells: Cells | None) -> Iterator[tuple[slice, Array]]:
    """Ranges of stored items, each with the queries that scan it."""
    if cells is None:
        yield slice(0, len(space.values)), np.arange(len(queries), dtype=np.int32)
        return
    probed, starts = nearest_cells(queries, cells.centroids, space.metric, cells.probes), cells.starts[:].tolist()
    # The nearest cells go first: they tighten the bounds that spare work in the others.
    for batch in filter(np.size, (probed[:, :1], probed[:, 1:])):
        flat = batch.ravel().astype(np.uint16)
        order = np.argsort(flat, kind="stable")
        chosen, bounds = (order // batch.shape[1]).astype(np.int32), [0, *np.bincount(flat).cumsum().tolist()]
        for cell, (low, high) in enumerate(pairwise(bounds)):
            if low < high:
                yield slice(starts[cell], starts[cell + 1]), chosen[low:high]
