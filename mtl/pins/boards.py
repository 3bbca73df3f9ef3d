"""Pins laid out for counting pairs: each item's boards, user by user, and each board's items."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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

WHOLE_BOARD = 256  # a larger board is dealt into parts, which together hold about 256^2 pairs
SMALLEST_PART = 32
MAX_BOARDS = 4096  # that are read for one item
BOARDS_PER_USER = 10  # that count, of those on which one user pinned one item
MEMBER_BYTES = 20  # while mates are counted
GRAIN = 8  # so many members are delivered as one

# Columns of `Boards.facts`. START and STOP bound the members of one part, and SIZE is that of its whole board.
# A history is all of one user's pins. A user's only board is both a board and a history.
START, STOP, SIZE, USER, IS_BOARD, IS_HISTORY = range(6)
FACTS = 6
FACTS_OF_FORMAT_2 = [0, 1, 2, 4, 6, 7]  # where those are among its eight columns


class LocalBoards(NamedTuple):
    """The part of `Boards` that some items need, in memory. `starts` has a row for each of those items."""

    starts: Array
    boards: Array
    own_weights: Array
    facts: Array
    members: Array
    weights: Array


@dataclass(frozen=True)
class Boards:
    """Boards and histories, in order of their users' hashes."""

    starts: Table  # where each item's `boards` start, then their end
    boards: Table
    own_weights: Table  # of the item's pin on each of them
    facts: Table  # int64, boards x FACTS
    members: Table
    weights: Table  # of each member's pin

    def around(self, items: Array) -> LocalBoards:
        """Read the boards of some items."""
        first_entries, entry_counts = self._entries(items)
        boards, local_boards = renumber(take_ranges(self.boards, first_entries, entry_counts), len(self.facts))
        facts = self.facts.take(boards, axis=0)
        if facts.shape[1] != FACTS:
            facts = facts.take(FACTS_OF_FORMAT_2, axis=1)
        first_members = facts[:, START].copy()
        member_counts = facts[:, STOP] - first_members
        require(MEMBER_BYTES * int(member_counts.sum()) + facts.nbytes)
        facts[:, STOP] = member_counts.cumsum()
        facts[:, START] = facts[:, STOP] - member_counts
        return LocalBoards(
            starts=starts_of(entry_counts),
            boards=local_boards,
            own_weights=take_ranges(self.own_weights, first_entries, entry_counts),
            facts=facts,
            members=take_ranges(self.members, first_members, member_counts),
            weights=take_ranges(self.weights, first_members, member_counts),
        )

    def delivered(self, work: Workspace, block: int) -> Callable[[slice], "Boards"]:
        """Prepare a pass over blocks of items, whose boards lie anywhere. The result gives each block's `Boards`."""
        count = len(self.starts) - 1
        facts = deliver(work, [self.facts], self._boards_of, count, block)
        members = deliver(work, [self.members, self.weights], partial(self._grains, facts), count, block, GRAIN)
        return partial(self._for_block, facts, members)

    def _for_block(self, facts: Delivery, members: Delivery, rows: slice) -> "Boards":
        [own_facts] = facts.at(rows)
        own_members, own_weights = members.at(rows)
        return replace(self, facts=own_facts, members=own_members, weights=own_weights)

    def _entries(self, items: Array) -> tuple[Array, Array]:
        """Return where each item's boards start, and how many of them are read."""
        first = self.starts.take(items, axis=0)
        counts = np.minimum(self.starts.take(items + 1, axis=0) - first, MAX_BOARDS)
        require(96 * int(counts.sum()))
        return first, counts

    def _boards_of(self, rows: slice) -> Array:
        return take_ranges(self.boards, *self._entries(np.arange(rows.start, rows.stop)))

    def _grains(self, facts: Delivery, rows: slice) -> Array:
        """Return the grains that hold the members of these items' boards."""
        boards, _ = renumber(self._boards_of(rows), len(self.facts))
        [own_facts] = facts.at(rows)
        found = own_facts.take(boards, axis=0)
        first = found[:, START] // GRAIN
        counts = -(-found[:, STOP] // GRAIN) - first
        require(32 * int(counts.sum()))
        return ranges(first, counts)
