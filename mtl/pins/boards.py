"""Pins laid out for counting pairs: each item's boards, user by user, and each board's items."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.lots import mixed
from mtl.model import Array, Pins, Table
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace

FOLDS = 5
WHOLE_BOARD, SMALLEST_PART = 256, 32  # a larger board is dealt into parts, which together hold about 256^2 pairs
MAX_BOARDS = 4096  # that are read for one item
WEIGHT_CAP = 10  # times the 90th percentile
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

    @classmethod
    def stored(cls, work: Workspace, links: Links) -> "Boards":
        return cls(*(work.put(f"boards-{name}", array) for name, array in links._asdict().items()))

    def around(self, items: Array) -> Links:
        """The boards of some items, with `starts` following `items`."""
        first, last = self.starts.take(items, axis=0), self.starts.take(items + 1, axis=0)
        lengths = np.minimum(last - first, MAX_BOARDS)
        require(48 * int(lengths.sum()))
        entries = ranges(first, lengths)
        boards, local = np.unique(self.boards.take(entries, axis=0), return_inverse=True)
        facts = self.facts.take(boards, axis=0).copy()
        sizes = facts[:, STOP] - facts[:, START]
        require(48 * int(sizes.sum()))
        places = ranges(facts[:, START], sizes)
        facts[:, STOP] = sizes.cumsum()
        facts[:, START] = facts[:, STOP] - sizes
        own = np.r_[0, lengths.cumsum()], local.astype(np.int32), self.own_weights.take(entries, axis=0)
        return Links(*own, facts, self.members.take(places, axis=0), self.weights.take(places, axis=0))


def ranges(starts: Array, lengths: Array) -> Array:
    """`lengths[i]` consecutive numbers from each `starts[i]`, in one array."""
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


def link(pins: Pins, rows: Array, item_lots: Array, seed: int) -> Links:
    """Item i is the one at input row `rows[i]`, and has `item_lots[i]`."""
    board, owner = _boards_by_user(pins)
    names = np.arange(owner.max() + 1) if pins.owner_lots is None else pins.owner_lots[:]
    lots = mixed(names, seed)
    has_history = np.bincount(owner, minlength=len(lots)) > 1
    owners = np.r_[owner, np.flatnonzero(has_history)]
    order = np.argsort(lots[owners], kind="stable")
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    owners, is_board = owners[order], order < len(owner)

    starts = np.r_[0, np.bincount(pins.item[:], minlength=len(rows)).cumsum()]
    by_item = csr_array((_weights(pins), numbers[board], starts), shape=(len(rows), len(order)))[rows]
    if has_history.any():
        histories = np.full(len(lots), -1, np.int32)
        histories[has_history] = numbers[len(owner) :]
        by_item = _with_histories(by_item, histories[owners])
    by_board = by_item.T.tocsr()

    sizes = np.diff(by_board.indptr).astype(np.int64)
    parts = -(-sizes // np.maximum(WHOLE_BOARD**2 // np.maximum(sizes, 1), SMALLEST_PART))
    whole, part = np.repeat(np.arange(len(sizes)), parts), ranges(np.zeros_like(parts), parts)
    bounds = np.r_[by_board.indptr[whole] + sizes[whole] * part // parts[whole], by_board.nnz]
    users = owners[whole]
    kinds = is_board[whole], ~(is_board & has_history[owners])[whole]
    folds = (lots[users] % FOLDS).astype(int)
    facts = np.column_stack([bounds[:-1], bounds[1:], sizes[whole], part, users, folds, *kinds])
    members = by_board.indices.astype(np.int32, copy=False)
    # Each user's parts are drawn anew, or the same items would seem to meet on every large board.
    large = np.flatnonzero(parts > 1)
    places, turns = ranges(by_board.indptr[large], sizes[large]), np.arange(len(large)).repeat(sizes[large])
    draws = mixed(item_lots[members[places]], lots[owners[large]][turns]) >> np.uint64(32)
    dealt = places[np.argsort(turns << 32 | draws.astype(np.int64))]
    members[places], by_board.data[places] = members[dealt], by_board.data[dealt]
    by_item = csr_array((by_board.data, members, bounds), shape=(len(whole), len(rows))).T.tocsr()
    own = by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32, copy=False), by_item.data
    return Links(*own, facts, members, by_board.data)


def _boards_by_user(pins: Pins) -> tuple[Array, Array]:
    """Each pin's board, and each board's user. A user vouches only for their own pins on a shared board."""
    board = pins.board[:]
    if pins.user is None:
        return board, np.arange(pins.boards)
    user, owner = pins.user[:], np.zeros(pins.boards, np.int64)
    owner[board] = user
    if (owner[board] == user).all():
        return board, owner
    pairs, board = np.unique(board.astype(np.int64) * pins.users + user, return_inverse=True)
    return board, pairs % pins.users


def _weights(pins: Pins) -> Array:
    """With a mean of 1, and capped, so that no one buys a list with a huge quantity."""
    if pins.weight is None:
        return np.ones(len(pins.item), np.float32)
    ascending = np.sort(pins.weight[:]).astype(np.float64)
    cap = WEIGHT_CAP * ascending[len(ascending) * 9 // 10]
    return np.maximum(np.minimum(pins.weight[:], cap) / np.minimum(ascending, cap).mean(), 1e-9).astype(np.float32)


def _with_histories(by_item: csr_array, histories: Array) -> csr_array:
    """Add each item once to the history that each of its boards belongs to, if any, with its greatest weight."""
    by_item.sort_indices()
    history = histories[by_item.indices]
    is_first = np.diff(history, prepend=-2) != 0
    is_first[by_item.indptr[by_item.indptr < len(history)]] = True
    firsts = np.flatnonzero(is_first)
    weights, kept = np.maximum.reduceat(by_item.data, firsts), history[firsts] >= 0
    added = weights[kept], history[firsts[kept]], np.searchsorted(firsts[kept], by_item.indptr)
    return by_item + csr_array(added, shape=by_item.shape)
