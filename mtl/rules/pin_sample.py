"""The stage that lays pins out for baskets."""

from bisect import bisect_left
from functools import partial, reduce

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
WEIGHT_CAP = 10  # times the mean
TASK_PINS = 2**19
Share = tuple[slice, slice]  # some items, and their pins


def sample_pins(work: Workspace, pins: Pins, count: int, min_users: int, seed: int) -> PinSample:
    """A board counts as 1 / sqrt(its size), scaled to a mean of 1 for a pin."""
    total, keep = len(pins.item), work.keeper(24 * len(pins.item))
    items = np.unique(np.r_[0, pins.item.take(np.arange(TASK_PINS, total, TASK_PINS), axis=0), count])
    cuts = [bisect_left(range(total), item, key=lambda place: pins.item[place : place + 1][0]) for item in items]
    shares = list(zip(slices_between(items), slices_between(cuts), strict=True))
    groups = [shares[some] for some in spans(len(shares), -(-len(shares) // min(work.runner.slots, 8)))]
    sizes, sums = zip(*work.map(partial(_board_sizes, pins), groups), strict=True)
    cap = WEIGHT_CAP * np.concatenate(sums).sum() / total
    found = work.map(partial(_sample, pins, keep(reduce(np.add, sizes)), cap, seed, keep), shares)
    masses, ends, chances, boards, owners, weights = zip(*found, strict=True)

    board, *user = stored(work, boards=Joined.of(boards), **({} if pins.user is None else {"users": Joined.of(owners)}))
    roots = partial(_roots, Joined.of(weights), np.float32(np.divide(*np.sum(masses, axis=0))))
    [weight] = work.fill(roots, len(board), min(TASK_PINS, 1 << len(board).bit_length()), weights=Column(np.float32, 1))
    starts = Joined.of([np.zeros(1, np.int64), *ends], np.r_[0, starts_of(np.array(list(map(len, boards))))])
    (first,), (chance,) = stored(work, starts=starts), stored(work, shares=Joined.of(chances))
    return PinSample(first, chance, board, user[0] if user else None, weight, min_users)


def _is_first(pins: Pins, rows: slice) -> Array:
    """A shared board counts once."""
    return (np.diff(pins.item[rows], prepend=-1) != 0) | (np.diff(pins.board[rows], prepend=-1) != 0)


def _board_sizes(pins: Pins, shares: list[Share]) -> tuple[Array, list[float]]:
    """What some shares add to each board's size, and the sum of each one's weights."""
    sizes = np.zeros(pins.boards, np.int32)
    for _, rows in shares:
        np.add.at(sizes, pins.board[rows][_is_first(pins, rows)], np.int32(1))
    return sizes, [0 if pins.weight is None else pins.weight[rows].sum(dtype=np.float64) for _, rows in shares]


def _sample(pins: Pins, sizes: Table, cap: float, seed: int, keep: Keep, share: Share) -> tuple[Array | Table, ...]:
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
    tables = map(keep, (ends, chances, board[kept, None], owner[kept, None], weights[kept, None]))
    return np.array([weights.sum(dtype=np.float64), is_first.sum()]), *tables


def _roots(weights: Table, mean: np.float32, rows: slice) -> tuple[Array]:
    return (np.sqrt(weights[rows] / mean),)
