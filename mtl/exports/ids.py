"""The ids that a part of an export names. They are stored by input row, so each part needs some from everywhere."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtl.kernels.ranges import ranges, starts_of
from mtl.model import Array, Texts
from mtl.runtime.delivery import Delivery, Wanted, deliver
from mtl.runtime.halo import take_ranges
from mtl.runtime.workspace import Workspace

GRAIN = 16  # bytes that are delivered as one


def texts_at(texts: Texts, rows: Array) -> Texts:
    """Some ascending rows."""
    starts = texts.offsets.take(rows, axis=0)
    lengths = texts.offsets.take(rows + 1, axis=0) - starts
    return Texts(take_ranges(texts.data, starts, lengths), starts_of(lengths))


def delivered_ids(work: Workspace, ids: Texts, named: Wanted, block: int) -> Callable[[slice], Texts]:
    """For each block of positions, ids among which `texts_at` finds the ascending rows `named(positions)`."""
    offsets = deliver(work, [ids.offsets], partial(_both_ends, named), len(ids), block)
    return partial(_at, offsets, deliver(work, [ids.data], partial(_grains, named, offsets), len(ids), block, GRAIN))


def _at(offsets: Delivery, data: Delivery, positions: slice) -> Texts:
    return Texts(data.at(positions)[0], offsets.at(positions)[0])


def _both_ends(named: Wanted, positions: slice) -> Array:
    return np.add.outer(named(positions), [0, 1])


def _grains(named: Wanted, offsets: Delivery, positions: slice) -> Array:
    [table], rows = offsets.at(positions), named(positions)
    first = table.take(rows, axis=0) // GRAIN
    return ranges(first, -(-table.take(rows + 1, axis=0) // GRAIN) - first)
