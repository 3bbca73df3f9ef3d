"""The embeddings' definitions, pair by pair, with dense matrices."""

import numpy as np
from scipy.linalg import eigvalsh


def distances(rows):
    return np.linalg.norm(rows[:, None] - rows[None], axis=2)


def side_affinity(side, sigma=None):
    gaps = distances(side)
    if sigma is None:
        if gaps.max() == 0:
            return np.ones_like(gaps)
        median = np.median(gaps)
        sigma = (median if median > 0 else np.median(gaps[gaps > 0])) / np.sqrt(2)
    return np.exp(-(gaps**2) / (2 * sigma**2))


def local_affinity(x, labels, neighbors_only=False):
    gaps = distances(x)
    reach = np.array([np.sort(row[labels == label])[:8][-1] for row, label in zip(gaps, labels, strict=True)])
    affinity = np.exp(-(gaps**2) / np.maximum(np.outer(reach, reach), 1e-300))
    return affinity * (gaps <= np.maximum.outer(reach, reach)) if neighbors_only else affinity


def fisher_scatters(x, labels, affinity):
    n, d = x.shape
    between, within = np.zeros((d, d)), np.zeros((d, d))
    for i in range(n):
        same, differences = labels == labels[i], x[i] - x
        size = same.sum()
        between += differences.T * np.where(same, affinity[i] * (1 / n - 1 / size), 1 / n) @ differences / 2
        within += differences.T * np.where(same, affinity[i] / size, 0) @ differences / 2
    return between, within


def locality_scatters(x, affinity):
    affinity = affinity * (1 - np.eye(len(x)))
    degrees = affinity.sum(axis=1)
    x = x - degrees @ x / degrees.sum()
    return x.T @ affinity @ x, x.T @ np.diag(degrees) @ x


def method_scatters(method, x, labels, side, sigma=None):
    if method == "pca":
        return np.atleast_2d(np.cov(x.T)) * (len(x) - 1), np.zeros((x.shape[1],) * 2)
    if method == "lpp":
        return locality_scatters(x, local_affinity(x, np.zeros(len(x)), neighbors_only=True))
    if method == "lpp-side":
        return locality_scatters(x, side_affinity(side, sigma))
    x, side, labels = x[labels >= 0], side[labels >= 0], labels[labels >= 0]
    if method == "lfda":
        return fisher_scatters(x, labels, local_affinity(x, labels))
    return fisher_scatters(x, labels, side_affinity(side, sigma) if method == "lfda-side" else np.ones((len(x),) * 2))


def eigenvalues(numerator, denominator, eta):
    return eigvalsh(numerator, denominator + eta * np.eye(len(numerator)))[::-1]
