"""The whole of fitting: sample, validate, solve."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.judge import WEIGHTS, Judge, balance, best_weight
from mtl.embedding.project import project
from mtl.embedding.projection import Metric, Projection
from mtl.embedding.sampling import sample_rows
from mtl.embedding.scatter import Weighting
from mtl.embedding.solve import SUPERVISED, Ridge, solve, too_large, training_set, weighting_of
from mtl.embedding.sources import Source
from mtl.embedding.tuning import Sample, sample_size, tune
from mtl.errors import InputError
from mtl.model import Array

_BALANCE_ROWS = 1_000


@dataclass(frozen=True)
class Evidence:
    """What is known of every item besides its features."""

    count: int
    labels: Array | None = None  # codes, -1 for none
    side: csr_array | None = None
    boards: csr_array | None = None


@dataclass(frozen=True)
class Choice:
    origin: Array
    ridge: Ridge
    dimensions: int
    weight: float = np.inf  # 0 for no embedding, and infinity to replace the features
    facts: dict[str, Any] = field(default_factory=dict)


def method_to_try(settings: Embed, labels: Array | None) -> str:
    """What `auto` tries where there are pins; any other name stands."""
    if settings.method != "auto":
        return settings.method
    classes = 0 if labels is None else np.count_nonzero(np.bincount(labels + 1)[1:])
    return "lfda-side" if classes > 1 else "lpp-side"


def draw_sample(evidence: Evidence, settings: Embed, width: int, seed: int) -> Sample:
    """The rows to validate on. Labels count only for a method that learns from them."""
    method = method_to_try(settings, evidence.labels)
    labels = evidence.labels if method in SUPERVISED else None
    boards = evidence.boards if settings.method in ("auto", "lpp-side") else None
    side = evidence.side if method.endswith("-side") else None
    rows = sample_rows(evidence.count, sample_size(width), labels, boards, seed)
    return Sample(
        rows,
        None if labels is None else labels[rows],
        None if boards is None else boards[rows],
        None if side is None else side[rows].astype(np.float64),
    )


def learn(source: Source, metric: Metric, evidence: Evidence, settings: Embed, seed: int) -> Projection:
    """Learn the projection that the settings ask for. Only `auto` may answer that there is none."""
    method, auto = method_to_try(settings, evidence.labels), settings.method == "auto"
    training = training_set(method, evidence.count, evidence.labels, evidence.side)
    if too_large(len(training.rows), source.width):
        reason = f"{len(training.rows):,} training items of {source.width:,} values are too many for {method}"
        if auto:
            return Projection(metric, facts={"reason": reason})
        raise InputError(f"{reason}; reduce the features' dimensions first")
    # `auto` promises no particular sigma, so a sample of pairs serves it at any size.
    weighting = weighting_of(method, training, settings.sigma, seed, exact=not auto)
    if auto or settings.dimensions == "auto" or (settings.eta == "auto" and method != "pca"):
        sample = draw_sample(evidence, settings, source.width, seed)
        task = partial(_choose, sample, weighting, settings, metric, len(training.rows), seed)
        [choice] = source.run([(sample.rows, task)])
    else:
        [first] = source.run([(training.rows[:1], np.ravel)])
        eta = 1.0 if method == "pca" else float(settings.eta)
        choice = Choice(first.astype(np.float64), Ridge(eta), settings.dimensions)
    if not choice.weight:
        reason = f"{method} gave held-out items no clear gain"
        return Projection(metric, facts={"reason": reason, **choice.facts})

    solution = solve(source, training, weighting, choice.ridge, choice.dimensions, choice.origin, seed)
    if not len(solution.components):
        raise InputError(f"{method} is undefined here: the features do not vary in any way that it could keep")
    facts = {
        "dimensions": len(solution.components),
        "eta": None if method == "pca" else solution.eta,
        "sigma": float(np.sqrt(weighting.width / 2)) if weighting.width < np.inf else None,
        "training_items": len(training.rows),
        "eigenvalues": solution.eigenvalues.tolist(),
        **choice.facts,
    }
    if choice.weight == np.inf:
        return Projection(metric, method, solution.components, choice.origin, facts=facts)
    rows = sample.rows[:: -(-len(sample.rows) // _BALANCE_ROWS)]
    [factor] = source.run([(rows, partial(_balance, choice.origin, solution.components, metric))])
    facts["weight"] = choice.weight
    return Projection(metric, method, solution.components, choice.origin, choice.weight * factor, True, facts)


def _choose(
    sample: Sample, weighting: Weighting, settings: Embed, metric: Metric, count: int, seed: int, x: Array
) -> Choice:
    tuned, origin = tune(x, sample, weighting, settings, count, seed), x[0].astype(np.float64)
    if settings.method != "auto":
        return Choice(origin, tuned.ridge, tuned.dimensions)
    judge = Judge(x, metric, tuned.trials, charge=True)
    marks = judge.joined(WEIGHTS)
    weight = best_weight(marks, judge.features)
    held_out = {"features": judge.features.precision, "embedding": marks[weight or np.inf].precision}
    return Choice(origin, tuned.ridge, tuned.dimensions, weight, {"held_out": held_out})


def _balance(origin: Array, components: Array, metric: Metric, x: Array) -> float:
    return balance(np.asarray(x, np.float64), project(x, origin, components), metric == "manhattan")
