"""The paper's eigenproblem with mates as the affinity: the directions on which items pinned together agree."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, eigh, qr
from scipy.sparse import csr_array

from mtl.model import Array

WIDEST, REDUCED = 512, 384  # wider features are first reduced to so many principal components
RIDGE = 0.3  # of the mean variance
POWER = 2  # of the eigenvalues, as weights: weak directions mostly hold single pairs, learned by heart
MOST_CONTENT = 0.5  # that share where many items have no mates
CONTENT_SHARE, LABEL_SHARE = 0.3, 0.25  # of the projection's variance; of the affinity


@dataclass(frozen=True)
class Coordinates:
    """Those in which the problem is solved, and its ridge is the identity. No pin moves them."""

    origin: Array
    spread: Array
    axes: Array | None

    @classmethod
    def of(cls, features: Array, seed: int) -> "Coordinates":
        # Loud columns are scaled down to the median. Quiet ones are not scaled up, which would inflate rare words.
        origin, spread = features.mean(axis=0), features.std(axis=0)
        spread = np.maximum(spread, np.median(spread[spread > 0]) if spread.any() else 1)
        if len(origin) <= WIDEST:
            return cls(origin, spread, None)
        x = cls(origin, spread, None).apply(features)
        axes = np.random.default_rng(seed).standard_normal((len(origin), REDUCED), np.float32)
        for _ in range(2):
            axes = qr(x.T @ (x @ axes), mode="economic")[0]
        return cls(origin, spread, axes)

    def apply(self, features: Array) -> Array:
        x = ((features - self.origin) / self.spread).astype(np.float32)
        return x if self.axes is None else x @ self.axes

    def in_features(self, axes: Array, centre: Array) -> tuple[Array, Array]:
        """The components and origin that project features as `(apply(features) - centre) @ axes` does."""
        if self.axes is not None:
            axes, centre = self.axes @ axes, self.axes @ centre
        return axes / self.spread[:, None], self.origin + self.spread * centre

    @property
    def metric(self) -> Array:
        """That of the features themselves."""
        squares = np.square(self.spread / self.spread.max())
        return np.diag(squares) if self.axes is None else (self.axes.T * squares) @ self.axes


def agreeing_axes(
    x: Array, graph: csr_array, labels: Array | None, own: Array, dimensions: int, unknown: float
) -> tuple[Array, Array]:
    """Axes and a centre, from rows and the affinities between them. `own` is the metric of their features.

    `unknown`, from 0 to 1, is how far the collection lies beyond what pins cover. The features then count for more.
    """
    mass = (graph.sum(axis=0) + graph.sum(axis=1)) / 2
    centre = mass @ x / mass.sum()
    x, identity = x - centre, np.eye(len(centre))
    agreement = (x.T @ (graph @ x)).astype(np.float64)
    agreement = (agreement + agreement.T) / 2
    if labels is not None:
        agreement += LABEL_SHARE * (_between_classes(x, labels, mass) - agreement)
    x *= np.sqrt(mass)[:, None]
    total = (x.T @ x).astype(np.float64) + 1e-12 * identity
    values, axes = eigh(agreement, total + RIDGE * total.trace() / len(total) * identity)

    # Pins may be coarser than "related", so the features' own distances keep a share.
    learned = (axes * np.maximum(values, 0) ** POWER) @ axes.T
    share = CONTENT_SHARE + unknown * (MOST_CONTENT - CONTENT_SHARE)
    metric = share * own / (own * total).sum()
    metric += (1 - share) * learned / max((learned * total).sum(), 1e-30)
    root = cholesky(mass.sum() * (metric + 1e-12 * metric.trace() * identity), lower=True)
    centre = (1 - unknown) * centre  # towards the mean of all items
    if dimensions >= len(root):
        return root, centre
    return root @ eigh(root.T @ total @ root, driver="evd")[1][:, ::-1][:, :dimensions], centre


def _between_classes(x: Array, labels: Array, mass: Array) -> Array:
    """The agreement that would follow if each labelled row's mates were all of its class."""
    rows = np.flatnonzero((labels >= 0) & (mass > 0))
    classes = np.unique(labels[rows], return_inverse=True)[1]
    members = csr_array((mass[rows], (classes, rows)), shape=(classes.max(initial=0) + 1, len(x)))
    sums, totals = (members @ x).astype(np.float64), np.maximum(members.sum(axis=1), 1e-30)
    return (sums.T / totals) @ sums * (mass.sum() / totals.sum())
