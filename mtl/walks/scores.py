"""Final lists: what walks reach and what is near, scored at several scales at once."""

from dataclasses import dataclass

import numpy as np

from mtl.kernels.places import ascending, places_in, take_places
from mtl.model import Array, Table
from mtl.runtime.memory import require
from mtl.walks.distances import Initial
from mtl.walks.recipe import COPY, SPARE, STEP, Recipe
from mtl.walks.sparse import Block, Sparse, read

BYTES_PER_CANDIDATE = 80


@dataclass(frozen=True)
class Scales:
    """Where each item's walks end after 1, 2, 4 and 16 steps. In the last three, rows have length 1."""

    near: Sparse
    profiles: Sparse
    short_walks: Sparse
    long_walks: Sparse


def rank_rows(
    initial: Initial, radii: Table, scales: Scales, recipe: Recipe, wanted: Table | None, part: slice
) -> tuple[Array, Array]:
    rows = part if wanted is None else wanted[part]
    (neighbors, lengths), walks = initial[rows], scales.long_walks
    count, size = len(walks), neighbors.shape[1]
    require(BYTES_PER_CANDIDATE * len(neighbors) * (2 * size + SPARE))
    own_walks = walks[rows]
    reached = walks.mix(own_walks.thinned(2 * STEP), min(size + SPARE, count))
    items, scores = joined(neighbors, reached.relative(), count)
    is_compared = scores > 0
    is_compared[:, : min(size, scales.profiles.width)] = True
    compared = np.where(is_compared, items, -1)
    scores *= recipe.arrivals
    scores += recipe.long_walks * walks.dot(own_walks, compared, recipe.walk_width // 2)
    scores += recipe.short_walks * scales.short_walks.dot(scales.short_walks[rows], compared)
    scores += recipe.profiles * scales.profiles.dot(scales.profiles[rows], compared)
    scores[:, :size] += recipe.affinities * weights_of(neighbors, scales.near[rows].relative(), count)
    if initial.squared:
        scores *= 1 - recipe.plain_cosine
        scores[:, :size] += recipe.plain_cosine * _nearness(lengths**2)
    scores[:, 0] = 1
    return best(Block(items, scores), lengths < COPY * read(radii, rows)[:, None])


def _nearness(distances: Array) -> Array:
    """From 1 at no distance to 0 at the end of the list. It orders what lies beyond a group that walks cannot leave."""
    last = distances.max(axis=1, keepdims=True, where=np.isfinite(distances), initial=np.finfo(np.float32).tiny)
    return np.maximum(1 - distances / last, 0)


def weights_of(items: Array, rows: Block, count: int) -> Array:
    return take_places(np.pad(rows.weights, ((0, 0), (0, 1))), places_in(rows.items, items, count))


def joined(neighbors: Array, reached: Block, count: int) -> Block:
    """The initial lists with their weights in `reached`, followed by its other items. Gaps are -1."""
    is_other = (places_in(neighbors, reached.items, count) == neighbors.shape[1]) & (reached.weights > 0)
    items = np.hstack([neighbors, np.where(is_other, reached.items, -1)])
    return Block(items, np.hstack([weights_of(neighbors, reached, count), reached.weights * is_other]))


def best(candidates: Block, is_copy: Array) -> tuple[Array, Array]:
    """As many as the initial lists hold, which lead the candidates. Copies come first, and ties keep their order."""
    (items, scores), size = candidates, is_copy.shape[1]
    scores[:, :size][is_copy] = 1
    scores = np.where(items < 0, -1, np.minimum(scores, 1))
    return Block(items, scores).reordered(ascending(-scores, size))
