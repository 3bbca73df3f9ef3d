"""An index's lists as they may be shown, a block of input rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mtl.index import Index
from mtl.model import Array, spans

WINDOW_ENTRIES = 1 << 25  # held at once; each window costs one pass over the stored lists
BLOCK_ENTRIES = 1 << 21


@dataclass(frozen=True)
class Block:
    rows: Array
    neighbors: Array  # padded with -1
    scores: Array


def list_width(index: Index, top: int | None) -> int:
    """How many neighbours an item can have, itself aside."""
    most = index.neighbors.shape[1] - 1
    return most if top is None else min(top, most)


def shown_blocks(index: Index, width: int) -> Iterator[Block]:
    for window in spans(len(index), WINDOW_ENTRIES // max(width, 1)):
        rows = np.arange(window.start, window.stop, dtype=np.int32)
        neighbors, scores = np.empty((len(rows), width), np.int32), np.empty((len(rows), width), np.float32)
        # Input rows are scattered over the chunks, so they are fetched in stored order.
        stored = np.argsort(index.order.positions[window])
        for piece in spans(len(rows), BLOCK_ENTRIES // index.neighbors.shape[1]) if width else ():
            neighbors[stored[piece]], scores[stored[piece]] = index.shown(rows[stored[piece]], width)
        for block in spans(len(rows), BLOCK_ENTRIES // max(width, 1)):
            yield Block(rows[block], neighbors[block], scores[block])
