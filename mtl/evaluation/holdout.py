"""Sets labels and boards aside, so that what builds an index never scores it."""

from dataclasses import replace

import numpy as np

from mtl.model import Array, Pins

HELD_ONE_IN = 5


def hold_out_items(labels: Array, seed: int) -> Array:
    """Marks half of each class. Held-out items are scored among themselves, so a smaller share would thin the lists."""
    shuffled, held = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0)), np.zeros(len(labels), bool)
    held[shuffled[np.argsort(labels[shuffled], kind="stable")][::2]] = True
    return held


def split_pins(pins: Pins, seed: int) -> tuple[Pins, Pins]:
    """The pins without a fifth of the boards, and the pins of that fifth."""
    held = (np.random.default_rng(seed).permutation(pins.boards) % HELD_ONE_IN == HELD_ONE_IN - 1)[pins.board[:]]
    return _subset(pins, ~held), _subset(pins, held)


def _subset(pins: Pins, chosen: Array) -> Pins:
    """Boards and users are numbered afresh, as if the other pins had never been."""
    boards, board = np.unique(pins.board[:][chosen], return_inverse=True)
    subset = Pins(pins.item[:][chosen], board.astype(np.int32), None, len(boards), 0)
    if pins.user is None:
        return subset
    users, user = np.unique(pins.user[:][chosen], return_inverse=True)
    return replace(subset, user=user.astype(np.int32), users=len(users))
