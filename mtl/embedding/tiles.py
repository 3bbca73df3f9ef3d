"""Scatters of a whole training set: fixed tiles, mapped over Dask and summed in a fixed tree.

Tiles depend on the data and the seed alone, so the sums are the same to the bit wherever they run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.sources import Source
from mtl.kernels.scatter import Sums, Tile, Weighting, finish, tile_sums
from mtl.tables import Array

GROUP_ITEMS = 8_192  # classes up to this size are exact...
MANY_ITEMS = 65_536  # ...in training sets up to this size
SMALL_GROUP_ITEMS = 1_024
TILE_VALUES = 2**21
_WAVE_BYTES = 2**28  # of tile sums held at once


@dataclass(frozen=True)
class Training:
    """The items that T is learned from."""

    rows: Array
    classes: Array  # of each of those rows; all 0 for a method without labels
    side: csr_array | None  # of each of those rows, in float64

    def subset(self, places: Array) -> "Training":
        return Training(self.rows[places], self.classes[places], None if self.side is None else self.side[places])


def scatters(
    source: Source, training: Training, weighting: Weighting, origin: Array, seed: int, group_items: int | None = None
) -> tuple[Array, Array]:
    """The numerator and denominator of the method's eigenproblem. `origin` is any point near the data."""
    group_items = group_items or (GROUP_ITEMS if len(training.rows) <= MANY_ITEMS else SMALL_GROUP_ITEMS)
    sizes = np.unique(training.classes, return_counts=True)[1]
    tiles = _tiles(training, sizes, group_items, max(TILE_VALUES // source.width, SMALL_GROUP_ITEMS), seed)
    pending: list[tuple[int, Sums]] = []  # complete subtrees, by their number of tiles
    while wave := list(islice(tiles, max(2, min(256, _WAVE_BYTES // (16 * source.width**2))))):
        for sums in source.run([(tile.rows, partial(_sums, tile, weighting, origin)) for tile in wave]):
            count = 1
            while pending and pending[-1][0] == count:
                count, sums = 2 * count, pending.pop()[1] + sums
            pending.append((count, sums))
    total = sum((sums for _, sums in pending[1:]), pending[0][1])
    return finish(total, weighting, sizes[sizes > group_items])


def _sums(tile: Tile, weighting: Weighting, origin: Array, x: Array) -> Sums:
    return tile_sums(np.subtract(x, origin, dtype=np.float64, order="C"), tile, weighting)


def _tiles(training: Training, sizes: Array, group_items: int, tile_items: int, seed: int) -> Iterator[Tile]:
    """Deal each class into equal random groups of at most `group_items`, and pack whole groups into tiles."""
    count = len(training.rows)
    parts = -(-sizes // group_items)
    shuffled = np.random.default_rng(seed).permutation(count)
    shuffled = shuffled[np.argsort(training.classes[shuffled], kind="stable")]
    groups = np.empty(count, np.int64)
    groups[shuffled] = np.repeat(np.cumsum(parts) - parts, sizes) + np.arange(count) % np.repeat(parts, sizes)
    order = np.argsort(groups, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(groups))])
    classes = np.repeat(np.arange(len(sizes)), parts)
    divided = np.flatnonzero(parts[classes] > 1)
    slots = np.unique(classes[divided], return_inverse=True)[1]
    membership = csr_array((np.ones(len(divided)), (slots, divided)), ((parts > 1).sum(), len(classes)))
    cuts = np.flatnonzero(np.diff(starts[:-1] // tile_items)) + 1
    for first, last in pairwise([0, *cuts, len(classes)]):
        places = order[starts[first] : starts[last]]
        part = training.subset(places)
        class_sizes = sizes[classes[first:last]]
        yield Tile(part.rows, groups[places] - first, class_sizes, membership[:, first:last], part.side, count)
