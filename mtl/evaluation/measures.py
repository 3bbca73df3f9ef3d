"""Measures of ranked lists against class labels.

A list starts with its query, which counts as its own first hit. Labels are one value per item; a negative
integer means that the item has none, so it is neither a query nor a hit. An empty place, which holds -1, is a miss.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BULLS_EYE_DEPTH = 40


@dataclass(frozen=True)
class Hits:
    """Which places of each query's list hold its class. Every method gives one percentage per query."""

    found: NDArray[np.bool_]
    class_sizes: NDArray[np.int64]

    @classmethod
    def of(cls, lists: NDArray, labels: NDArray) -> "Hits":
        """Judge the lists of any queries, leaving out those whose query has no label."""
        lists, labels = np.asarray(lists), np.asarray(labels)
        if labels.dtype.kind == "i":
            lists = lists[labels[lists[:, 0]] >= 0]
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        own = classes[lists[:, 0]]
        return cls((classes[lists] == own[:, None]) & (lists >= 0), sizes[own])

    def average_precision(self) -> NDArray[np.float64]:
        """The precisions at the hits, summed and divided by the most hits that a list of this depth could hold."""
        depth = self.found.shape[1]
        precisions = self.found.cumsum(axis=1) / np.arange(1, depth + 1)
        return 100 * precisions.sum(axis=1, where=self.found) / np.minimum(depth, self.class_sizes)

    def precision(self, k: int) -> NDArray[np.float64]:
        return 100 * self.found[:, :k].mean(axis=1)

    def recall(self, k: int) -> NDArray[np.float64]:
        return 100 * self.found[:, :k].sum(axis=1) / self.class_sizes


@dataclass(frozen=True)
class Chance:
    """What `Hits` gives on average for lists that hold the query and then items in random order."""

    class_sizes: NDArray[np.int64]
    items: int
    depth: int

    def average_precision(self) -> NDArray[np.float64]:
        places = np.arange(2, self.depth + 1)
        one, another = self._hit_rate(known=1), self._hit_rate(known=2)
        precisions = 1 + one * ((2 / places).sum() + another * ((places - 2) / places).sum())
        return 100 * precisions / np.minimum(self.depth, self.class_sizes)

    def precision(self, k: int) -> NDArray[np.float64]:
        return self.recall(k) * self.class_sizes / min(k, self.depth)

    def recall(self, k: int) -> NDArray[np.float64]:
        return 100 * (1 + (min(k, self.depth) - 1) * self._hit_rate(known=1)) / self.class_sizes

    def _hit_rate(self, known: int) -> NDArray[np.float64]:
        """The chance of a hit at one place, given so many hits elsewhere."""
        return (self.class_sizes - known) / max(self.items - known, 1)


def mean_average_precision(lists: NDArray, labels: NDArray) -> float:
    """MAP in percent, at the depth of the lists."""
    return float(Hits.of(lists, labels).average_precision().mean())


def precision_at(lists: NDArray, labels: NDArray, k: int) -> float:
    """The percentage of the first k places that hold the query's class."""
    return float(Hits.of(lists, labels).precision(k).mean())
