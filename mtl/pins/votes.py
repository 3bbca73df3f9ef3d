"""How popular each item is. A user has one vote for an item, however often they pinned it."""

from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.model import Array
from mtl.pins.boards import BOARDS_PER_USER

TOP = 10  # the length of list that the ranking is made for

VOTE = np.dtype(
    [
        ("item", np.int32),
        ("is_guest", np.int32),
        ("weight", np.float32),  # the greatest of the user's pins of the item
        ("on_boards", np.float32),  # the best of weight / sqrt(size) over their boards
        ("on_small_boards", np.float32),  # the best of weight x `small_board_factor`
        ("in_histories", np.float32),  # weight / sqrt(the size of their history)
        ("recent", np.float32),  # the best of the weight, halved for each half-life of its age
        ("boards", np.float32),  # the sum of the boards' weights, as training weighs them, halved likewise
        ("board_shares", np.float32),  # that sum, with each board shared out among its items
    ]
)
# Columns of the sums of an item's votes. The first four are also summed for pairs.
WEIGHT, ON_BOARDS, ON_SMALL_BOARDS, IN_HISTORIES, RECENT, BOARDS, BOARD_SHARES, VOTERS = range(8)
PAIR_SUMS = 4
SUMS = 8
SUMMED_ROWS = 2**16  # of those sums go into one task. The number is fixed, since it decides how totals are rounded


class Owners(NamedTuple):
    """What is known of the boards and users that some pins are on."""

    board_sizes: Array
    board_users: Array
    history_sizes: Array  # of each user
    paired_boards: Array  # how many of each user's boards hold two items or more
    is_guest: Array


def cast_votes(
    runs: Array, items: Array, boards: Array, weights: Array, ages: Array, owners: Owners, with_histories: bool
) -> Array:
    """Return a `VOTE` for each run of pins that share an item and a user. `runs` are their starts, then their end."""
    votes = np.zeros(len(runs) - 1, VOTE)
    _cast_votes(runs, items, boards, weights, np.exp2(-ages), owners, with_histories, votes)
    return votes


@kernel
def _cast_votes(
    runs: Array,
    items: Array,
    boards: Array,
    weights: Array,
    recencies: Array,
    owners: Owners,
    with_histories: bool,
    votes: Array,
) -> None:
    for run in range(len(votes)):
        vote = votes[run]
        first = runs[run]
        user = owners.board_users[boards[first]]
        vote["item"] = items[first]
        vote["is_guest"] = owners.is_guest[user]
        user_share = min(1, BOARDS_PER_USER / max(owners.paired_boards[user], 1))
        for pin in range(first, runs[run + 1]):
            size = owners.board_sizes[boards[pin]]
            weight = weights[pin]
            vote["weight"] = max(vote["weight"], weight)
            vote["on_boards"] = max(vote["on_boards"], weight / np.sqrt(size))
            vote["on_small_boards"] = max(vote["on_small_boards"], weight * small_board_factor(size))
            vote["recent"] = max(vote["recent"], weight * recencies[pin])
            _add_board(vote, user_share * weight * recencies[pin], size)
        history_size = owners.history_sizes[user] if with_histories else owners.board_sizes[boards[first]]
        vote["in_histories"] = vote["weight"] / np.sqrt(history_size)
        if owners.paired_boards[user] == 0:  # the history stands in for boards that hold no pair
            _add_board(vote, vote["recent"], history_size)


@inlined_kernel
def _add_board(vote: Any, weight: float, size: int) -> None:
    if size > 1:
        vote["boards"] += weight / min(TOP, size - 1)
        vote["board_shares"] += weight / min(TOP, size - 1) / size


@inlined_kernel
def small_board_factor(size: int) -> float:
    """Return what one pair of a board adds to that board's recall in a list of `TOP`, times `TOP`."""
    return TOP / (size * min(TOP, max(size - 1, 1)))


@kernel
def sum_votes(votes: Array, first_item: int, count: int, with_guests: bool) -> Array:
    """Return items x SUMS for `count` items from `first_item` on. Votes are added in the order given."""
    sums = np.zeros((count, SUMS), np.float32)
    for vote in votes:
        if vote["is_guest"] and not with_guests:
            continue
        row = vote["item"] - first_item
        sums[row, WEIGHT] += vote["weight"]
        sums[row, ON_BOARDS] += vote["on_boards"]
        sums[row, ON_SMALL_BOARDS] += vote["on_small_boards"]
        sums[row, IN_HISTORIES] += vote["in_histories"]
        sums[row, RECENT] += vote["recent"]
        sums[row, BOARDS] += vote["boards"]
        sums[row, BOARD_SHARES] += vote["board_shares"]
        sums[row, VOTERS] += 1
    return sums
