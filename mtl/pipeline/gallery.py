"""Queries against a gallery: both are ranked as one collection, so that queries help each other."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from mtl.fusion.stage import fuse_new
from mtl.model import Array, Lists, Nearest, Space
from mtl.pipeline.ranking import Ranking, by_distance, continued
from mtl.search.nearest import Searchable, nearest, prepared

MOST_GROWTH = 2


def joint_size(size: int, gallery: int, queries: int) -> int:
    """The length of a list over both that holds about `size` rows of the gallery."""
    return ceil(size * min(1 + queries / gallery, MOST_GROWTH))


def gallery_only(neighbors: Array, scores: Array, gallery: int, size: int) -> tuple[Array, Array]:
    """The first `size` entries of each list that are below `gallery`, padded with -1."""
    first = np.argsort(neighbors >= gallery, axis=1, kind="stable")[:, :size]
    neighbors, scores = (np.take_along_axis(table, first, axis=1) for table in (neighbors, scores))
    return np.where(neighbors < gallery, neighbors, -1), scores


def fill_up(neighbors: Array, scores: Array, spaces: Sequence[Space], ranking: Ranking) -> None:
    """Replace padding by the nearest gallery rows that a list lacks. `spaces` hold the gallery, then the queries."""
    (short,), size = np.nonzero(neighbors[:, -1] < 0), neighbors.shape[1]
    if not len(short):
        return
    gallery, found = len(spaces[0].values) - len(neighbors), []
    for space in spaces:
        items = Searchable(Space(prepared(space.values[:gallery], space.metric), space.metric), gallery)
        found.append(Nearest(*nearest(prepared(space.values[gallery:][short], space.metric), items, size)))
    plain = fuse_new(found, ranking.mixture, None, gallery) if ranking.mixture else found[0]
    full = continued(Lists(neighbors[short], scores[short]), by_distance(plain), gallery)
    neighbors[short], scores[short] = full.neighbors[:], full.scores[:]
