"""A build's lists, by input row."""

import numpy as np

from mtl.model import spans
from mtl.pipeline.build import Built
from mtl.storage.views import InputOrderView

BLOCK_ENTRIES = 2**22


def before_and_after(built: Built) -> tuple[InputOrderView, InputOrderView]:
    """The neighbour search's lists, and the final ones."""
    order, initial = built.ranking.searched[0].order, built.ranking.initial
    return InputOrderView(initial.neighbors, order, True), InputOrderView(built.lists.neighbors, order, True)


def coverage(lists: InputOrderView, top: int) -> float:
    """The percentage of items that are among the first `top` neighbours of another."""
    seen = np.zeros(len(lists), bool)
    for rows in spans(len(lists), max(1, BLOCK_ENTRIES // lists.shape[1])):
        seen[lists.table[rows][:, 1 : top + 1]] = True
    return float(100 * seen.mean())
