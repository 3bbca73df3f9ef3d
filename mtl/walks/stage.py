"""The default re-ranking: walks on a graph of correlated neighbourhoods. docs/recipe.md gives the steps."""

import logging
from functools import partial

import numpy as np

from mtl.model import Array, Column, Lists, Measure, Nearest, Table
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks import edges
from mtl.walks.distances import Initial, automatic_k, distances_from_places, radii_of
from mtl.walks.recipe import NEAR, RECIPE, STEP, WHOLE, Recipe
from mtl.walks.scores import Scales, rank_rows
from mtl.walks.sparse import Block, Sparse

log = logging.getLogger("mtl")


def rank_by_walks(
    work: Workspace,
    nearest: Nearest,
    measure: Measure,
    k: int | None,
    recipe: Recipe = RECIPE,
    wanted: Table | None = None,
) -> Lists:
    """`k` is each item's number of edges, or None to choose it. With `wanted`, only those positions get lists."""
    count, size = nearest.neighbors.shape
    if measure == "lists":
        convert = partial(distances_from_places, nearest.neighbors)
        nearest = Nearest(nearest.neighbors, *work.fill(convert, count, distances=Column(np.float32, size)))
    initial = Initial(nearest, measure == "cosine")
    k = min(k or automatic_k(work, initial, recipe), size)
    log.info("rerank: %d edges an item", k)
    (radii,) = work.fill(partial(_radii, initial, recipe), count, radii=Column(np.float32))
    near, profiles, graph, totals = _correlation_graph(work, initial, radii, k, recipe)
    scales = Scales(near, profiles, *_walks(work, graph, totals, profiles.width, recipe))
    rank, rows = partial(rank_rows, initial, radii, scales, recipe, wanted), count if wanted is None else len(wanted)
    return Lists(*work.fill(rank, rows, neighbors=Column(np.int32, size), scores=Column(np.float32, size)))


def _radii(initial: Initial, recipe: Recipe, rows: slice) -> tuple[Array]:
    return (radii_of(initial.lengths(initial.nearest.distances[rows][:, : recipe.radius_places]), recipe),)


def _correlation_graph(
    work: Workspace, initial: Initial, radii: Table, k: int, recipe: Recipe
) -> tuple[Sparse, Sparse, Sparse, Table]:
    """Each item's affinities, its profile, its k edges, and their total weight."""
    count, size = initial.nearest.neighbors.shape
    width, profile_width = min(max(NEAR, k), size), min(recipe.radius_places + k // 4, count)
    near, totals = _fill_edges(work, partial(edges.by_affinity, initial, radii, width, recipe), count, width)
    task = partial(edges.profiles_of, near, totals, profile_width, recipe)
    profiles = Sparse.fill(work, task, count, "profiles", profile_width)
    correlated = Sparse.fill(work, partial(edges.by_correlation, near, profiles, k, recipe), count, "correlated", k)
    return near, profiles, *_fill_edges(work, partial(edges.mutual, correlated, recipe), count, k)


def _fill_edges(work: Workspace, task: RowTask, count: int, width: int) -> tuple[Sparse, Table]:
    items, weights, totals = work.fill(task, count, None, **Sparse.columns("edges", width), totals=Column(np.float32))
    return Sparse(items, weights), totals


def _walks(work: Workspace, graph: Sparse, totals: Table, narrow: int, recipe: Recipe) -> tuple[Sparse, Sparse]:
    """The heaviest ends of walks of 4 steps, and the ends of walks of 16."""
    count, width = len(graph), min(max(recipe.walk_width, narrow), len(graph))
    two = Sparse.fill(work, partial(_two_steps, graph, totals, width, recipe), count, "walks", width)
    columns = Sparse.columns("walks", width) | Sparse.columns("short", narrow)
    four = work.fill(partial(_four_steps, two, narrow, recipe), count, None, **columns)
    eight = Sparse.fill(work, partial(_eight_steps, Sparse(*four[:2]), recipe), count, "walks", width)
    return Sparse(*four[2:]), Sparse.fill(work, partial(_sixteen_steps, eight, recipe), count, "walks", width)


def _two_steps(graph: Sparse, totals: Table, width: int, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return edges.two_steps(graph, totals, recipe.damping, graph.width, width, rows).damped(recipe.damping).packed()


def _four_steps(two: Sparse, narrow: int, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    four = _doubled(two, recipe, rows)
    return *four.packed(), *four.first(narrow).unit(recipe.walk_power).packed()


def _eight_steps(four: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return _doubled(four, recipe, rows).packed()


def _sixteen_steps(eight: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return _doubled(eight, recipe, rows).unit(recipe.walk_power).packed()


def _doubled(walks: Sparse, recipe: Recipe, rows: slice) -> Block:
    """Walks of twice the length. Those from nearby ends overlap so much that a sample of the lighter ends will do."""
    return walks.mix(walks[rows].thinned(STEP, WHOLE), walks.width).damped(recipe.damping)
