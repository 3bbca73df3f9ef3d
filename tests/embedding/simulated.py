"""Simulated collections with boards."""

import numpy as np

from mtl.model import Pins


def pins_from(items, boards):
    """Five boards to a user."""
    item, board = np.unique(np.column_stack([items, boards]), axis=0).astype(np.int32).T.copy()
    return Pins(item, board, board // 5, int(board.max()) + 1, int(board.max()) // 5 + 1)


def boards_following(topics, seed=0, per_topic=6, size=20):
    """Each board is a random draw from one topic."""
    rng = np.random.default_rng(seed)
    boards = np.arange((topics.max() + 1) * per_topic)
    items = [rng.choice(np.flatnonzero(topics == board // per_topic), size) for board in boards]
    return pins_from(np.concatenate(items), np.repeat(boards, size))


def hidden_classes(n=600, classes=6, seed=0):
    """Four columns tell the classes apart, and twelve louder ones are noise."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(n) % classes).astype(np.int32)
    signal = 3 * rng.normal(size=(classes, 4))[labels] + rng.normal(size=(n, 4))
    return np.column_stack([signal, 8 * rng.normal(size=(n, 12))]).astype(np.float32), labels
