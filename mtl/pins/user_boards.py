"""Arranges the pins of some users, in memory, as their boards and histories."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.lots import mixed
from mtl.kernels.ranges import by_number, ranges
from mtl.kernels.renumber import renumber
from mtl.model import Array, inverse
from mtl.pins.boards import (
    BOARDS_PER_USER,
    FACTS,
    IS_BOARD,
    IS_HISTORY,
    SIZE,
    SMALLEST_PART,
    START,
    STOP,
    USER,
    WHOLE_BOARD,
)
from mtl.pins.records import run_starts
from mtl.pins.votes import Owners, cast_votes


@dataclass(frozen=True)
class UserBoards:
    items: Array  # the ascending positions of the items that the columns stand for
    members: csr_array  # parts of boards x items: the weights of the pins
    facts: Array  # parts of boards x FACTS
    votes: Array  # a `VOTE` record for each item and user, sorted by item and then by the user's hash


class Numbered(NamedTuple):
    """Distinct values in ascending order, and the place among them of each pin's value."""

    distinct: Array
    of_pins: Array


def arrange(pins: Array, first_guest: int, with_histories: bool) -> UserBoards:
    """Arrange `PIN` records. Without histories, each board also stands for a history of its own."""
    items = _numbered(pins["item"])
    users = _users_by_hash(pins)
    boards, board_users = _boards_by_user(_numbered(pins["board"]), users)

    # Sorted by item and board, the pins of one item and user are adjacent.
    order, _ = by_number(boards, len(board_users))
    order = order[by_number(items.of_pins[order], len(items.distinct))[0]]
    item = items.of_pins[order]
    board = boards[order]
    weight = pins["weight"][order]
    age = pins["age"][order]
    if not with_histories:  # a user may have pinned an item on many of the boards that were merged
        firsts = run_starts(item, board)[:-1]
        item = item[firsts]
        board = board[firsts]
        weight = np.maximum.reduceat(weight, firsts)
        age = np.minimum.reduceat(age, firsts)

    runs = run_starts(item, board_users[board])
    run_users = board_users[board[runs[:-1]]]
    board_sizes = np.bincount(board, minlength=len(board_users))
    owners = Owners(
        board_sizes=board_sizes,
        board_users=board_users,
        history_sizes=np.bincount(run_users, minlength=len(users.distinct)),
        paired_boards=np.bincount(board_users[board_sizes > 1], minlength=len(users.distinct)),
        is_guest=users.distinct >= first_guest,
    )
    votes = cast_votes(runs, items.distinct[item], board, weight, age, owners, with_histories)

    # A history follows its user's boards.
    has_history = (np.bincount(board_users, minlength=len(users.distinct)) > 1) & with_histories
    histories_before = has_history.cumsum() - has_history
    board_rows = np.arange(len(board_users)) + histories_before[board_users]
    history_rows = np.searchsorted(board_users, np.arange(len(has_history)), "right") + histories_before
    row_users = np.sort(np.r_[board_users, np.flatnonzero(has_history)])
    facts = np.zeros((len(row_users), FACTS), np.int64)
    facts[:, USER] = users.distinct[row_users]
    facts[board_rows, SIZE] = board_sizes
    facts[board_rows, IS_BOARD] = True
    facts[board_rows, IS_HISTORY] = ~has_history[board_users]
    facts[history_rows[has_history], SIZE] = owners.history_sizes[has_history]
    facts[history_rows[has_history], IS_HISTORY] = True

    # However many boards one account fills with an item, only its last few give that item mates.
    counts = np.repeat(runs[1:], np.diff(runs)) - np.arange(len(item)) <= BOARDS_PER_USER
    in_history = has_history[run_users]
    rows = np.r_[board_rows[board[counts]], history_rows[run_users[in_history]]].astype(np.int32)
    columns = np.r_[item[counts], item[runs[:-1][in_history]]]
    weights = np.r_[weight[counts], votes["weight"][in_history]]
    members = csr_array((weights, (rows, columns)), shape=(len(facts), len(items.distinct)))

    item_hashes = _first_of_each(pins["item_hash"], items)
    row_hashes = _first_of_each(pins["user_hash"], users)[row_users]
    members, facts = _deal(members, facts, item_hashes, row_hashes)
    return UserBoards(items.distinct, members, facts, votes)


def _numbered(column: Array) -> Numbered:
    return Numbered(*renumber(np.ascontiguousarray(column), int(column.max(initial=0)) + 1))


def _first_of_each(column: Array, numbered: Numbered) -> Array:
    """Return the one value that a column has for each distinct item or user."""
    values = np.empty(len(numbered.distinct), column.dtype)
    values[numbered.of_pins] = column
    return values


def _users_by_hash(pins: Array) -> Numbered:
    """Number the users in order of their hashes."""
    users = _numbered(pins["user"])
    order = np.argsort(_first_of_each(pins["user_hash"], users), kind="stable")
    return Numbered(users.distinct[order], inverse(order)[users.of_pins])


def _boards_by_user(boards: Numbered, users: Numbered) -> tuple[Array, Array]:
    """Number the boards user by user, and return each pin's board and each board's user.

    A shared board becomes one board for each of its users, since a user vouches only for their own pins.
    """
    board_users = _first_of_each(users.of_pins, boards)
    if (board_users[boards.of_pins] == users.of_pins).all():
        order, _ = by_number(board_users, len(users.distinct))
        return inverse(order)[boards.of_pins], board_users[order]
    keys, of_pins = np.unique(users.of_pins.astype(np.int64) << 32 | boards.of_pins, return_inverse=True)
    return of_pins.astype(np.int32), (keys >> 32).astype(np.int32)


def _deal(members: csr_array, facts: Array, item_hashes: Array, user_hashes: Array) -> tuple[csr_array, Array]:
    """Deal the members of large boards into parts at random, and return the members and facts of all parts."""
    sizes = np.diff(members.indptr).astype(np.int64)
    part_sizes = np.maximum(WHOLE_BOARD**2 // np.maximum(sizes, 1), SMALLEST_PART)
    part_counts = -(-sizes // part_sizes)

    # Each user's parts are drawn anew, or the same items would seem to meet on every large board.
    large = np.flatnonzero(part_counts > 1)
    places = ranges(members.indptr[large], sizes[large])
    place_boards = np.arange(len(large)).repeat(sizes[large])
    draws = mixed(item_hashes[members.indices[places]], user_hashes[large][place_boards]) >> np.uint64(32)
    keys = place_boards << 32 | draws.view(np.int64)
    order = np.argsort(keys)
    if (np.diff(keys[order]) == 0).any():  # only a stable sort, which is slower, orders equal draws alike everywhere
        order = np.argsort(keys, kind="stable")
    members.indices[places] = members.indices[places[order]]
    members.data[places] = members.data[places[order]]

    boards = np.repeat(np.arange(len(sizes)), part_counts)
    parts = ranges(np.zeros_like(part_counts), part_counts)
    bounds = np.r_[members.indptr[boards] + sizes[boards] * parts // part_counts[boards], members.nnz]
    facts = facts.take(boards, axis=0)
    facts[:, START] = bounds[:-1]
    facts[:, STOP] = bounds[1:]
    return csr_array((members.data, members.indices, bounds), shape=(len(boards), members.shape[1])), facts
