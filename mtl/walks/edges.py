"""Edge weights: first from distances and places, then from the correlation of neighbourhoods.

An item's first edge is to itself. Edges of weight 0 come last.
"""

import numpy as np

from mtl.kernels.places import ascending
from mtl.model import Array, Table
from mtl.runtime.halo import Pairs, gather, looked_up
from mtl.runtime.workspace import in_strips
from mtl.walks.distances import Initial, in_units, places_of_rows
from mtl.walks.recipe import FARTHEST, WEAKEST, Recipe
from mtl.walks.sparse import Block, Sparse


def affinities(relative: Array, places: Array, back: Array, recipe: Recipe) -> Array:
    """High where two items are near, and early in each other's lists."""
    nearness = recipe.sharpness * (1 - np.clip(relative, 0, FARTHEST) ** 2)
    return np.exp(nearness) / np.sqrt((1 + places) * (1 + back), dtype=np.float32) * (relative < np.inf)


def by_affinity(
    initial: Initial, radii: Table, width: int, narrow: int, recipe: Recipe, rows: slice
) -> tuple[Array, ...]:
    """The nearest items in units of both ends' mean radius, which takes the pull out of hubs.

    Then the first `narrow` of them again, which are quicker to gather.
    """
    nearest, own = initial.held(rows), radii[rows]
    (theirs,), local = gather([radii], nearest.nearest.neighbors[:][:, : 2 * width])

    def chosen(strip: slice) -> tuple[Array, ...]:
        neighbors, lengths = (table[:, : 2 * width] for table in nearest[strip])
        relative = in_units(lengths, (own[strip, None] + theirs[local[strip]]) / 2)
        relative[:, 0] = -1
        places = ascending(relative, width)
        return *Block(neighbors, relative).reordered(places), places

    items, relative, places = in_strips(chosen, len(own))
    back = places_of_rows(rows, items, initial.nearest.neighbors)
    items, weights, totals = _with_loops(Block(items, affinities(relative, places, back, recipe)))
    return items, weights, totals, items[:, :narrow], weights[:, :narrow]


def scales_of(totals: Table, items: Array, damping: float) -> Array:
    """What a step's weight is multiplied by for each of its ends, lest hubs take all."""
    return looked_up(totals, items) ** np.float32(-damping)


def first_step(edges: Sparse, totals: Table, damping: float, depth: int, rows: slice) -> Block:
    """Along each item's first edges, already scaled for the start of a second."""
    items, weights = edges[rows].first(depth)
    through = scales_of(totals, items, damping)
    return Block(items, weights * through[:, :1] * through**2)


def two_steps(edges: Sparse, totals: Table, damping: float, depth: int, width: int, rows: slice) -> Block:
    items, weights = edges.mix(first_step(edges, totals, damping, depth, rows), width)
    weights *= scales_of(totals, items, damping)
    return Block(items, weights).reordered(ascending(-weights, width))


def profiles_of(near: Sparse, totals: Table, width: int, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    return two_steps(near, totals, recipe.damping, width, width, rows).unit(recipe.profile_power).packed()


def by_correlation(near: Sparse, profiles: Sparse, k: int, recipe: Recipe, rows: slice) -> tuple[Array, Array]:
    """The k edges whose ends have the most alike profiles, in that order."""
    items, weights = near[rows]
    correlations = np.zeros(items.shape, np.float32)
    profiles.add_dots(profiles[rows], Pairs(items, profiles.items), 1, correlations)
    keys = np.where(weights > 0, -correlations, 1)
    keys[:, 0] = -np.inf
    strengths = np.maximum(correlations, WEAKEST) ** recipe.correlation_power * weights**recipe.affinity_power
    return Block(items, strengths * (weights > 0)).reordered(ascending(keys, k)).packed()


def mutual(correlated: Sparse, recipe: Recipe, rows: slice) -> tuple[Array, ...]:
    """Weaken each edge by its places in the lists of both its ends. Absent counts as twice the length."""
    (items, weights), k = correlated[rows], correlated.width
    back = places_of_rows(rows, items, correlated.items)
    places = (np.arange(k) + np.where(back < k, back, 2 * k)).astype(np.float32)
    return _with_loops(Block(items, weights * np.exp(-recipe.decay / k * places)))


def _with_loops(edges: Block) -> tuple[Array, ...]:
    """Packed edges in which an item's edge to itself equals its strongest other; and each item's total weight."""
    strongest = edges.weights[:, 1:].max(axis=1, initial=0)
    edges.weights[:, 0] = np.where(strongest > 0, strongest, 1)
    return *edges.packed(), edges.weights.sum(axis=1)
