"""Walks in a large collection: between groups of three or four items, which takes a fraction of the work and reads."""

from functools import partial

import numpy as np

from mtl.model import Array, Column, Table
from mtl.runtime.halo import gather, looked_up
from mtl.runtime.workspace import Workspace
from mtl.walks.edges import first_step, scales_of
from mtl.walks.long_walks import Walks, damped_two_steps, with_heads
from mtl.walks.recipe import DOUBLINGS, GROUP_EDGES, GROUP_WIDTH, LEADER_PLACES, ONWARD, WHOLE, Recipe
from mtl.walks.sparse import Block, Sparse, fill_sparse
from mtl.walks.sparse_rows import pack


def walks_of_groups(work: Workspace, graph: Sparse, totals: Table, narrow: int, recipe: Recipe) -> Walks:
    count, width = len(graph), min(GROUP_WIDTH, len(graph))
    [two] = fill_sparse(work, partial(damped_two_steps, graph, totals, WHOLE, width, recipe), count, walks=width)
    [short] = fill_sparse(work, partial(_four_steps, two, narrow, recipe), count, short=narrow)

    leaders, groups = _groups(work, graph, totals)
    [one] = fill_sparse(work, partial(_to_groups, graph, totals, groups, recipe), count, steps=GROUP_EDGES)
    [start] = fill_sparse(work, partial(_two_to_groups, graph, totals, one, width, recipe), count, start=width)
    task = partial(_of_leaders, leaders, start, two, recipe)
    between, onward = fill_sparse(work, task, len(leaders), between=width, onward=width)
    for _ in range(DOUBLINGS):
        [between] = fill_sparse(work, partial(_doubled, between, recipe), len(leaders), between=width)
    half = min(GROUP_WIDTH // 2, width)
    long, heads = fill_sparse(work, partial(_long, start, between, half, recipe), count, walks=width, heads=half)
    return Walks(short, long, heads, onward, 1, ONWARD)


def _four_steps(two: Sparse, narrow: int, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return two.mix(two[rows].first(WHOLE), narrow).unit(recipe.walk_power).packed()


def _groups(work: Workspace, graph: Sparse, totals: Table) -> tuple[Table, Table]:
    """Each group's leader, and each item's group: that of the first leader among its edges."""
    is_leader = np.zeros(len(graph), bool)
    is_leader[work.fill(partial(_vote, graph, totals), len(graph), votes=Column(np.int32))[0][:]] = True
    numbers = work.put("numbers", np.where(is_leader, is_leader.cumsum(dtype=np.int32) - 1, np.int32(-1)))
    [groups] = work.fill(partial(_join, graph, numbers), len(graph), groups=Column(np.int32))
    return work.put("leaders", np.flatnonzero(is_leader).astype(np.int32)), groups


def _vote(graph: Sparse, totals: Table, rows: slice) -> tuple[Array]:
    items, weights = graph[rows].first(LEADER_PLACES)
    return (items[np.arange(len(items)), (looked_up(totals, items) * (weights > 0)).argmax(axis=1)],)


def _join(graph: Sparse, numbers: Table, rows: slice) -> tuple[Array]:
    groups = looked_up(numbers, graph.items[rows][:, :LEADER_PLACES])
    return (groups[np.arange(len(groups)), (groups >= 0).argmax(axis=1)],)


def _to_groups(graph: Sparse, totals: Table, groups: Table, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    items, weights = graph[rows]
    (theirs,), local = gather([groups], items)
    membership = Sparse(theirs[:, None], pack(np.ones((len(theirs), 1))))
    steps = Block(local, weights * scales_of(totals, items, recipe.damping))
    return membership.mix(steps, GROUP_EDGES, len(graph)).packed()


def _two_to_groups(
    graph: Sparse, totals: Table, one: Sparse, width: int, recipe: Recipe, rows: slice
) -> tuple[Array, Array]:
    return one.mix(first_step(graph, totals, recipe.damping, graph.width, rows), width).damped(recipe.damping).packed()


def _of_leaders(leaders: Table, start: Sparse, two: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    return *start[leaders[rows]].packed(), *two[leaders[rows]].unit(recipe.walk_power).packed()


def _doubled(between: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return between.mix(between[rows], between.width).damped(2 * recipe.damping).packed()


def _long(start: Sparse, between: Sparse, half: int, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    return with_heads(between.mix(start[rows].first(WHOLE), between.width), half, recipe)
