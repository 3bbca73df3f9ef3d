"""An item's base rate is the chance that it is on a board, whatever else is on it. Scores count what exceeds it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.model import Array, Table, spans
from mtl.pins.votes import BOARD_SHARES, BOARDS, SUMMED_ROWS, VOTERS
from mtl.runtime.workspace import Workspace


@dataclass(frozen=True)
class BaseRates:
    board_weight: float  # of all boards
    mean: float
    reliability: float  # from 0, where items differ in popularity by luck alone, to 1

    @classmethod
    def of(cls, work: Workspace, sums: Table) -> "BaseRates":
        """`sums` are those of each item's votes."""
        count = len(sums)
        moments = np.sum(work.map(partial(_moments, sums), spans(count, SUMMED_ROWS)), axis=0)
        board_weight, on_boards, voters, squared_voters = moments.tolist()
        board_weight = max(board_weight, 1e-30)
        mean_voters = voters / count
        variance = squared_voters / count - mean_voters**2
        # Luck alone would give the counts a variance equal to their mean.
        reliability = max(1 - mean_voters / max(variance, 1e-30), 0)
        return cls(board_weight, on_boards / board_weight / count, reliability)

    def of_items(self, sums: Array) -> Array:
        observed = sums[:, BOARDS] / self.board_weight
        return self.mean + self.reliability * (observed - self.mean)


def _moments(sums: Table, rows: slice) -> Array:
    values = sums[rows].astype(np.float64)
    columns = values[:, BOARD_SHARES], values[:, BOARDS], values[:, VOTERS], values[:, VOTERS] ** 2
    return np.sum(columns, axis=1)
