"""Fitting by a named method: sample, validate, solve."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.projection import Projection
from mtl.embedding.sampling import sample_rows
from mtl.embedding.scatter import Weighting
from mtl.embedding.solve import SUPERVISED, Ridge, solve, too_large, training_set, weighting_of
from mtl.embedding.sources import Source
from mtl.embedding.tuning import Sample, sample_size, tune
from mtl.errors import InputError
from mtl.model import Array, Measure


@dataclass(frozen=True)
class Evidence:
    """What is known of every item besides its features."""

    count: int
    labels: Array | None = None  # codes, -1 for none
    side: csr_array | None = None
    boards: csr_array | None = None


def draw_sample(evidence: Evidence, settings: Embed, width: int, seed: int) -> Sample:
    """The rows to validate on. Labels count only for a method that learns from them."""
    method = settings.method
    labels = evidence.labels if method in SUPERVISED else None
    boards = evidence.boards if method == "lpp-side" else None
    side = evidence.side if method.endswith("-side") else None
    rows = sample_rows(evidence.count, sample_size(width), labels, boards, seed)
    return Sample(
        rows,
        None if labels is None else labels[rows],
        None if boards is None else boards[rows],
        None if side is None else side[rows].astype(np.float64),
    )


def learn(source: Source, metric: Measure, evidence: Evidence, settings: Embed, seed: int) -> Projection:
    method = settings.method
    training = training_set(method, evidence.count, evidence.labels, evidence.side)
    if too_large(len(training.rows), source.width):
        raise InputError(
            f"{len(training.rows):,} training items of {source.width:,} values are too many for {method}; "
            "reduce the features' dimensions first"
        )
    weighting = weighting_of(method, training, settings.sigma, seed, exact=True)
    if settings.dimensions == "auto" or (settings.eta == "auto" and method != "pca"):
        sample = draw_sample(evidence, settings, source.width, seed)
        task = partial(_choose, sample, weighting, settings, len(training.rows), seed)
        [(origin, ridge, dimensions)] = source.run([(sample.rows, task)])
    else:
        [first] = source.run([(training.rows[:1], np.ravel)])
        ridge = Ridge(1.0 if method == "pca" else float(settings.eta))
        origin, dimensions = first.astype(np.float64), settings.dimensions

    solution = solve(source, training, weighting, ridge, dimensions, origin, seed)
    if not len(solution.components):
        raise InputError(f"{method} is undefined here: the features do not vary in any way that it could keep")
    facts = {
        "dimensions": len(solution.components),
        "eta": None if method == "pca" else solution.eta,
        "sigma": float(np.sqrt(weighting.width / 2)) if weighting.width < np.inf else None,
        "training_items": len(training.rows),
        "eigenvalues": solution.eigenvalues.tolist(),
    }
    return Projection(metric, method, solution.components, origin, facts=facts)


def _choose(
    sample: Sample, weighting: Weighting, settings: Embed, count: int, seed: int, x: Array
) -> tuple[Array, Ridge, int]:
    tuned = tune(x, sample, weighting, settings, count, seed)
    return x[0].astype(np.float64), tuned.ridge, tuned.dimensions
