"""Whether an embedding makes lists better, and how strongly to join it to the features.

Labels and boards are coarser than "related": a projection can gather a class while it scatters the true neighbours
inside it, and neither would show that. So a space is credited with the right neighbours that it gains, and charged for
the right ones that it pushes out of the features' own lists, beyond those that were right by chance.
"""

from dataclasses import dataclass

import numpy as np

from mtl.embedding.holdout import Fold, gaps_between, nearest
from mtl.embedding.projection import Metric, kept_features
from mtl.model import Array

TOP = 10
WEIGHTS = (0.125, 0.25, 0.5, 1.0, 2.0, np.inf)  # z's spread against the features'; infinity replaces them
MIN_QUERIES = 30
MIN_GAIN = 0.02  # of the right neighbours found before
STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class Marks:
    """One space's lists, marked for each held-out item that has a right answer."""

    hits: Array  # right neighbours by label, or by board for a method without labels
    credit: Array  # hits, less the charge
    board_hits: Array
    board_chance: Array  # the board hits of a random list

    @property
    def precision(self) -> dict[str, float]:
        parts = {"precision": self.hits, "board_precision": self.board_hits}
        return {name: round(float(hits.mean()) / TOP, 4) for name, hits in parts.items() if len(hits)}


class Judge:
    """Marks the lists that held-out items get, against those that the features give them."""

    def __init__(self, x: Array, metric: Metric, trials: list[tuple[Fold, Array]], charge: bool) -> None:
        self.trials, self.manhattan, self.charge = trials, metric == "manhattan", charge
        self.x = kept_features(np.asarray(x, np.float64), metric)
        self.gaps = [gaps_between(self.x[fold.held], self.x[fold.known], self.manhattan) for fold, _ in trials]
        self.lists = [nearest(gaps, TOP) for gaps in self.gaps]
        self.features = self._mark(self.lists)

    def joined(self, weights: tuple[float, ...]) -> dict[float, Marks]:
        """Marks of each fold's embedding, at each weight."""
        lists: dict[float, list[Array]] = {weight: [] for weight in weights}
        for (fold, z), gaps in zip(self.trials, self.gaps, strict=True):
            z = z.astype(np.float64) * balance(self.x, z, self.manhattan)
            added = gaps_between(z[fold.held], z[fold.known], self.manhattan)
            for weight in weights:
                if weight == np.inf:
                    both = gaps_between(z[fold.held], z[fold.known]) if self.manhattan else added
                else:
                    both = gaps + np.float32(weight if self.manhattan else weight**2) * added
                lists[weight].append(nearest(both, TOP))
        return {weight: self._mark(found) for weight, found in lists.items()}

    def space(self, rows: Array, metric: Metric) -> Marks:
        """Marks of the sample's rows in some other space."""
        rows, manhattan = np.asarray(rows, np.float64), metric == "manhattan"
        return self._mark([nearest(gaps_between(rows[f.held], rows[f.known], manhattan), TOP) for f, _ in self.trials])

    def _mark(self, lists: list[Array]) -> Marks:
        hits, credit, board_hits, board_chance = ([np.empty(0)] for _ in range(4))
        for (fold, _), before, after in zip(self.trials, self.lists, lists, strict=True):
            right = fold.same_board if fold.same_label is None else fold.same_label
            assert right is not None
            chance = np.count_nonzero(right, axis=1) / right.shape[1]
            found = np.take_along_axis(right, after, axis=1).sum(axis=1)
            pushed_out = (before[:, :, None] != after[:, None, :]).all(axis=2)
            lost = (pushed_out * (np.take_along_axis(right, before, axis=1) - chance[:, None])).sum(axis=1)
            hits.append(found[chance > 0])
            credit.append((found - self.charge * lost)[chance > 0])
            if fold.same_board is not None:
                on_board = np.take_along_axis(fold.same_board, after, axis=1).sum(axis=1)
                mates = np.count_nonzero(fold.same_board, axis=1)
                board_hits.append(on_board[mates > 0])
                board_chance.append(mates[mates > 0] * after.shape[1] / len(fold.known))
        return Marks(*map(np.concatenate, (hits, credit, board_hits, board_chance)))


def clearly_better(new: Marks, old: Marks) -> bool:
    """A gain beyond doubt and worth having, at no cost on held-out boards."""
    gains = new.credit - old.credit
    if len(gains) < MIN_QUERIES or new.hits.sum() <= old.hits.sum():
        return False
    # Where the old lists find board mates, there is something to lose, and the doubt goes against the new ones.
    at_stake = _standard_errors(old.board_hits - old.board_chance) > STANDARD_ERRORS
    if _standard_errors(new.board_hits - old.board_hits) < (1 if at_stake else -2):
        return False
    return bool(_standard_errors(gains) > STANDARD_ERRORS and gains.mean() > MIN_GAIN * old.hits.mean())


def _standard_errors(values: Array) -> float:
    """How far their mean is above zero."""
    return float(values.mean() * np.sqrt(len(values)) / (values.std() + 1e-12)) if len(values) else 0.0


def best_weight(marks: dict[float, Marks], features: Marks) -> float:
    """The best of the weights that clearly beat the features alone, or 0."""
    better = [weight for weight, each in marks.items() if clearly_better(each, features)]
    return max(better, key=lambda weight: marks[weight].credit.sum(), default=0.0)


def balance(x: Array, z: Array, manhattan: bool) -> float:
    """The factor that gives z the spread of x."""
    x_spread, z_spread = (
        np.abs(each - each.mean(axis=0)).mean(axis=0).sum() if manhattan else np.sqrt(each.var(axis=0).sum())
        for each in (x, z)
    )
    return float(x_spread / z_spread) if x_spread and z_spread else 1.0
