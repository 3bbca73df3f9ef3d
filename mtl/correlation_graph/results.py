"""What the correlation graph's stages hand to each other."""

from dataclasses import dataclass

import numpy as np

from mtl.model import Array, Table


@dataclass(frozen=True)
class Sweep:
    """The correlation graph's thresholds, in millionths: `count` of them from `first` on."""

    first: int
    step: int
    count: int

    @classmethod
    def of(cls, thresholds: range) -> "Sweep":
        positive = thresholds[thresholds.start == 0 :]  # a threshold of 0 adds nothing to W
        return cls(positive.start, positive.step, len(positive))

    @property
    def worth(self) -> Array:
        """The sum of the first l thresholds, for each l from 0."""
        return np.cumsum(np.r_[0, self.first + self.step * np.arange(self.count)])


@dataclass(frozen=True)
class Graph:
    """The correlation graph in stored order. An edge's level is the number of thresholds that it passes."""

    sweep: Sweep
    heads: Table  # n x k: the start of each initial list
    head_distances: Table
    offsets: Table  # int64, n + 1: where each item's edges start. Its first is to itself
    targets: Table  # int32
    levels: Table  # uint16

    def edges(self, rows: slice) -> tuple[Array, Array, Array]:
        """Offsets from 0, targets and levels of a range of rows."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        edges = slice(int(offsets[0]), int(offsets[-1]))
        return offsets - offsets[0], self.targets[edges], self.levels[edges]


@dataclass(frozen=True)
class Components:
    """The graph's nested strongly connected components; hierarchy.py explains the tables."""

    places: Table
    leaves: Table
    minima: Table
    enclosing: Table
    links: Table
    best: Table
    newcomers: Table
    divisors: Table  # float64: what each column of W is divided by
    direct: bool  # whether an edge adds to its own entry of W, as in the `udlf` variant
    reach: Table  # bool: whether block [j] of `reach_rows` rows has an edge into block [i], at [i, j]
    reach_rows: int
    component_counts: list[int]  # at each threshold
    edge_counts: list[int]
