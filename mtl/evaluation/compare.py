"""The embedding paper's experiment on any collection: repeated splits, their means, and t-tests between methods."""

from functools import partial
from typing import Any

import numpy as np

from mtl.config import Embed
from mtl.embedding.sampling import sample_rows
from mtl.embedding.side import side_matrix
from mtl.embedding.solve import training_set
from mtl.embedding.sources import Job, Source
from mtl.errors import InputError
from mtl.evaluation.change import one_tailed_p
from mtl.evaluation.split import CLASSIFIERS, CURVE_CLASSIFIER, Outcome, Split, run_split, side_method
from mtl.model import Array, Pins, Space
from mtl.runtime.runner import Runner

CURVE = (1, 2, 3, 5, 10, 20, 40)
SHUFFLED_SPLITS = 2
_SPLIT_VALUES = 2**24  # features that one task holds
_POOL_SPLITS = 3  # splits are drawn from a sample of this many times their size


def compare(
    features: Space,
    labels: Array | None,
    pins: Pins | None,
    settings: Embed,
    runner: Runner,
    *,
    splits: int = 10,
    train: int = 5_000,
    seed: int = 0,
) -> dict[str, Any]:
    """Accuracies in percent, as JSON. Each split has `train` items to learn from and as many to test, or halves."""
    if not features.has_features:
        raise InputError("compare needs input.features, not a matrix or ranked lists")
    if labels is None or np.count_nonzero(labels >= 0) < 4:
        raise InputError(
            "compare needs a label for at least four items", "give them in the label column of input.items"
        )
    count, width = features.values.shape
    labelled = len(training_set("fda", count, labels, None).rows)
    train = min(train, labelled // 2, max(_SPLIT_VALUES // (2 * width), 25))
    dimensions = min(10 if isinstance(settings.dimensions, str) else settings.dimensions, width)
    curve = tuple(sorted({dimensions, *(min(size, width) for size in CURVE)}))
    pool = sample_rows(count, 2 * train * _POOL_SPLITS, labels, None, seed)
    sides = {}
    if pins is not None:
        kinds = [kind for kind in ("users", "boards", "clusters") if kind != "users" or pins.user is not None]
        for kind in dict.fromkeys([*kinds, settings.side]):
            sides[kind] = side_matrix(pins, count, kind, settings.resolution, seed)[pool].astype(np.float64)

    def job(number: int, shuffled: bool) -> Job:
        rng = np.random.default_rng([seed, number, shuffled])
        known = rng.permutation(labels[pool]) if shuffled else labels[pool]
        places = rng.permutation(len(pool))
        other = int(np.argmax(known[places] != known[places[0]]))
        if other >= train:  # a method needs two classes to learn from
            places[[1, other]] = places[[other, 1]]
        places = places[: 2 * train]
        taught = {kind: side[places[:train]] for kind, side in sides.items()}
        split = Split(train, known[places], taught, () if shuffled else curve, seed + number)
        return pool[places], partial(run_split, split, settings, dimensions, features.metric == "manhattan")

    jobs = [job(number, False) for number in range(splits)] + [job(number, True) for number in range(SHUFFLED_SPLITS)]
    outcomes = Source(features.values, runner, unit=features.metric == "cosine").run(jobs)
    shares = np.bincount(labels[pool]) / len(pool)
    reference = side_method(settings.side) if sides else None
    return {
        "labelled_items": labelled,
        "classes": int(np.count_nonzero(shares)),
        "splits": splits,
        "train": train,
        "test": train,
        "dimensions": dimensions,
        "commonest_class": float(100 * shares.max()),
        "chance": float(100 * np.square(shares).sum()),
        "classifiers": list(CLASSIFIERS),
        "reference": reference,
        "methods": _cells(outcomes[:splits], outcomes[splits:], reference),
        "curves": {
            "classifier": CURVE_CLASSIFIER,
            "dimensions": list(curve),
            "accuracy": {
                method: np.mean([each.curves[method] for each in outcomes[:splits]], axis=0).tolist()
                for method in outcomes[0].curves
            },
        },
    }


def _cells(real: list[Outcome], shuffled: list[Outcome], reference: str | None) -> dict[str, dict[str, Any]]:
    """By method and then classifier."""
    cells: dict[str, dict[str, Any]] = {method: {} for method in real[0].accuracy}
    for classifier in CLASSIFIERS:
        methods = [method for method in cells if classifier in real[0].accuracy[method]]
        scores = {method: np.array([each.accuracy[method][classifier] for each in real]) for method in methods}
        best = max(scores.values(), key=np.mean)
        for method, own in scores.items():
            cells[method][classifier] = {
                "accuracy": float(own.mean()),
                "spread": float(own.std(ddof=1)),
                "splits": own.tolist(),
                "p_below_best": one_tailed_p(best, own),
                "p_below_reference": one_tailed_p(scores[reference], own) if reference else None,
                "shuffled": float(np.mean([each.accuracy[method][classifier] for each in shuffled])),
            }
    return cells
