"""Final lists: what walks reach and what is near, scored at several scales at once."""

from dataclasses import dataclass

import numpy as np

from mtl.kernels.places import ascending, places_in, take_places
from mtl.model import Array, Table, spans
from mtl.runtime.memory import require
from mtl.walks.distances import Initial
from mtl.walks.long_walks import Walks
from mtl.walks.recipe import COPY, SPARE, Recipe
from mtl.walks.sparse import Block, Rows, Sparse, read

BYTES_PER_CANDIDATE = 28
STRIP_ROWS = 256  # whose arrays stay in the CPU's cache


@dataclass(frozen=True)
class Scales:
    near: Sparse
    profiles: Sparse
    walks: Walks


def rank_rows(
    initial: Initial, radii: Table, scales: Scales, recipe: Recipe, wanted: Table | None, part: slice
) -> tuple[Array, Array]:
    rows = part if wanted is None else wanted[part]
    (neighbors, lengths), count = initial[rows], len(scales.near)
    require(BYTES_PER_CANDIDATE * len(neighbors) * (neighbors.shape[1] + SPARE + scales.profiles.width))
    compared, near = _compared(scales, recipe, rows, neighbors), scales.near[rows]
    is_copy, size = lengths < COPY * read(radii, rows)[:, None], neighbors.shape[1]
    ranked = np.empty(neighbors.shape, np.int32), np.empty(neighbors.shape, np.float32)
    for strip in spans(len(neighbors), STRIP_ROWS):
        items, scores = joined(neighbors[strip], compared.rows(strip), count)
        scores[:, :size] += recipe.affinities * weights_of(neighbors[strip], near.rows(strip).relative(), count)
        if initial.squared:
            scores *= 1 - recipe.plain_cosine
            scores[:, :size] += recipe.plain_cosine * _nearness(lengths[strip] ** 2)
        scores[:, 0] = 1
        ranked[0][strip], ranked[1][strip] = best(Block(items, scores), is_copy[strip])
    return ranked


def _compared(scales: Scales, recipe: Recipe, rows: Rows, neighbors: Array) -> Block:
    """The first neighbours and the items where walks arrive, scored by all but affinity."""
    walks, count = scales.walks, len(scales.near)
    own = walks.long[rows]
    ends = own.first(walks.depth).thinned(walks.step)
    reached = walks.onward.mix(ends, min(neighbors.shape[1] + SPARE, count), count).relative()
    items, scores = joined(neighbors[:, : scales.profiles.width], reached, count)
    del reached
    scores *= recipe.arrivals
    walks.heads.add_dots(own, items, recipe.long_walks, scores)
    walks.short.add_dots(walks.short[rows], items, recipe.short_walks, scores)
    scales.profiles.add_dots(scales.profiles[rows], items, recipe.profiles, scores)
    return Block(items, scores)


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
