"""The affinity of features under local scaling (Sugiyama 2007), applied in strips."""

from collections.abc import Iterator

import numpy as np

from mtl.model import Array, spans

NEIGHBOR = 7
_STRIP_ROWS = 128
_ROUNDING = 1e-12


def local_product(points: Array, groups: Array, x: Array, neighbors_only: bool) -> tuple[Array, Array]:
    """A 1 and A x, for A_ij = exp(-|p_i - p_j|^2 / (s_i s_j)) within each group. `groups` is ascending.

    s_i is the distance to the 7th neighbour in the group, or the last. With `neighbors_only`, A_ij is zero unless one
    of the two is that near to the other.
    """
    reach = np.empty(len(points))
    ranks = np.minimum(np.bincount(groups) - 1, NEIGHBOR)[groups]
    for rows, _, gaps in _strips(points, groups):
        kept = min(NEIGHBOR + 1, gaps.shape[1])
        nearest = np.sort(np.partition(gaps, kept - 1, axis=1)[:, :kept], axis=1)
        reach[rows] = nearest[np.arange(len(nearest)), ranks[rows]]
    scales = np.sqrt(np.maximum(reach, _ROUNDING * (reach.max() or 1)))
    degrees, product = np.empty(len(x)), np.empty(x.shape)
    for rows, columns, gaps in _strips(points, groups):
        affinity = np.exp(gaps / np.outer(-scales[rows], scales[columns]))
        if neighbors_only:
            affinity *= gaps <= (1 + 1e-9) * np.maximum(reach[rows, None], reach[columns])
        degrees[rows], product[rows] = affinity.sum(axis=1), affinity @ x[columns]
    return degrees, product


def _strips(points: Array, groups: Array) -> Iterator[tuple[slice, slice, Array]]:
    """Squared distances from a few rows to the rows of their groups; infinite between groups."""
    lengths = np.einsum("ij,ij->i", points, points)
    for rows in spans(len(points), _STRIP_ROWS):
        low, high = groups[rows.start], groups[rows.stop - 1]
        columns = slice(*np.searchsorted(groups, [low, high + 1]))
        both = lengths[rows, None] + lengths[columns]
        gaps = both - (2 * points[rows]) @ points[columns].T
        gaps[gaps < _ROUNDING * both] = 0
        if low != high:
            gaps[groups[rows, None] != groups[columns]] = np.inf
        yield rows, columns, gaps
