"""eta and the number of dimensions, chosen on held-out items of a sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.candidates import Candidate, Search
from mtl.embedding.eigen import span
from mtl.embedding.holdout import Fold, folds
from mtl.embedding.scatter import Weighting
from mtl.embedding.solve import SUPERVISED, Problem, Ridge, problem_of
from mtl.embedding.tiles import Training
from mtl.model import Array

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


def sample_size(width: int) -> int:
    """Wide features get a smaller sample, since they are solved in its span."""
    return 4_500 if width <= 1_024 else int(np.clip(2**24 // width, 60, 1_200))


def tune(x: Array, sample: Sample, weighting: Weighting, settings: Embed, count: int, seed: int) -> Tuned:
    """Fill in whichever of `settings.eta` and `settings.dimensions` is "auto", for `count` training items."""
    method, relative = weighting.method, settings.eta == "auto" and weighting.method != "pca"
    x = np.subtract(x, x[0], dtype=np.float64)
    x -= x.mean(axis=0)
    spread = x.std(axis=0) if relative else np.ones(x.shape[1])
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    x *= scale
    if wide := x.shape[1] > len(x):
        x = span(x)[0]
    if method == "pca":
        variances = np.cumsum(np.linalg.eigvalsh(x.T @ x)[::-1])
        return Tuned(Ridge(1.0), int(np.searchsorted(variances, PCA_VARIANCE * variances[-1])) + 1)

    labels = sample.labels if method in SUPERVISED else None
    size, sizes = _dimensions_to_try(settings, labels, x.shape[1])
    search = Search(x, _problems(x, sample, labels, weighting, seed), labels, relative, sizes[-1])
    best = Candidate(FIRST_RIDGES[0] if isinstance(settings.eta, str) else settings.eta, size)
    if relative:
        best = search.best_of(best, "ridge", FIRST_RIDGES)
        if labels is not None:
            best = search.best_of(best, "weighted", (False, True))
        # Each scaling of the columns has its own best ridge.
        scalings = (False, True) if not wide and method in ("lfda-side", "fda") else (False,)
        best = max((search.climb(replace(best, discounted=one), "ridge", RIDGES) for one in scalings), key=search.score)
    best = search.climb(best, "dimensions", sizes)
    if not relative:
        return Tuned(Ridge(best.ridge), best.dimensions)
    # More items need a smaller share: the scatters grow with their number, and eta need not.
    share = max(search.problems[0][1].count / count, 0.25) if search.problems else 1
    ridge = Ridge(best.ridge * share, scale * search.discount if best.discounted else scale, best.weighted)
    return Tuned(ridge, best.dimensions)


def _dimensions_to_try(settings: Embed, labels: Array | None, width: int) -> tuple[int, list[int]]:
    """Where to start, and the ladder."""
    if not isinstance(settings.dimensions, str):
        return settings.dimensions, [settings.dimensions]
    usual = UNSUPERVISED_DIMENSIONS if labels is None else len(np.unique(labels[labels >= 0])) - 1
    start = int(np.clip(usual, 1, min(width, DIMENSIONS[-1])))
    return start, sorted({start, *(min(each, width) for each in DIMENSIONS)})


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
