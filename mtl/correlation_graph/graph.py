"""The correlation graph: which entries of the initial lists pass which thresholds."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mtl.config import THRESHOLD_UNIT
from mtl.correlation_graph import correlation
from mtl.correlation_graph.edges import present_edges
from mtl.correlation_graph.results import Graph, Sweep
from mtl.kernels.distance import METRIC_CODES, list_distances
from mtl.model import Array, Column, Space, Table, spans
from mtl.runtime.halo import gather
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace, block_rows

EDGE_BLOCK = 2**18


def build_graph(work: Workspace, space: Space, neighbors: Table, k: int, measure: str, sweep: Sweep) -> Graph:
    """`space` and `neighbors` are in stored order. Ranked lists are their own space."""
    count, size = neighbors.shape
    k = min(k, size)
    width = correlation.padded_width(k)
    task = partial(_heads, space, neighbors, k)
    heads, distances = work.fill(task, count, heads=Column(np.int32, k), head_distances=Column(np.float64, width))
    task = partial(_levels, space, neighbors, heads, distances, measure, sweep)
    levels, degrees = work.fill(task, count, list_levels=Column(np.uint16, size), degrees=Column(np.int32))
    offsets = work.put("offsets", np.r_[0, degrees[:].cumsum(dtype=np.int64)])
    total, task = int(offsets[count:][0]), partial(_edges, neighbors, levels, offsets)
    edges = work.fill(task, total, min(total, EDGE_BLOCK), targets=Column(np.int32), levels=Column(np.uint16))
    return Graph(sweep, heads, distances, offsets, *edges)


def levels_of_new(graph: Graph, space: Space, neighbors: Table, measure: str, points: Array, lists: Array) -> Array:
    """Edge levels of new items, whose `lists` start with the positions that they would have after the stored items."""
    neighbors, rows = Appended(neighbors, lists), slice(len(neighbors), len(neighbors) + len(lists))
    space = Space(Appended(space.values, points) if space.has_features else neighbors, space.metric)
    heads, distances = _heads(space, neighbors, graph.heads.shape[1], rows)
    tables = Appended(graph.heads, heads), Appended(graph.head_distances, distances)
    return _levels(space, neighbors, *tables, measure, graph.sweep, rows)[0]


def _heads(space: Space, neighbors: Table, k: int, rows: slice) -> tuple[Array, Array]:
    heads = neighbors[rows][:, :k]
    distances = np.zeros((len(heads), correlation.padded_width(k)))
    if space.metric == "precomputed":
        require(len(heads) * len(neighbors) * space.values.dtype.itemsize)
        distances[:, :k] = np.take_along_axis(space.values[rows], heads, axis=1)
    elif space.has_features:
        (points,), local = gather([space.values], heads)
        distances[:, :k] = list_distances(points, local, METRIC_CODES[space.metric])
    return heads, distances


def _levels(
    space: Space, neighbors: Table, heads: Table, distances: Table, measure: str, sweep: Sweep, rows: slice
) -> tuple[Array, Array]:
    count, lists = len(neighbors), neighbors[rows]
    require(32 * lists.size)
    if measure == "rbo":
        (near_heads,), local = gather([heads], lists)
        strengths = correlation.rank_biased_overlap(local, near_heads, count)
    elif space.metric == "lists":
        (ranked,), local = gather([neighbors], lists)
        strengths = correlation.pearson_of_ranks(local, ranked, heads.shape[1], count)
    elif space.metric == "precomputed":
        near, local = gather([heads, distances, space.values], lists)
        strengths = correlation.pearson_of_matrix(local, *near)
    else:
        (near_heads, near_distances), local = gather([heads, distances], lists)
        (points,), near_heads = gather([space.values], near_heads)
        strengths = correlation.pearson_of_features(
            local, near_heads, near_distances, points, METRIC_CODES[space.metric]
        )
    levels = correlation.edge_levels(strengths, sweep.first / THRESHOLD_UNIT, sweep.step / THRESHOLD_UNIT, sweep.count)
    return levels, (levels > 0).sum(axis=1, dtype=np.int32)


def _edges(neighbors: Table, levels: Table, offsets: Table, edges: slice) -> tuple[Array, Array]:
    starts = offsets[:]
    first, stop = int(np.searchsorted(starts, edges.start, "right")) - 1, int(np.searchsorted(starts, edges.stop))
    blocks = spans(stop, block_rows(len(neighbors), 4 * neighbors.shape[1]), first)
    targets, kept = zip(*(present_edges(neighbors[rows], levels[rows]) for rows in blocks), strict=True)
    wanted = slice(edges.start - starts[first], edges.stop - starts[first])
    return np.concatenate(targets)[wanted], np.concatenate(kept)[wanted]


@dataclass(frozen=True)
class Appended:
    """A table followed by a few more rows, so that new items can go through a build's own code."""

    table: Table
    extra: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.table.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.table) + len(self.extra)

    def __getitem__(self, rows: slice) -> Array:
        return self.take(np.arange(*rows.indices(len(self))), axis=0)

    def take(self, rows: Array, axis: int) -> Array:
        values, old = np.empty((*rows.shape, *self.shape[1:]), self.dtype), rows < len(self.table)
        values[old], values[~old] = self.table.take(rows[old], axis=0), self.extra[rows[~old] - len(self.table)]
        return values
