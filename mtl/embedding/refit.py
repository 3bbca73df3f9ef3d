"""Whether learning T again would be clearly better than keeping it."""

from dataclasses import replace
from functools import partial

import numpy as np

from mtl.config import Embed
from mtl.embedding.judge import WEIGHTS, Judge, best_weight, clearly_better
from mtl.embedding.learn import Evidence, draw_sample, method_to_try
from mtl.embedding.projection import Projection, project_rows
from mtl.embedding.side import board_matrix, pins_of, side_matrix
from mtl.embedding.solve import too_large, training_set, weighting_of
from mtl.embedding.sources import Source
from mtl.embedding.tuning import Sample, tune
from mtl.model import Array, Pins


def would_gain(
    source: Source,
    previous: Projection,
    count: int,
    labels: Array | None,
    pins: Pins | None,
    settings: Embed,
    seed: int,
) -> bool:
    """Fit on a sample of today's data, and compare with the previous projection on items held out from that fit.

    The previous one may have learned from those items, which only raises the bar.
    """
    method = method_to_try(settings, labels)
    trained = len(training_set(method.removesuffix("-side"), count, labels, None).rows)
    if method in ("pca", "lpp") or too_large(trained, source.width):
        return False  # nothing held out can judge the first two
    evidence = Evidence(count, labels, boards=None if pins is None else board_matrix(pins, count))
    sample = draw_sample(evidence, settings, source.width, seed)
    sampled_pins = None if pins is None else pins_of(pins, sample.rows, count)
    [verdict] = source.run([(sample.rows, partial(_compare, previous, sample, sampled_pins, method, settings, seed))])
    return verdict


def _compare(
    previous: Projection, sample: Sample, pins: Pins | None, method: str, settings: Embed, seed: int, x: Array
) -> bool:
    if pins is not None and method.endswith("-side"):
        # Clustering the sample's own boards stands in for clustering them all.
        side = side_matrix(pins, len(x), settings.side, settings.resolution, seed)
        sample = replace(sample, side=side.astype(np.float64))
    training = training_set(method, len(x), sample.labels, sample.side)
    tuned = tune(x, sample, weighting_of(method, training, settings.sigma, seed, exact=False), settings, len(x), seed)
    auto = settings.method == "auto"
    judge = Judge(x, previous.metric, tuned.trials, charge=auto)
    marks = judge.joined(WEIGHTS if auto else (np.inf,))
    new = marks.get(best_weight(marks, judge.features), judge.features) if auto else marks[np.inf]
    old = judge.features
    if previous.components is not None:
        old = judge.space(project_rows(previous, x), previous.searched_metric)
    return clearly_better(new, old)
