"""Scatters of a whole training set: features and side vectors as Dask arrays of fixed tiles, summed in a tree.

Tiles depend on the data and the seed alone, so the sums are the same to the bit wherever they run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

import dask.array as da
import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.scatter import Tile, Weighting, finish, sums_length, tile_sums
from mtl.embedding.sources import Source
from mtl.model import Array
from mtl.runtime.arrays import from_chunks

GROUP_ITEMS = 8_192  # classes up to this size are exact...
MANY_ITEMS = 65_536  # ...in training sets up to this size
SMALL_GROUP_ITEMS = 1_024
TILE_VALUES = 2**21
_TASK_VALUES = 2**25
_TASKS_WANTED = 8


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
    bundles = list(iter(lambda: list(islice(tiles, per_task)), []))
    places = [np.concatenate([tile.places for tile in bundle]) for bundle in bundles]
    x, side = source.rows([training.rows[each] for each in places]), from_chunks([None] * len(places))
    if training.side is not None:
        side = from_chunks([training.side[each] for each in places], x.chunks[0], training.side.shape[1])
    task, divided = source.task(partial(_sums, weighting, origin)), sizes[sizes > group_items]
    sums = da.blockwise(
        *(task, "ij", from_chunks(bundles), "ij", x, "ij", side, "ij"),
        adjust_chunks={"i": 1, "j": sums_length(source.width, len(divided))},
        align_arrays=False,
        meta=np.empty((0, 0)),
    )
    [total] = source.compute(sums.sum(axis=0, split_every=2))
    return finish(total, source.width, weighting, divided)


def _sums(weighting: Weighting, origin: Array, tiles: list[Tile], x: Array, side: csr_array | None) -> Array:
    total, rows = np.zeros(1), slice(0)
    for tile in tiles:
        rows = slice(rows.stop, rows.stop + len(tile.places))
        shifted = np.subtract(x[rows], origin, dtype=np.float64, order="C")
        total = total + tile_sums(shifted, None if side is None else side[rows], tile, weighting)
    return total[None]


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
        class_sizes = sizes[classes[first:last]]
        yield Tile(places, groups[places] - first, class_sizes, membership[:, first:last], count)
