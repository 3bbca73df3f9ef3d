"""Simulated pins, for timing and for boards whose worth is known."""

import numpy as np

from mtl.model import Array, Pins


def simulated_pins(classes: Array, on_theme: float, per_item: int) -> Pins:
    """Boards and popularity are heavy-tailed. A board has one class as its theme, and a user has any three boards."""
    rng, count = np.random.default_rng(0), len(classes)
    sizes = np.minimum(2 + 6 * rng.pareto(1.3, per_item * count), count // 10).astype(int)
    board = np.arange(len(sizes)).repeat(sizes * (sizes.cumsum() <= per_item * count))
    by_class = np.argsort(classes, kind="stable")
    popularity = np.r_[0, rng.lognormal(size=count).cumsum()]
    bounds = popularity[np.r_[0, np.bincount(classes).cumsum()]]
    theme, themed = rng.choice(classes, board[-1] + 1)[board], rng.random(len(board)) < on_theme
    drawn = rng.uniform(np.where(themed, bounds[theme], 0), np.where(themed, bounds[theme + 1], bounds[-1]))
    keys = np.unique(by_class[np.searchsorted(popularity, drawn, "right") - 1] << 32 | board)
    item, board = (keys >> 32).astype(np.int32), keys.astype(np.int32)
    return Pins(item, board, board // 3, int(board.max()) + 1, int(board.max()) // 3 + 1)
