"""The eigenproblems behind T."""

import numpy as np
from scipy.linalg import eigh

from mtl.model import Array

_RANK_TOLERANCE = 1e-10


def leading(numerator: Array, denominator: Array, eta: float, count: int) -> tuple[Array, Array]:
    """Up to `count` largest solutions of N phi = lambda (D + eta I) phi, with phi'(D + eta I)phi = 1.

    Directions in which N is zero are left out, which caps their number at its rank.
    """
    size = len(numerator)
    # A unit diagonal makes the floor below, which lets a singular D be factorised, the same in any units.
    diagonal = np.maximum(denominator.diagonal() + eta, _RANK_TOLERANCE * np.abs(numerator.diagonal()))
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    both = np.outer(scale, scale)
    regular = denominator * both + np.diag(eta * scale**2 + size * 1e-14)
    values, vectors = eigh(numerator * both, regular, subset_by_index=(max(size - count, 0), size - 1))
    kept = np.flatnonzero(np.abs(values) > _RANK_TOLERANCE * np.abs(values).max())[::-1]
    return values[kept], vectors[:, kept] * scale[:, None]


def span(x: Array) -> tuple[Array, Array]:
    """Coordinates of the rows in an orthonormal basis of their span, and M such that the basis is x'M."""
    values, vectors = eigh(x @ x.T)
    kept = values > len(x) * 1e-15 * values[-1]
    if not kept.any():
        return np.zeros((len(x), 1)), np.zeros((len(x), 1))
    lengths = np.sqrt(values[kept])
    return vectors[:, kept] * lengths, vectors[:, kept] / lengths


def with_fixed_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive."""
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
