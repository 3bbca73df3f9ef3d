"""Scores candidate settings on the folds of a sample, and walks towards the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mtl.embedding.holdout import Fold, board_score, vote_score
from mtl.embedding.solve import Problem, strengths
from mtl.model import Array


@dataclass(frozen=True)
class Candidate:
    ridge: float
    dimensions: int
    discounted: bool = False  # see `Search.discount`
    weighted: bool = False  # see `Ridge.weighted`


class Search:
    """Judges by labels where there are any, else by boards. Of equal candidates, the earlier one stays."""

    def __init__(
        self, x: Array, problems: list[tuple[Fold, Problem]], labels: Array | None, relative: bool, most: int
    ) -> None:
        self.x, self.problems, self.labels = x.astype(np.float32), problems, labels
        self.relative, self.most = relative, most
        self._solved: dict[tuple[float, bool], list[tuple[Fold, Array, Array]]] = {}
        self._scores: dict[Candidate, float] = {}

    @cached_property
    def discount(self) -> Array:
        """Divides each standardised column by its range, and by how often it is repeated: its squared correlations.

        Standardising inflates a column that is rarely non-zero, and lets a large block of similar columns outweigh a
        small block of distinct ones.
        """
        repeats = np.square(self.x.T @ self.x / len(self.x)).sum(axis=0, dtype=np.float64)
        return 1 / np.maximum(repeats * np.ptp(self.x, axis=0), 1)

    def best_of(self, start: Candidate, setting: str, values: Sequence[Any]) -> Candidate:
        return max((replace(start, **{setting: value}) for value in values), key=self.score)

    def climb(self, start: Candidate, setting: str, ladder: Sequence[Any]) -> Candidate:
        """Step up the ladder while that is better, and if it is not, down."""
        place = ladder.index(getattr(start, setting))
        best = start
        for values in (ladder[place + 1 :], ladder[:place][::-1]):
            for value in values:
                if self.score(step := replace(best, **{setting: value})) <= self.score(best):
                    break
                best = step
            if best != start:
                break
        return best

    def trials(self, candidate: Candidate) -> list[tuple[Fold, Array]]:
        """Each fold, and the whole sample projected by what that fold learned."""
        key, size = (candidate.ridge, candidate.discounted), candidate.dimensions
        if key not in self._solved:
            factors = self.discount if candidate.discounted else np.ones(self.x.shape[1])
            self._solved[key] = []
            for fold, problem in self.problems:
                solution = problem.scaled(factors).solve(candidate.ridge, self.relative, self.most)
                z = self.x @ (solution.components * factors).T.astype(np.float32)
                self._solved[key].append((fold, z, strengths(solution.eigenvalues).astype(np.float32)))
        return [(fold, (z * weights if candidate.weighted else z)[:, :size]) for fold, z, weights in self._solved[key]]

    def score(self, candidate: Candidate) -> float:
        if candidate not in self._scores:
            scores = (
                board_score(z, fold) if self.labels is None else vote_score(z, fold, self.labels)
                for fold, z in self.trials(candidate)
            )
            self._scores[candidate] = round(sum(scores), 2)
        return self._scores[candidate]
