"""eta and the number of dimensions, chosen on held-out items of a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.holdout import Fold, board_score, folds, vote_score
from mtl.embedding.solve import SUPERVISED, Problem, Ridge, problem_of
from mtl.embedding.tiles import Training
from mtl.kernels.eigen import span
from mtl.kernels.scatter import Weighting
from mtl.tables import Array

Value = TypeVar("Value")

RIDGES = tuple(2.0**power for power in range(-14, 9))
FIRST_RIDGES = (0.5, 2.0**-7, 8.0)  # far apart, since the score can be flat around any one
DIMENSIONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
UNSUPERVISED_DIMENSIONS = 16
PCA_VARIANCE = 0.95


@dataclass(frozen=True)
class Sample:
    """What is known of some rows. Their features arrive separately, on the worker."""

    rows: Array
    labels: Array | None
    boards: csr_array | None
    side: csr_array | None


@dataclass(frozen=True)
class Tuned:
    ridge: Ridge
    dimensions: int
    trials: list[tuple[Fold, Array]]  # each fold, and the whole sample projected by what that fold learned


def sample_size(width: int) -> int:
    """Wide features get a smaller sample, since they are solved in its span."""
    return 4_500 if width <= 1_024 else int(np.clip(2**24 // width, 60, 1_200))


def tune(x: Array, sample: Sample, weighting: Weighting, settings: Embed, count: int, seed: int) -> Tuned:
    """Fill in whichever of `settings.eta` and `settings.dimensions` is "auto", for `count` training items."""
    method, relative = weighting.method, settings.eta == "auto" and weighting.method != "pca"
    x = np.subtract(x, x[0], dtype=np.float64)
    x -= x.mean(axis=0)
    scale = None
    if relative:
        spread = x.std(axis=0)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        x *= scale
    if wide := x.shape[1] > len(x):
        x = span(x)[0]
    if method == "pca":
        variances = np.cumsum(np.linalg.eigvalsh(x.T @ x)[::-1])
        return Tuned(Ridge(1.0), int(np.searchsorted(variances, PCA_VARIANCE * variances[-1])) + 1, [])

    labels = sample.labels if method in SUPERVISED else None
    usual = UNSUPERVISED_DIMENSIONS if labels is None else len(np.unique(labels[labels >= 0])) - 1
    ridge = FIRST_RIDGES[0] if isinstance(settings.eta, str) else settings.eta
    size = int(np.clip(usual, 1, min(x.shape[1], DIMENSIONS[-1])))
    sizes = sorted({size, *(min(each, x.shape[1]) for each in DIMENSIONS)})
    if not isinstance(settings.dimensions, str):
        size, sizes = settings.dimensions, [settings.dimensions]
    problems = _problems(x, sample, labels, weighting, seed)

    short = x.astype(np.float32)
    discounts = [np.ones(x.shape[1])]
    if relative and not wide and method in ("lfda-side", "fda"):
        discounts.append(_repetition(short) ** -0.5)

    @cache
    def trials(discount: int, ridge: float) -> list[tuple[Fold, Array]]:
        factors = discounts[discount]
        solutions = [(fold, problem.scaled(factors).solve(ridge, relative, sizes[-1])) for fold, problem in problems]
        return [(fold, short @ (each.components * factors).T.astype(np.float32)) for fold, each in solutions]

    @cache
    def score(discount: int, ridge: float, size: int) -> float:
        cut = [(z[:, :size], fold) for fold, z in trials(discount, ridge)]
        return round(sum(board_score(*each) if labels is None else vote_score(*each, labels) for each in cut), 2)

    discount = 0
    if relative:
        ridge = max(FIRST_RIDGES, key=lambda each: score(0, each, size))
        discount = max(range(len(discounts)), key=lambda each: score(each, ridge, size))
        ridge = _climb(RIDGES, ridge, lambda each: score(discount, each, size))
    size = _climb(sizes, size, lambda each: score(discount, ridge, each))
    best = [(fold, z[:, :size]) for fold, z in trials(discount, ridge)]
    if scale is not None and discount:
        scale *= discounts[discount]
    if relative and problems:
        # More items need less of it: the scatters grow with their number, and eta need not.
        ridge *= max(problems[0][1].count / count, 0.25)
    return Tuned(Ridge(ridge, scale), size, best)


def _repetition(x: Array) -> Array:
    """How many times over each standardised column is present: the sum of its squared correlations.

    Scaling by it keeps a large block of similar columns from outweighing a small block of distinct ones.
    """
    return np.maximum(np.square(x.T @ x / len(x)).sum(axis=0, dtype=np.float64), 1)


def _problems(
    x: Array, sample: Sample, labels: Array | None, weighting: Weighting, seed: int
) -> list[tuple[Fold, Problem]]:
    """The folds that can be learned from and judged, with their scatters."""
    if labels is None and sample.boards is None:
        return []
    everything = Training(np.arange(len(x)), np.zeros(len(x), np.int32) if labels is None else labels, sample.side)
    problems = []
    for fold in folds(len(x), labels, sample.boards, seed):
        training = everything.subset(fold.known[everything.classes[fold.known] >= 0])
        if labels is None or len(np.unique(training.classes)) > 1:
            problems.append((fold, problem_of(x, training, weighting, seed)))
    return problems


def _climb(ladder: Sequence[Value], start: Value, score: Callable[[Value], float]) -> Value:
    """Step up the ladder while that is better, and if it is not, down."""
    place = first = ladder.index(start)
    for step in (1, -1):
        while 0 <= place + step < len(ladder) and score(ladder[place + step]) > score(ladder[place]):
            place += step
        if place != first:
            break
    return ladder[place]
