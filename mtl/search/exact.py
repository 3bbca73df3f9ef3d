"""All pairwise distances, blockwise: each chunk of queries meets each panel of items, and keeps its nearest."""

from copy import deepcopy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from mtl.model import Array, Column, Nearest, Space, row_bytes
from mtl.runtime.arrays import RECORDS, chunked
from mtl.runtime.halo import looked_up
from mtl.runtime.workspace import Workspace, block_rows
from mtl.search.copies import Copies
from mtl.search.nearest import finished, offer
from mtl.search.shortlists import Shortlists

PANEL_BYTES = 2**25


def exact_lists(work: Workspace, space: Space, size: int, real: int, copies: Copies | None = None) -> Nearest:
    """Each item's nearest among the first `real`, with equal distances in stored order."""
    count, width = space.values.shape
    rows = block_rows(count, 16 * Shortlists.capacity(size) + 8 * width)
    panel_rows = max(size, PANEL_BYTES // row_bytes(space.values))
    queries, panels = chunked(work.runner, space.values, rows), chunked(work.runner, space.values, panel_rows, real)
    pairs = queries, "id", panels, "jd", da.arange(real, chunks=panel_rows), "j"
    shortlists = da.blockwise(
        work.runner.task(partial(_shortlists, space.metric, size, copies)), "ij", *pairs, **RECORDS
    )
    merged = da.reduction(shortlists, _alone, _merged, axis=1, keepdims=True, dtype=object, concatenate=False)
    finish = work.runner.task(partial(_finished, space.metric, real, count, copies))
    lists = da.blockwise(finish, "ij", merged, "ij", da.arange(count, chunks=rows), "i", **RECORDS)
    return Nearest(*work.store(lists, neighbors=Column(np.int32, size), distances=Column(np.float32, size)))


def _shortlists(
    metric: str, size: int, copies: Copies | None, queries: list[Array], panel: list[Array], positions: Array
) -> Shortlists:
    lists, everyone = Shortlists.empty(len(queries[0]), size), np.arange(len(queries[0]), dtype=np.int32)
    shown = ~looked_up(copies.hidden, positions) if copies else slice(None)
    offer(np.ascontiguousarray(queries[0], np.float64), everyone, panel[0][shown], positions[shown], metric, lists)
    return lists


def _alone(lists: Shortlists, **_: Any) -> Shortlists:
    return lists


def _merged(parts: Any, computing_meta: bool = False, **_: Any) -> Shortlists:
    return parts if computing_meta or isinstance(parts, Shortlists) else Shortlists.merged(parts)


def _finished(
    metric: str, real: int, count: int, copies: Copies | None, lists: Shortlists, own: Array
) -> tuple[Array, Array]:
    """From a copy, since Dask may hand the same shortlists to a task again."""
    neighbors, distances = finished(deepcopy(lists), own, metric, real, count)
    if copies:
        copies.restore(neighbors, distances, own)
    return neighbors, distances
