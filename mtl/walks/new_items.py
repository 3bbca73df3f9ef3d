"""Final lists of items outside the collection, from the final lists of their neighbours."""

import numpy as np

from mtl.model import Lists, Measure, Nearest
from mtl.runtime.halo import gather
from mtl.runtime.memory import require
from mtl.walks.distances import Initial, in_units, radii_of
from mtl.walks.edges import affinities
from mtl.walks.recipe import COPY, NEW_ITEM_SOURCES, RECIPE, Recipe
from mtl.walks.scores import best, joined
from mtl.walks.sparse import Block, Sparse


def rank_new_by_walks(new: Nearest, stored: Nearest, lists: Lists, measure: Measure, recipe: Recipe = RECIPE) -> Lists:
    """Lists as long as the new items' initial ones, given the `stored` items' initial lists and their final `lists`."""
    initial, count = Initial(new, measure == "cosine"), len(lists.neighbors)
    neighbors, lengths = initial[:]
    radii = radii_of(np.pad(lengths, ((0, 0), (1, 0))), recipe)[:, None]
    near = Block(neighbors, lengths).first(NEW_ITEM_SOURCES)
    require(12 * near.items.size * stored.distances.shape[1])
    (distances,), local = gather([stored.distances], near.items)
    theirs = initial.lengths(distances[local.ravel()])
    their_radii = radii_of(theirs, recipe).reshape(local.shape)
    back = 1 + (theirs[:, 1:] < near.weights.reshape(-1, 1)).sum(axis=1).reshape(local.shape)
    places = 1 + np.arange(local.shape[1])
    weights = affinities(in_units(near.weights, (radii + their_radii) / 2), places, back, recipe)
    is_copy = lengths < COPY * radii
    # A copy of a stored item gets that item's list.
    shares = np.where(is_copy[:, :1], is_copy[:, : local.shape[1]], np.sqrt(weights)).astype(np.float32)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    (listed, scores), sources = gather([lists.neighbors, lists.scores], near.items)
    their_lists = Sparse(listed, np.nan_to_num(scores))  # a sparse row ends at its first weight of 0
    mixed = their_lists.mix(Block(sources, shares), min(neighbors.shape[1], count), count)
    candidates = joined(neighbors, mixed, count)
    own = Block(near.items, weights * ~is_copy[:, :1]).relative().weights
    candidates.weights[:, : own.shape[1]] += recipe.affinities / 2 * own  # the other half comes with the lists
    return Lists(*best(candidates, lengths, is_copy))
