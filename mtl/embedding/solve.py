"""From a training set to T, for given settings."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.eigen import leading, span, with_fixed_signs
from mtl.embedding.scatter import Weighting
from mtl.embedding.side_affinity import median_width
from mtl.embedding.sources import Source
from mtl.embedding.tiles import Training, scatters
from mtl.errors import InputError
from mtl.model import Array

SUPERVISED = ("lfda-side", "lfda", "fda")
MAX_SCATTER_SIZE = 8_192  # the smaller of training items and feature columns
MAX_SPAN_VALUES = 2**28  # with more columns than items, one task holds all the training rows


@dataclass(frozen=True)
class Ridge:
    """eta as given, or, with `scale`, a multiple of the denominator's mean eigenvalue in those units."""

    value: float
    scale: Array | None = None  # 1 / each column's spread, and 0 for a constant column
    weighted: bool = False  # also shrink each component by its strength, so that weak ones add little noise


@dataclass(frozen=True)
class Solution:
    components: Array  # T', m x d
    eigenvalues: Array
    eta: float  # in the units of the ridge's scale


@dataclass(frozen=True)
class Problem:
    """Two scatters, which can be solved for any ridge."""

    numerator: Array
    denominator: Array
    count: int  # of training items

    def scaled(self, factors: Array) -> "Problem":
        """As if each column had been multiplied by its factor."""
        both = np.outer(factors, factors)
        return Problem(self.numerator * both, self.denominator * both, self.count)

    def solve(self, ridge: float, relative: bool, dimensions: int) -> Solution:
        eta = ridge
        if relative:
            diagonal = self.denominator.diagonal()
            # Without any spread inside classes, the spread between them sets the scale.
            spread = max(diagonal.sum(), 1e-6 * self.numerator.trace()) or 1.0
            eta *= spread / np.clip(np.count_nonzero(diagonal), 1, max(self.count - 1, 1))
        values, vectors = leading(self.numerator, self.denominator, eta, dimensions)
        return Solution(vectors.T, values, float(eta))


def training_set(method: str, count: int, labels: Array | None, side: csr_array | None) -> Training:
    """The items that a method learns from: the labelled ones, or all. Labels are codes, -1 for none."""
    rows, classes = np.arange(count), np.zeros(count, np.int32)
    if method in SUPERVISED:
        if labels is None or labels.max() < 0:
            raise InputError(f"{method} needs labels, and no item has one")
        rows = np.flatnonzero(labels >= 0)
        classes = labels[rows]
        if classes.min() == classes.max():
            raise InputError(f"{method} needs at least two classes, and the labels have only one class")
    if not method.endswith("-side"):
        return Training(rows, classes, None)
    if side is None:
        raise InputError(f"{method} needs pins (input.pins)")
    return Training(rows, classes, side[rows].astype(np.float64))


def weighting_of(method: str, training: Training, sigma: float | str, seed: int, exact: bool) -> Weighting:
    if training.side is None:
        return Weighting(method)
    return Weighting(method, median_width(training.side, seed, exact) if isinstance(sigma, str) else 2 * sigma**2)


def too_large(count: int, width: int) -> bool:
    return min(count, width) > MAX_SCATTER_SIZE or (width > count and count * width > MAX_SPAN_VALUES)


def problem_of(x: Array, training: Training, weighting: Weighting, seed: int) -> Problem:
    """The scatters of rows that are at hand."""
    return Problem(*scatters(Source(x), training, weighting, x[training.rows[0]], seed), len(training.rows))


def solve(
    source: Source, training: Training, weighting: Weighting, ridge: Ridge, dimensions: int, origin: Array, seed: int
) -> Solution:
    """T' for a whole training set; it has no rows where the numerator is zero."""
    count, relative = len(training.rows), ridge.scale is not None
    scale = np.ones(source.width) if ridge.scale is None else ridge.scale
    if source.width > count:
        task = partial(_solve_in_span, training, weighting, ridge, dimensions, origin, scale, seed)
        [solution] = source.run([(training.rows, task)])
    else:
        both = scatters(source, training, replace(weighting, scale=ridge.scale), origin, seed)
        problem = Problem(*both, count).scaled(scale)
        # As a job too, so that it runs on one thread of a worker.
        [solution] = source.run([(training.rows[:1], partial(_solve, problem, ridge.value, relative, dimensions))])
    vectors = (solution.components * scale).T * (strengths(solution.eigenvalues) if ridge.weighted else 1)
    return replace(solution, components=with_fixed_signs(vectors).T)


def strengths(eigenvalues: Array) -> Array:
    """The root of each eigenvalue's share of the first (Sugiyama's weighting)."""
    return np.sqrt(np.abs(eigenvalues / eigenvalues[:1]))


def _solve(problem: Problem, ridge: float, relative: bool, dimensions: int, _: Array) -> Solution:
    return problem.solve(ridge, relative, dimensions)


def _solve_in_span(
    training: Training,
    weighting: Weighting,
    ridge: Ridge,
    dimensions: int,
    origin: Array,
    scale: Array,
    seed: int,
    x: Array,
) -> Solution:
    """With more columns than items, every eigenvector that matters lies in the span of the rows."""
    x = np.subtract(x, origin, dtype=np.float64)
    x -= x.mean(axis=0)
    x *= scale
    coordinates, basis = span(x)
    problem = problem_of(coordinates, replace(training, rows=np.arange(len(x))), weighting, seed)
    solution = problem.solve(ridge.value, ridge.scale is not None, dimensions)
    return replace(solution, components=(solution.components @ basis.T) @ x)
