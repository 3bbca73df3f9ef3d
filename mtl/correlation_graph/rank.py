"""The correlation graph's final lists: the whole collection ranked by W."""

from functools import partial

import numpy as np

from mtl.correlation_graph.edges import in_edges, present_edges, rows_reaching
from mtl.correlation_graph.results import Components, Graph
from mtl.correlation_graph.weights import Edges, Hierarchy, best_of_rows
from mtl.model import Array, Column, Lists, Table
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace

BYTES_PER_EDGE = 24


def rank_by_graph(work: Workspace, neighbors: Table, graph: Graph, components: Components, input_rows: Table) -> Lists:
    count, size = neighbors.shape
    task = partial(_rank, neighbors, graph, components, input_rows)
    return Lists(*work.fill(task, count, neighbors=Column(np.int32, size), scores=Column(np.float32, size)))


def rank_new_by_graph(lists: Array, levels: Array, graph: Graph, components: Components, input_rows: Table) -> Lists:
    """Final lists of new items, from their initial lists (without themselves) and edge levels.

    A new item's edges count in both directions, and it shares the components of its strongest edge's target.
    """
    hierarchy, ranked = _hierarchy(components), []
    for listed, own_levels in zip(lists[:, None], levels[:, None], strict=True):
        sources, source_levels = present_edges(listed, own_levels)
        blocks = [graph.edges(slice(source, source + 1))[1:] for source in sources.tolist()]
        blocks += [(sources, source_levels)] * (1 + components.direct)
        outgoing = _joined([(np.array([len(targets)]), targets, kept) for targets, kept in blocks])
        caps = np.r_[source_levels, [graph.sweep.count] * (1 + components.direct)].astype(np.uint16)
        incoming = Edges(np.array([0, len(blocks)]), np.arange(len(blocks), dtype=np.int32), caps)
        anchors = np.array([[listed[0, own_levels.argmax()], own_levels.max()]], np.int64)
        ranked.append(
            best_of_rows(listed, incoming, outgoing, anchors, hierarchy, input_rows[:], graph.sweep.worth, False, 0)
        )
    return Lists(*map(np.concatenate, zip(*ranked, strict=True)))


def _rank(
    neighbors: Table, graph: Graph, components: Components, input_rows: Table, rows: slice
) -> tuple[Array, Array]:
    count, block = len(neighbors), components.reach_rows
    parts, edges = [], 0
    for number in np.flatnonzero(components.reach[rows.start // block : (rows.stop - 1) // block + 1].any(axis=0)):
        sources = slice(number * block, min((number + 1) * block, count))
        parts.append(rows_reaching(*graph.edges(sources), rows.start, rows.stop))
        edges += len(parts[-1][1])
        if rows.stop - rows.start > 1:  # a hub's own row cannot be split
            require(BYTES_PER_EDGE * edges)
    outgoing = _joined(parts)
    del parts
    incoming = Edges(*in_edges(*outgoing, rows.start, rows.stop))
    anchors = np.stack([np.arange(rows.start, rows.stop), np.full(rows.stop - rows.start, graph.sweep.count)], axis=1)
    context = _hierarchy(components), input_rows[:], graph.sweep.worth
    return best_of_rows(neighbors[rows], incoming, outgoing, anchors, *context, components.direct, 1)


def _joined(parts: list[tuple[Array, Array, Array]]) -> Edges:
    degrees, targets, levels = map(np.concatenate, zip(*parts, strict=True))
    return Edges(np.r_[0, degrees.cumsum()], targets, levels)


def _hierarchy(components: Components) -> Hierarchy:
    return Hierarchy(*(getattr(components, name)[:] for name in Hierarchy._fields))
