"""From pins to `Boards`, in tasks: pins meet by user to be laid out by board, and then go back to their items.

Ranges of users and of items follow the workers' memory, but are joined in order, so the tables do not.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.lots import mixed
from mtl.kernels.ranges import by_number, ranges, starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Pins, Table, spans
from mtl.pins.boards import FOLDS, SMALLEST_PART, START, STOP, WHOLE_BOARD, Boards
from mtl.pins.mates import NO_FOLD, item_sums
from mtl.runtime.halo import looked_up
from mtl.runtime.pieces import Joined, Regrouped, stored
from mtl.runtime.workspace import Keep, Workspace

WEIGHT_CAP = 10  # times the 90th percentile
FEW_PINS = 100_000  # up to which every fold is held out in turn, and not just two
PIN_BYTES, SENT_BYTES = 200, 100  # what a pin takes in a task; and between tasks, in all
FEWEST_PINS, MOST_PINS = 2**17, 2**21  # in a task
SAMPLES = 64  # from each task, that set the ranges of items
# Columns of a pin on its way to its user, where two hashes follow them; and of an entry on its way to its item.
ITEM, BOARD, WEIGHT, USER, SIZE, KIND = range(6)


class Laid(NamedTuple):
    boards: Boards
    sums: list[Table]  # `item_sums` over all users, then without each fold that is held out


class _Users(NamedTuple):
    """A range of users' share of `Boards`, and its entries by item."""

    facts: Table
    members: Table
    weights: Table
    entries: tuple[Table, Array]


def lay_out(work: Workspace, pins: Pins, positions: Table, lots: Table, seed: int, hold_out: bool) -> Laid:
    """The item of input row r has `lots[r]`, and gets the number `positions[r]`."""
    count, runner = len(pins.item), work.runner
    share = min(runner.budget.task_bytes // PIN_BYTES, MOST_PINS, max(FEWEST_PINS, -(-count // runner.slots)))
    keep, shares = work.keeper(SENT_BYTES * count), list(spans(count, share))
    send = partial(_send, pins, positions, lots, seed, _weighing(work, pins, shares), len(shares), keep)
    sent, samples = zip(*work.map(send, shares), strict=True)
    # Histories may double the entries, but those take less memory than pins.
    bounds = np.unique(np.r_[0, np.sort(np.concatenate(samples))[SAMPLES::SAMPLES], len(positions)])
    users = work.map(partial(_lay_out_users, Regrouped.of(keep, sent), bounds, keep), range(len(shares)))

    before = starts_of(np.array([len(one.members) for one in users]))
    folds = [NO_FOLD, *range(hold_out * (FOLDS if before[-1] <= FEW_PINS else 2))]
    entries = Regrouped.of(keep, [one.entries for one in users])
    numbers = starts_of(np.array([len(one.facts) for one in users]))
    items = work.map(partial(_lay_out_items, entries, numbers, bounds, folds, keep), range(len(entries)))
    starts, own, own_weights, *sums = zip(*items, strict=True)
    ends = Joined.of([np.zeros(1, np.int64), *starts], np.r_[0, starts_of(np.array(list(map(len, own))))])
    facts = Joined.of([one.facts for one in users], list(before[:, None] * np.isin(np.arange(8), [START, STOP])))
    members, weights = Joined.of([one.members for one in users]), Joined.of([one.weights for one in users])
    flat = stored(work, boards=Joined.of(own), own_weights=Joined.of(own_weights), members=members, weights=weights)
    boards = Boards(*stored(work, starts=ends), *flat[:2], *stored(work, facts=facts), *flat[2:])
    return Laid(boards, [Joined.of(one) for one in sums])


def _weighing(work: Workspace, pins: Pins, shares: Sequence[slice]) -> tuple[float, float]:
    """A cap, so that no one buys a list with a huge quantity, and the mean under it. Both to eight binary digits."""
    if pins.weight is None:
        return 1, 1
    counts = np.zeros(2**15, np.int64)
    for levels, found in work.map(partial(_levels, pins.weight), shares):
        counts[levels] += found
    levels = np.flatnonzero(counts)
    values, counts = (levels.astype(np.uint32) << 16).view(np.float32).astype(np.float64), counts[levels]
    cap = WEIGHT_CAP * values[np.searchsorted(counts.cumsum(), counts.sum() * 9 // 10, "right")]
    return cap, np.average(np.minimum(values, cap), weights=counts)


def _levels(weights: Table, rows: slice) -> tuple[Array, Array]:
    return np.unique((weights[rows].view(np.uint32) + 0x8000) >> 16, return_counts=True)


def _send(
    pins: Pins,
    positions: Table,
    lots: Table,
    seed: int,
    weighing: tuple[float, float],
    receivers: int,
    keep: Keep,
    rows: slice,
) -> tuple[tuple[Table, Array], Array]:
    """Some pins by the range of their user's hash, and a sample of their items."""
    item, user = pins.item[rows], (pins.board if pins.user is None else pins.user)[rows]
    user_lots = mixed(user if pins.owner_lots is None else looked_up(pins.owner_lots, user), seed)
    order, starts = by_number(
        ((user_lots >> np.uint64(32)) * np.uint64(receivers) >> np.uint64(32)).view(int), receivers
    )
    records, own = np.empty((len(item), 8), np.int32), slice(int(item[0]), int(item[-1]) + 1)
    records[:, ITEM], records[:, BOARD], records[:, USER] = positions[own][item - own.start], pins.board[rows], user
    weights = 1 if pins.weight is None else np.minimum(pins.weight[rows], weighing[0], dtype=float) / weighing[1]
    records.view(np.float32)[:, WEIGHT] = np.maximum(weights, 1e-9)
    records.view(np.uint64)[:, 2], records.view(np.uint64)[:, 3] = mixed(lots[own], seed)[item - own.start], user_lots
    sample = records[np.arange(SAMPLES) * len(item) // SAMPLES, ITEM]
    return (keep(records.take(order, axis=0)), starts), sample


def _lay_out_users(sent: Regrouped, bounds: Array, keep: Keep, number: int) -> _Users:
    records = sent[number][:]
    (items, item), (users, user) = _numbered(records[:, ITEM]), _numbered(records[:, USER])
    item_lots, lots = np.empty(len(items), np.uint64), np.empty(len(users), np.uint64)
    item_lots[item], lots[user] = records.view(np.uint64)[:, 2:].T
    board, owner = _boards_by_user(*_numbered(records[:, BOARD]), user, len(users))
    has_history = np.bincount(owner, minlength=len(users)) > 1
    owners = np.r_[owner, np.flatnonzero(has_history)]
    order = np.lexsort((owners, lots[owners]))
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    owners, is_board = owners[order], order < len(owner)

    by_item = csr_array((records.view(np.float32)[:, WEIGHT], (item, numbers[board])), shape=(len(items), len(order)))
    del records, item, user, board
    if has_history.any():
        histories = np.full(len(users), -1, np.int32)
        histories[has_history] = numbers[len(owner) :]
        by_item = _with_histories(by_item, histories[owners])
    by_board = by_item.T.tocsr()
    del by_item
    sizes = np.diff(by_board.indptr).astype(np.int64)
    whole, part, ends = _deal(by_board, sizes, item_lots, lots[owners])
    user, kinds = owners[whole], (is_board[whole], ~(is_board & has_history[owners])[whole])
    folds = (lots[user] % FOLDS).astype(int)
    facts = np.column_stack([ends[:-1], ends[1:], sizes[whole], part, users[user], folds, *kinds])

    by_item = csr_array((by_board.data, by_board.indices, ends), shape=(len(whole), len(items))).T.tocsr()
    of_parts = np.zeros((len(whole), 6), np.int32)
    of_parts[:, BOARD], of_parts[:, USER], of_parts[:, SIZE] = np.arange(len(whole)), users[user], sizes[whole]
    of_parts[:, KIND] = folds << 2 | kinds[0] << 1 | kinds[1]
    entries = of_parts.take(by_item.indices, axis=0)
    entries[:, ITEM], entries.view(np.float32)[:, WEIGHT] = items.repeat(np.diff(by_item.indptr)), by_item.data
    onward = keep(entries), by_item.indptr[np.searchsorted(items, bounds)].astype(np.int64)
    return _Users(keep(facts), keep(items[by_board.indices]), keep(by_board.data), onward)


def _numbered(column: Array) -> tuple[Array, Array]:
    return renumber(np.ascontiguousarray(column), int(column.max(initial=0)) + 1)


def _boards_by_user(boards: Array, board: Array, user: Array, users: int) -> tuple[Array, Array]:
    """Each pin's board, and each board's user. A user vouches only for their own pins on a shared board."""
    owner = np.zeros(len(boards), np.int64)
    owner[board] = user
    if (owner[board] == user).all():
        return board, owner
    pairs, board = np.unique(board.astype(np.int64) * users + user, return_inverse=True)
    return board, pairs % users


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


def _deal(by_board: csr_array, sizes: Array, item_lots: Array, lots: Array) -> tuple[Array, Array, Array]:
    """Shuffle large boards in place. Returns each part's board and number there, and the bounds of all parts."""
    parts = -(-sizes // np.maximum(WHOLE_BOARD**2 // np.maximum(sizes, 1), SMALLEST_PART))
    whole, part = np.repeat(np.arange(len(sizes)), parts), ranges(np.zeros_like(parts), parts)
    # Each user's parts are drawn anew, or the same items would seem to meet on every large board.
    large, members = np.flatnonzero(parts > 1), by_board.indices
    places, turns = ranges(by_board.indptr[large], sizes[large]), np.arange(len(large)).repeat(sizes[large])
    draws = (mixed(item_lots[members[places]], lots[large][turns]) >> np.uint64(32)).view(int)
    keys = turns << 32 | draws
    order = np.argsort(keys)
    if (np.diff(keys[order]) == 0).any():  # only a stable sort, which is slower, orders equal draws alike everywhere
        order = np.argsort(keys, kind="stable")
    members[places], by_board.data[places] = members[places[order]], by_board.data[places[order]]
    return whole, part, np.r_[by_board.indptr[whole] + sizes[whole] * part // parts[whole], by_board.nnz]


def _lay_out_items(
    sent: Regrouped, numbers: Array, bounds: Array, folds: list[int], keep: Keep, number: int
) -> list[Table]:
    """For a range of items: where each one's entries end, their boards and weights, and the items' sums."""
    received = sent[number]
    entries = received[:]
    entries[:, BOARD] += numbers[:-1].astype(np.int32).repeat(np.diff(received.starts))
    order, starts = by_number(entries[:, ITEM] - bounds[number], bounds[number + 1] - bounds[number])
    board, weight, *facts = np.ascontiguousarray(entries.take(order, axis=0)[:, BOARD:].T)
    sums = (item_sums(starts, weight.view(np.float32), *facts, fold) for fold in folds)
    return list(map(keep, (starts[1:], board, weight.view(np.float32), *sums)))
