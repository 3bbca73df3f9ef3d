"""The reduce step: from all edges to the tree of components and W's column sums."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.config import THRESHOLD_UNIT
from mtl.correlation_graph import edges as edge_kernels
from mtl.correlation_graph.hierarchy import component_mass, large_components, leaf_order, tree
from mtl.correlation_graph.results import Components, Graph
from mtl.correlation_graph.strongly_connected import merges
from mtl.model import Array, Order, Table, spans
from mtl.runtime.workspace import MAX_BLOCK_ROWS, Workspace


class _Reduced(NamedTuple):
    edges: Array
    columns: Array
    mass: Array
    level_counts: Array


def find_components(work: Workspace, graph: Graph, input_rows: Table, size: int, variant: str) -> Components:
    count, top, direct = len(input_rows), graph.sweep.count, variant == "udlf"
    blocks = list(spans(count, MAX_BLOCK_ROWS))
    parts = work.map(partial(_reduce, graph), blocks)
    mass, reach = np.zeros(count, np.int64), np.zeros((len(blocks), len(blocks)), bool)
    for number, part in enumerate(parts):
        mass[part.columns] += part.mass
        reach[part.columns // blocks[0].stop, number] = True
    level_counts, edges = sum(part.level_counts for part in parts), np.concatenate([part.edges for part in parts])
    del parts

    forest = merges(edges, count, top)
    nodes = tree(forest, count, top)
    places, minima = leaf_order(*nodes, count)
    mass += component_mass(*nodes, count, graph.sweep.worth)
    divisors = np.maximum(mass, 1).astype(np.float64) if direct else np.full(count, float(THRESHOLD_UNIT))
    preferred = np.lexsort((input_rows[:], divisors))
    enclosing, links, best, newcomers = large_components(*nodes, preferred, size)
    return Components(
        places=places,
        leaves=Order.of(places).positions,
        minima=minima,
        enclosing=enclosing,
        links=links,
        best=best,
        newcomers=newcomers,
        divisors=divisors,
        direct=direct,
        reach=reach,
        reach_rows=blocks[0].stop,
        component_counts=(count - _at_each_threshold(np.bincount(forest[:, 2], minlength=top + 1))).tolist(),
        edge_counts=(_at_each_threshold(np.asarray(level_counts)) - count).tolist(),
    )


def _reduce(graph: Graph, rows: slice) -> _Reduced:
    """A block's edges, with those that its own components imply replaced by a tree."""
    count, top, block = len(graph.heads), graph.sweep.count, graph.edges(rows)
    mass = edge_kernels.adjacency_mass(*block, graph.sweep.worth, count)
    edges = edge_kernels.edges_within(*block, rows.start)
    if (size := rows.stop - rows.start) < count:
        forest = merges(edges, size, top)
        layout = leaf_order(*tree(forest, size, top), size)
        forest[:, :2] += rows.start
        essential = edge_kernels.essential_edges(*block, rows.start, *layout, top, count)
        edges = np.concatenate([forest, forest[:, [1, 0, 2]], essential])
    columns = np.flatnonzero(mass)
    return _Reduced(edges, columns, mass[columns], np.bincount(block[2], minlength=top + 1))


def _at_each_threshold(by_level: Array) -> Array:
    return by_level[::-1].cumsum()[::-1][1:]
