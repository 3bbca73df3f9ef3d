"""Final lists: what walks reach and what is near, scored at several scales at once."""

from dataclasses import dataclass

import numpy as np

from mtl.kernels.places import ascending, take_places
from mtl.kernels.renumber import within_slots
from mtl.kernels.rounding import rounded
from mtl.model import Array, Table, read
from mtl.runtime.halo import Pairs
from mtl.runtime.memory import require
from mtl.runtime.workspace import in_strips
from mtl.walks.distances import Initial
from mtl.walks.long_walks import Walks
from mtl.walks.recipe import COPY, SPARE, Recipe
from mtl.walks.sparse import Block, Rows, Sparse
from mtl.walks.sparse_rows import join_rows

BYTES_PER_CANDIDATE = 18


@dataclass(frozen=True)
class Scales:
    near: Sparse
    profiles: Sparse
    walks: Walks


def rank_rows(
    initial: Initial, radii: Table, scales: Scales, recipe: Recipe, wanted: Table | None, part: slice
) -> tuple[Array, Array]:
    rows = part if wanted is None else wanted[part]
    count, size = initial.nearest.neighbors.shape
    require(BYTES_PER_CANDIDATE * (part.stop - part.start) * (size + SPARE + scales.profiles.width))
    compared, own_radii = _compared(initial, scales, recipe, rows), read(radii, rows)
    own, near = initial.held(rows), scales.near.held(rows)

    def ranked(strip: slice) -> tuple[Array, Array]:
        neighbors, lengths = own[strip]
        items, scores = joined(neighbors, compared.rows(strip), count)
        scores[:, :size] += recipe.affinities * joined(neighbors, near[strip].relative(), count).weights[:, :size]
        if initial.squared:
            scores *= 1 - recipe.plain_cosine
            scores[:, :size] += recipe.plain_cosine * _nearness(lengths**2)
        scores[:, 0] = 1
        return best(Block(items, scores), lengths, lengths < COPY * own_radii[strip, None])

    neighbors, scores = in_strips(ranked, len(own_radii))
    return neighbors, scores


def _compared(initial: Initial, scales: Scales, recipe: Recipe, rows: Rows) -> Block:
    """The first neighbours and the items where walks arrive, scored by all but affinity."""
    (count, size), walks = initial.nearest.neighbors.shape, scales.walks
    own, first = walks.long[rows], read(initial.nearest.neighbors, rows)[:, : scales.profiles.width].copy()
    arrivals = walks.onward.mixer(own.first(walks.depth).thinned(walks.step), min(size + SPARE, count), count)
    items, scores = in_strips(lambda strip: joined(first[strip], arrivals(strip).relative(), count), len(first))
    scores *= recipe.arrivals
    pairs = Pairs(items, walks.heads.items)
    walks.heads.add_dots(own, pairs, recipe.long_walks, scores)
    walks.short.add_dots(walks.short[rows], pairs, recipe.short_walks, scores)
    scales.profiles.add_dots(scales.profiles[rows], pairs, recipe.profiles, scores)
    return Block(items, scores)


def _nearness(distances: Array) -> Array:
    """From 1 at no distance to 0 at the end of the list. It orders what lies beyond a group that walks cannot leave."""
    last = distances.max(axis=1, keepdims=True, where=np.isfinite(distances), initial=np.finfo(np.float32).tiny)
    return np.maximum(1 - distances / last, 0)


def joined(neighbors: Array, reached: Block, count: int) -> Block:
    """The initial lists with their weights in `reached`, followed by its other items. Gaps are -1."""
    others, weights = reached.plain()
    (first, others), slots, names = within_slots(count, np.array(neighbors, np.int32, order="C"), others)
    items, weights = join_rows(first, others, weights, np.zeros(slots, np.int32))
    return Block(items if names is None else np.append(names, np.int32(-1))[items], weights)


def best(candidates: Block, lengths: Array, is_copy: Array) -> tuple[Array, Array]:
    """As many as the initial lists hold, which lead the candidates. Copies come first, and ties keep their order.

    `lengths` and `is_copy` describe the initial lists. A candidate with neither a score nor a finite length is
    left out, so a list may end in -1 and NaN.
    """
    (items, scores), size = candidates, is_copy.shape[1]
    scores[:, :size][is_copy] = 1
    keys = -rounded(np.minimum(scores, 1))
    has_evidence = keys < 0
    has_evidence[:, :size] |= np.isfinite(lengths)
    keys[~has_evidence | (items < 0)] = np.inf
    order = ascending(keys, size)
    neighbors = take_places(items, order)
    scores = 0 - take_places(keys, order)
    is_padding = np.isinf(scores)
    neighbors[is_padding] = -1
    scores[is_padding] = np.nan
    return neighbors, scores
