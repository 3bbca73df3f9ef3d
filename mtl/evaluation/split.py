"""One split of the embedding paper's experiment: every method, under every classifier."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.learn import Evidence, draw_sample
from mtl.embedding.solve import Ridge, solve, training_set, weighting_of
from mtl.embedding.sources import Source
from mtl.embedding.tuning import tune
from mtl.evaluation.classifiers import by_least_squares, by_neighbors
from mtl.model import Array

NEIGHBORS = (15, 20, 25)
LINEAR, CURVE_CLASSIFIER = "linear", f"{NEIGHBORS[-1]}-NN"
CLASSIFIERS = (LINEAR, *(f"{count}-NN" for count in NEIGHBORS))


@dataclass(frozen=True)
class Split:
    """The first `train` rows teach, and the others are tested."""

    train: int
    labels: Array
    sides: dict[str, csr_array]  # by kind, of the training rows only
    curve: tuple[int, ...]  # the numbers of dimensions to try
    seed: int


@dataclass(frozen=True)
class Outcome:
    """Accuracy in percent, by method."""

    accuracy: dict[str, dict[str, float]]  # and then by classifier
    curves: dict[str, list[float]]


def side_method(kind: str) -> str:
    return f"lfda-side ({kind})"


def run_split(split: Split, settings: Embed, dimensions: int, manhattan: bool, x: Array) -> Outcome:
    x = np.subtract(x, x[0], dtype=np.float64)
    train, labels, truth = split.train, split.labels[: split.train], split.labels[split.train :]

    def percent(predicted: Array) -> float:
        return float(100 * (predicted == truth).mean())

    def voted(z: Array, counts: tuple[int, ...], manhattan: bool = False) -> list[float]:
        return [percent(each) for each in by_neighbors(z[:train], labels, z[train:], counts, manhattan)]

    def classified(z: Array, manhattan: bool = False) -> dict[str, float]:
        linear = percent(by_least_squares(z[:train], labels, z[train:]))
        return dict(zip(CLASSIFIERS, [linear, *voted(z, NEIGHBORS, manhattan)], strict=True))

    outcome = Outcome({"raw": classified(x, manhattan)}, {})
    if split.sides:
        regularised = by_least_squares(x[:train], labels, x[train:], split.sides[settings.side], split.seed)
        outcome.accuracy["graph regularisation"] = {LINEAR: percent(regularised)}
    methods: list[tuple[str, str, csr_array | None]] = [(method, method, None) for method in ("pca", "lfda", "fda")]
    methods += [(side_method(kind), "lfda-side", side) for kind, side in split.sides.items()]
    for name, method, side in methods:
        own = settings.model_copy(update={"method": method, "dimensions": dimensions})
        most = max((dimensions, *split.curve))
        z = x @ _components(x[:train], Evidence(train, labels, side), own, most, split.seed).T
        z = z if z.shape[1] else np.zeros((len(z), 1))
        outcome.accuracy[name] = classified(z[:, :dimensions])
        outcome.curves[name] = [voted(z[:, :size].astype(np.float32), NEIGHBORS[-1:])[0] for size in split.curve]
    return outcome


def _components(x: Array, evidence: Evidence, settings: Embed, most: int, seed: int) -> Array:
    """Up to `most` components, with eta validated inside the training rows for `settings.dimensions` of them."""
    training = training_set(settings.method, len(x), evidence.labels, evidence.side)
    weighting = weighting_of(settings.method, training, settings.sigma, seed, exact=False)
    ridge = Ridge(1.0 if isinstance(settings.eta, str) else settings.eta or float(settings.method == "pca"))
    if settings.eta == "auto" and settings.method != "pca":
        sample = draw_sample(evidence, settings, x.shape[1], seed)
        ridge = tune(x[sample.rows], sample, weighting, settings, len(x), seed).ridge
    return solve(Source(x), training, weighting, ridge, most, x[0], seed).components
