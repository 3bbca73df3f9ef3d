"""Walks of up to 16 steps from every item, by squaring the graph."""

from dataclasses import dataclass
from functools import partial

from mtl.model import Array, Table
from mtl.runtime.workspace import Workspace
from mtl.walks.edges import two_steps
from mtl.walks.recipe import STEP, WHOLE, Recipe
from mtl.walks.sparse import Block, Sparse, fill_sparse


@dataclass(frozen=True)
class Walks:
    """Where each item's walks end. The rows of the first two have length 1."""

    short: Sparse
    long: Sparse
    heads: Sparse  # the heavier half of `long`
    onward: Sparse  # for each column of `long`, the items at which a walk from there arrives
    step: int  # a long walk goes onward from every so many of its first `depth` ends
    depth: int


def walks_of_items(work: Workspace, graph: Sparse, totals: Table, narrow: int, recipe: Recipe) -> Walks:
    count, width = len(graph), min(max(recipe.walk_width, narrow), len(graph))
    [two] = fill_sparse(work, partial(damped_two_steps, graph, totals, graph.width, width, recipe), count, walks=width)
    four, short = fill_sparse(work, partial(_four_steps, two, narrow, recipe), count, walks=width, short=narrow)
    [eight] = fill_sparse(work, partial(_eight_steps, four, recipe), count, walks=width)
    half = min(recipe.walk_width // 2, width)
    long, heads = fill_sparse(work, partial(_sixteen_steps, eight, half, recipe), count, walks=width, heads=half)
    return Walks(short, long, heads, long, 2 * STEP, width)


def damped_two_steps(
    graph: Sparse, totals: Table, depth: int, width: int, recipe: Recipe, rows: slice
) -> tuple[Array, Array]:
    return two_steps(graph, totals, recipe.damping, depth, width, rows).damped(recipe.damping).packed()


def with_heads(walks: Block, half: int, recipe: Recipe) -> tuple[Array, ...]:
    unit = walks.unit(recipe.walk_power)
    return *unit.packed(), *unit.first(half).packed()


def _four_steps(two: Sparse, narrow: int, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    four = _doubled(two, recipe, rows)
    return *four.packed(), *four.first(narrow).unit(recipe.walk_power).packed()


def _eight_steps(four: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return _doubled(four, recipe, rows).packed()


def _sixteen_steps(eight: Sparse, half: int, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    return with_heads(_doubled(eight, recipe, rows), half, recipe)


def _doubled(walks: Sparse, recipe: Recipe, rows: slice) -> Block:
    """Walks of twice the length. Those from nearby ends overlap so much that a sample of the lighter ends will do."""
    return walks.mix(walks[rows].thinned(STEP, WHOLE), walks.width).damped(recipe.damping)
