"""The default re-ranking: walks on a graph of correlated neighbourhoods. docs/recipe.md gives the steps."""

import logging
from functools import partial

import numpy as np

from mtl.model import Array, Column, Lists, Measure, Nearest, Table
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks import edges
from mtl.walks.distances import Initial, automatic_k, distances_from_places, radii_of
from mtl.walks.groups import walks_of_groups
from mtl.walks.long_walks import walks_of_items
from mtl.walks.recipe import NEAR, RECIPE, UNGROUPED_ITEMS, Recipe
from mtl.walks.scores import Scales, rank_rows
from mtl.walks.sparse import Sparse, fill_sparse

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
    walk = walks_of_items if count <= UNGROUPED_ITEMS else walks_of_groups
    scales = Scales(near, profiles, walk(work, graph, totals, profiles.width, recipe))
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
    task: RowTask = partial(edges.by_affinity, initial, radii, width, profile_width, recipe)
    near, totals, nearest = _fill_edges(
        work, task, count, width, **Sparse.columns("nearest", min(profile_width, width))
    )
    task = partial(edges.profiles_of, Sparse(*nearest), totals, profile_width, recipe)
    [profiles] = fill_sparse(work, task, count, profiles=profile_width)
    [correlated] = fill_sparse(work, partial(edges.by_correlation, near, profiles, k, recipe), count, correlated=k)
    return near, profiles, *_fill_edges(work, partial(edges.mutual, correlated, recipe), count, k)[:2]


def _fill_edges(
    work: Workspace, task: RowTask, count: int, width: int, **more: Column
) -> tuple[Sparse, Table, list[Table]]:
    columns = Sparse.columns("edges", width) | {"totals": Column(np.float32)} | more
    items, weights, totals, *others = work.fill(task, count, None, **columns)
    return Sparse(items, weights), totals, others
