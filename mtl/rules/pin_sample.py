"""The stage that lays pins out for baskets."""

from bisect import bisect_left
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mtl.kernels.lots import mixed, uniform
from mtl.kernels.ranges import starts_of
from mtl.model import Array, Column, Pins, Table, spans
from mtl.rules.baskets import PinSample
from mtl.runtime.halo import looked_up
from mtl.runtime.pieces import Joined, slices_between, stored
from mtl.runtime.workspace import Keep, Workspace

MOST_PINS = 2000  # of one item, on average
BOARDS_PER_USER = 3  # that count in full for one item; more share that weight
TASK_PINS = 2**19
Share = tuple[slice, slice]  # some items, and their pins


class _Sampled(NamedTuple):
    """The pins that one task keeps for its items."""

    ends: Table  # of each item's pins
    shares: Table
    boards: Table
    users: Table
    weights: Table
    total_weight: float  # of all its pins, kept or not
    pin_count: int


def sample_pins(work: Workspace, pins: Pins, count: int, min_users: int, seed: int, weight_cap: float) -> PinSample:
    """A board counts as 1 / sqrt(its size), scaled to a mean of 1 for a pin."""
    keep = work.keeper(24 * len(pins.item))
    shares = _shares(pins, count)
    groups = [shares[some] for some in spans(len(shares), -(-len(shares) // min(work.runner.slots, 8)))]
    sizes = reduce(np.add, work.map(partial(_board_sizes, pins), groups))
    parts = work.map(partial(_sample, pins, keep(sizes), weight_cap, seed, keep), shares)

    [boards] = stored(work, boards=Joined.of([part.boards for part in parts]))
    users = None if pins.user is None else stored(work, users=Joined.of([part.users for part in parts]))[0]
    mean_weight = sum(part.total_weight for part in parts) / sum(part.pin_count for part in parts)
    roots = partial(_roots, Joined.of([part.weights for part in parts]), np.float32(mean_weight))
    block = min(TASK_PINS, 1 << len(boards).bit_length())
    [weights] = work.fill(roots, len(boards), block, weights=Column(np.float32, 1))
    pins_before = starts_of(np.array([len(part.boards) for part in parts]))
    all_starts = Joined.of([np.zeros(1, np.int64), *(part.ends for part in parts)], [0, *pins_before])
    [starts] = stored(work, starts=all_starts)
    [item_shares] = stored(work, shares=Joined.of([part.shares for part in parts]))
    # A board's pins have a mean weight of 1, so each board counts as 1 / sqrt(size) over the mean of that for a pin.
    root_sizes = np.sqrt(sizes[sizes > 0], dtype=np.float64)
    board_weight = float((1 / root_sizes).sum() * sizes.sum() / root_sizes.sum())
    return PinSample(starts, item_shares, boards, users, weights, min_users, board_weight)


def _shares(pins: Pins, count: int) -> list[Share]:
    """Divide the items into ranges that each have about `TASK_PINS` pins."""
    total = len(pins.item)
    items = np.unique(np.r_[0, pins.item.take(np.arange(TASK_PINS, total, TASK_PINS), axis=0), count])
    cuts = [bisect_left(range(total), item, key=lambda place: pins.item[place : place + 1][0]) for item in items]
    return list(zip(slices_between(items), slices_between(cuts), strict=True))


def _is_first(pins: Pins, rows: slice) -> Array:
    """A shared board counts once."""
    return (np.diff(pins.item[rows], prepend=-1) != 0) | (np.diff(pins.board[rows], prepend=-1) != 0)


def _board_sizes(pins: Pins, shares: list[Share]) -> Array:
    """Return what some shares add to each board's size."""
    sizes = np.zeros(pins.boards, np.int32)
    for _, rows in shares:
        np.add.at(sizes, pins.board[rows][_is_first(pins, rows)], np.int32(1))
    return sizes


def _sample(pins: Pins, sizes: Table, cap: float, seed: int, keep: Keep, share: Share) -> _Sampled:
    items, rows = share
    item, board, is_first = pins.item[rows] - items.start, pins.board[rows], _is_first(pins, rows)
    weights = np.maximum(looked_up(sizes, board), 1).astype(np.float32) ** -0.5 * is_first
    if pins.weight is not None:
        weights *= np.minimum(pins.weight[rows], cap)
    owner = board if pins.user is None else pins.user[rows]
    if pins.user is not None:
        _, which, repeats = np.unique(item.astype(np.int64) << 32 | owner, False, True, True)
        weights *= np.minimum(1, BOARDS_PER_USER / repeats)[which]
    counts = np.bincount(item, minlength=items.stop - items.start)
    chances = (MOST_PINS / np.maximum(counts, MOST_PINS)).astype(np.float32)
    kept = counts[item] <= MOST_PINS
    names = owner[~kept] if pins.owner_lots is None else looked_up(pins.owner_lots, owner[~kept])
    kept[~kept] = uniform(mixed(names, seed)).astype(np.float32) <= chances[item[~kept]]
    ends = np.bincount(item[kept], minlength=len(counts)).cumsum()
    return _Sampled(
        ends=keep(ends),
        shares=keep(chances),
        boards=keep(board[kept, None]),
        users=keep(owner[kept, None]),
        weights=keep(weights[kept, None]),
        total_weight=float(weights.sum(dtype=np.float64)),
        pin_count=int(is_first.sum()),
    )


def _roots(weights: Table, mean: np.float32, rows: slice) -> tuple[Array]:
    return (np.sqrt(weights[rows] / mean),)
