"""The nearest stored items of a block of queries. Features stream past, so they may be larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mtl.kernels.distance import METRIC_CODES, unit_rows
from mtl.model import Array, Cells, Measure, Space, Table, row_bytes, spans
from mtl.runtime.memory import task_bytes
from mtl.search.placeholders import with_placeholders
from mtl.search.shortlists import Shortlists, finish, scan

TILE_BYTES = 2**22


def prepared(values: Array, metric: str) -> Array:
    """Feature rows as the distance kernels take them."""
    return unit_rows(np.ascontiguousarray(values)) if metric == "cosine" else values


@dataclass(frozen=True)
class Searchable:
    """Stored items, of which the first `real` can be found."""

    space: Space
    real: int
    cells: Cells | None = None
    ties: Table | None = None  # what orders equal distances, by position; else the position does
    is_single: bool = False  # sum in float32
    hidden: Callable[[slice], Array] | None = None  # tells which of a range of positions the search passes over


def nearest(queries: Array, items: Searchable, size: int, own: Array | None = None) -> tuple[Array, Array]:
    """Positions and float64 distances of each query's `size` nearest. `own` are stored queries' own positions."""
    own, space, cells = np.full(len(queries), -1) if own is None else own, items.space, items.cells
    query_bytes = (4 if items.is_single else 16) * queries.shape[1] + 16 * Shortlists.capacity(size) + 4 * size
    query_bytes += 20 * cells.probes if cells else 0
    if len(queries) > 1 and (turns := -(-len(queries) * query_bytes // task_bytes())) > 1:
        parts = [nearest(queries[s], items, size, own[s]) for s in spans(len(queries), -(-len(queries) // turns))]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    queries = np.ascontiguousarray(queries, np.float32 if items.is_single else np.float64)
    lists = Shortlists.empty(len(queries), size)
    for members, chosen in _visits(queries, items):
        hidden = items.hidden(members) if items.hidden else None
        for part in spans(members.stop, max(1, TILE_BYTES // row_bytes(space.values)), members.start):
            tags = np.arange(part.start, part.stop)
            tags |= 0 if items.ties is None else items.ties[part].astype(np.int64) << 32
            shown = slice(None) if hidden is None else ~hidden[part.start - members.start : part.stop - members.start]
            offer(queries, chosen, space.values[part][shown], tags[shown], space.metric, lists)
    short = lists.counts < min(size, items.real)
    neighbors, distances = finished(lists, own, space.metric, items.real, len(space.values))
    if cells and cells.probes < len(cells.centroids) and short.any():
        wider = replace(items, cells=replace(cells, probes=min(2 * cells.probes, len(cells.centroids))))
        del lists
        neighbors[short], distances[short] = nearest(queries[short], wider, size, own[short])
    return neighbors, distances


def offer(queries: Array, chosen: Array, points: Array, tags: Array, metric: str, lists: Shortlists) -> None:
    scan(queries, chosen, np.ascontiguousarray(points), tags, METRIC_CODES[metric], lists)


def finished(lists: Shortlists, own: Array, metric: str, real: int, count: int) -> tuple[Array, Array]:
    neighbors, distances = finish(lists.values, lists.tags, lists.counts, own, lists.size)
    if metric == "euclidean":
        np.sqrt(distances, out=distances)
    return with_placeholders(neighbors, distances, own, real, count) if real < count else (neighbors, distances)


def nearest_cells(queries: Array, centroids: Table, metric: Measure, count: int, is_single: bool = False) -> Array:
    """Each query's `count` nearest centroids."""
    return nearest(queries, Searchable(Space(centroids[:], metric), len(centroids), is_single=is_single), count)[0]


def _visits(queries: Array, items: Searchable) -> Iterator[tuple[slice, Array]]:
    """Ranges of stored items, each with the queries that scan it."""
    if (cells := items.cells) is None:
        yield slice(0, items.real), np.arange(len(queries), dtype=np.int32)
        return
    probed, starts = (
        nearest_cells(queries, cells.centroids, items.space.metric, cells.probes, items.is_single),
        cells.starts[:].tolist(),
    )
    # The nearest cells go first: they tighten the bounds that spare work in the others.
    for batch in filter(np.size, (probed[:, :1], probed[:, 1:])):
        flat = batch.ravel().astype(np.uint16)
        order = np.argsort(flat, kind="stable")
        chosen, bounds = (order // batch.shape[1]).astype(np.int32), [0, *np.bincount(flat).cumsum().tolist()]
        for cell, (low, high) in enumerate(pairwise(bounds)):
            if low < high:
                yield slice(starts[cell], starts[cell + 1]), chosen[low:high]
