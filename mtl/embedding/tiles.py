"""Scatters of a whole training set: fixed tiles, mapped over Dask and summed in a fixed tree.

Tiles depend on the data and the seed alone, so the sums are the same to the bit wherever they run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, pairwise
from operator import add

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.scatter import Sums, Tile, Weighting, finish, tile_sums
from mtl.embedding.sources import Source
from mtl.model import Array

GROUP_ITEMS = 8_192  # classes up to this size are exact...
MANY_ITEMS = 65_536  # ...in training sets up to this size
SMALL_GROUP_ITEMS = 1_024
TILE_VALUES = 2**21
_TASK_VALUES = 2**25
_TASKS_WANTED = 8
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
    tile_items = max(TILE_VALUES // source.width, SMALL_GROUP_ITEMS)
    tiles = _tiles(training, sizes, group_items, tile_items, seed)
    # A tile's rows lie all over the table, so on a large one each pass over it serves several tiles.
    affordable = _TASK_VALUES // (max(tile_items, group_items) * source.width)
    per_task = max(1, min(len(training.rows) // (_TASKS_WANTED * max(tile_items, group_items)), affordable))
    bundles = iter(lambda: list(islice(tiles, per_task)), [])
    jobs = ((np.concatenate([tile.rows for tile in each]), partial(_sums, each, weighting, origin)) for each in bundles)
    pending: list[tuple[int, Sums]] = []  # complete subtrees, by their number of tasks
    while wave := list(islice(jobs, max(2, min(256, _WAVE_BYTES // (16 * source.width**2))))):
        for sums in source.run(wave):
            count = 1
            while pending and pending[-1][0] == count:
                count, sums = 2 * count, pending.pop()[1] + sums
            pending.append((count, sums))
    total = sum((sums for _, sums in pending[1:]), pending[0][1])
    return finish(total, weighting, sizes[sizes > group_items])


def _sums(tiles: list[Tile], weighting: Weighting, origin: Array, x: Array) -> Sums:
    parts = np.split(x, np.cumsum([len(tile.rows) for tile in tiles[:-1]], dtype=int))
    shifted = (np.subtract(part, origin, dtype=np.float64, order="C") for part in parts)
    return reduce(add, map(partial(tile_sums, weighting=weighting), shifted, tiles))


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
