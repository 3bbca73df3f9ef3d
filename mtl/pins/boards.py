"""Pins laid out for counting pairs: each item's boards, user by user, and each board's items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.kernels.ranges import ranges, starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Table
from mtl.runtime.delivery import Delivery, deliver
from mtl.runtime.halo import take_ranges
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace

FOLDS = 5
WHOLE_BOARD, SMALLEST_PART = 256, 32  # a larger board is dealt into parts, which together hold about 256^2 pairs
MAX_BOARDS = 4096  # that are read for one item
MEMBER_BYTES, GRAIN = 20, 8  # while mates are counted; and the members that are delivered as one
# Columns of `Boards.facts`. A history is all of one user's pins; their only board is both.
START, STOP, SIZE, PART, USER, FOLD, IS_BOARD, IS_HISTORY = range(8)


class Links(NamedTuple):
    """The arrays of `Boards`, or of the part of it that some items need."""

    starts: Array
    boards: Array
    own_weights: Array
    facts: Array
    members: Array
    weights: Array


@dataclass(frozen=True)
class Boards:
    """Boards and histories, in order of their users' hashes. Where pins name no users, each board has its own."""

    starts: Table  # where each item's `boards` start, then their end
    boards: Table
    own_weights: Table  # of the item's pin on each of them
    facts: Table  # int64, a row for each board
    members: Table
    weights: Table  # of each member's pin

    def around(self, items: Array) -> Links:
        """The boards of some items, with `starts` following `items`."""
        first, lengths = self._entries(items)
        boards, local = renumber(take_ranges(self.boards, first, lengths), len(self.facts))
        facts = self.facts.take(boards, axis=0)
        starts, sizes = facts[:, START].copy(), facts[:, STOP] - facts[:, START]
        require(MEMBER_BYTES * int(sizes.sum()) + facts.nbytes)
        facts[:, STOP] = sizes.cumsum()
        facts[:, START] = facts[:, STOP] - sizes
        own = starts_of(lengths), local, take_ranges(self.own_weights, first, lengths)
        return Links(*own, facts, take_ranges(self.members, starts, sizes), take_ranges(self.weights, starts, sizes))

    def delivered(self, work: Workspace, block: int) -> Callable[[slice], "Boards"]:
        """For a pass over blocks of items, whose boards lie anywhere: what each block is to read."""
        count = len(self.starts) - 1
        facts = deliver(work, [self.facts], self._boards_of, count, block)
        members = deliver(work, [self.members, self.weights], partial(self._grains, facts), count, block, GRAIN)
        return partial(self._at, facts, members)

    def _at(self, facts: Delivery, members: Delivery, rows: slice) -> "Boards":
        return Boards(self.starts, self.boards, self.own_weights, *facts.at(rows), *members.at(rows))

    def _entries(self, items: Array) -> tuple[Array, Array]:
        first, last = self.starts.take(items, axis=0), self.starts.take(items + 1, axis=0)
        lengths = np.minimum(last - first, MAX_BOARDS)
        require(96 * int(lengths.sum()))
        return first, lengths

    def _boards_of(self, rows: slice) -> Array:
        return take_ranges(self.boards, *self._entries(np.arange(rows.start, rows.stop)))

    def _grains(self, facts: Delivery, rows: slice) -> Array:
        found = facts.at(rows)[0].take(renumber(self._boards_of(rows), len(self.facts))[0], axis=0)
        first = found[:, START] // GRAIN
        lengths = -(-found[:, STOP] // GRAIN) - first
        require(32 * int(lengths.sum()))
        return ranges(first, lengths)
