"""Stored lists as evaluation reads them: by input row, cut to a depth."""

from dataclasses import dataclass

import numpy as np

from mtl.model import Array, Order, Table, spans
from mtl.pipeline.build import Built

BLOCK_ENTRIES = 2**22


@dataclass(frozen=True)
class ListView:
    neighbors: Table  # in stored order
    order: Order

    def __len__(self) -> int:
        return len(self.neighbors)

    @property
    def depth(self) -> int:
        return self.neighbors.shape[1]

    def of(self, queries: Array, depth: int) -> Array:
        """The start of each query's list, as input rows."""
        return self.order.rows[:][self.neighbors.take(self.order.positions[:][queries], axis=0)[:, :depth]]

    def coverage(self, top: int) -> float:
        """The percentage of items that are among the first `top` neighbours of another."""
        seen = np.zeros(len(self), bool)
        for rows in spans(len(self), max(1, BLOCK_ENTRIES // self.depth)):
            seen[self.neighbors[rows][:, 1 : top + 1]] = True
        return float(100 * seen.mean())


def before_and_after(built: Built) -> tuple[ListView, ListView]:
    """The neighbour search's lists, and the final ones."""
    order = built.ranking.searched[0].order
    return ListView(built.ranking.initial.neighbors, order), ListView(built.lists.neighbors, order)
