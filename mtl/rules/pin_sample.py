"""The stage that lays pins out for baskets."""

import numpy as np

from mtl.kernels.lots import mixed, uniform
from mtl.model import Pins
from mtl.rules.baskets import PinSample
from mtl.runtime.workspace import Workspace

MOST_PINS = 2000  # of one item, on average
BOARDS_PER_USER = 3  # that count in full for one item; more share that weight
WEIGHT_CAP = 10  # times the mean


def sample_pins(work: Workspace, pins: Pins, count: int, min_users: int, seed: int) -> PinSample:
    """A board counts as 1 / sqrt(its size), scaled to a mean of 1 for a pin."""
    item, board = pins.item[:], pins.board[:]
    is_first = (np.diff(item, prepend=-1) != 0) | (np.diff(board, prepend=-1) != 0)  # a shared board counts once
    weights = np.maximum(np.bincount(board[is_first], minlength=pins.boards), 1).astype(np.float32)[board] ** -0.5
    if pins.weight is not None:
        weights *= np.minimum(pins.weight[:], WEIGHT_CAP * pins.weight[:].mean(dtype=np.float64))
    if pins.user is not None:
        _, which, repeats = np.unique(item.astype(np.int64) << 32 | pins.user[:], False, True, True)
        weights *= np.minimum(1, BOARDS_PER_USER / repeats)[which]
    weights = np.sqrt(weights * is_first / np.float32(weights[is_first].mean(dtype=np.float64)))

    owner = board if pins.user is None else pins.user[:]
    names = np.arange(owner.max() + 1, dtype=np.uint64) if pins.owner_lots is None else pins.owner_lots[:]
    shares = (MOST_PINS / np.maximum(np.bincount(item, minlength=count), MOST_PINS)).astype(np.float32)
    kept = uniform(mixed(names, seed)).astype(np.float32)[owner] <= shares[item]
    starts = np.r_[0, np.bincount(item[kept], minlength=count).cumsum()]
    # Tables of two dimensions are stored in pages, so that a basket reads little.
    users = None if pins.user is None else owner[kept, None]
    return PinSample(starts, shares, board[kept, None], users, weights[kept, None], min_users)
