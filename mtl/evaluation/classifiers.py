"""The embedding paper's classifiers. Each returns the predicted class of every test row."""

import numpy as np
from scipy.linalg import pinvh
from scipy.sparse import csr_array

from mtl.embedding.eigen import span
from mtl.embedding.holdout import gaps_between
from mtl.embedding.side_affinity import median_width, side_product
from mtl.kernels.places import ascending
from mtl.model import Array, spans

GAMMA = 0.002  # the paper's weight of the graph


def by_neighbors(train: Array, labels: Array, test: Array, counts: tuple[int, ...], manhattan: bool) -> list[Array]:
    """The commonest class among each number of neighbours. A tie goes to the class of the nearer one."""
    gaps = (gaps_between(test[rows], train, manhattan).astype(np.float64) for rows in spans(len(test), 1000))
    votes = labels[np.concatenate([ascending(block, min(max(counts), len(train))) for block in gaps])]
    agree = votes[:, :, None] == votes[:, None, :]
    return [votes[np.arange(len(votes)), agree[:, :count, :count].sum(axis=2).argmax(axis=1)] for count in counts]


def by_least_squares(train: Array, labels: Array, test: Array, side: csr_array | None = None, seed: int = 0) -> Array:
    """Regression on one-hot labels; with `side`, plus gamma * sum A_ij |f(x_i) - f(x_j)|^2 (Mahajan and Slaney)."""
    centre, spread = train.mean(axis=0), np.where(np.ptp(train, axis=0) > 0, train.std(axis=0), np.inf)
    train, test = (train - centre) / spread, (test - centre) / spread
    if train.shape[1] > len(train):
        coordinates, basis = span(train)
        train, test = coordinates, test @ train.T @ basis
    gram = train.T @ train
    if side is not None:
        degrees, product = side_product(side, np.zeros(len(train), int), median_width(side, seed, exact=False), train)
        gram += 2 * GAMMA * train.T @ (degrees[:, None] * train - product)
    classes, codes = np.unique(labels, return_inverse=True)
    targets = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    weights = pinvh(gram, rtol=1e-10) @ (targets @ train).T
    return classes[(test @ weights + targets.mean(axis=1)).argmax(axis=1)]
