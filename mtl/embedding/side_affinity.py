"""The Gaussian affinity of side vectors, applied to features without being formed.

With g_i = exp(-|v_i|^2 / width), A_ij = g_i g_j exp(2 v_i . v_j / width). That is g_i g_j unless i and j share an
entry, and for 0/1 vectors it is linear in v_i . v_j unless they share two. Only the remaining pairs cost a row of work.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from mtl.kernels.jit import kernel
from mtl.model import Array, spans

EXACT_MEDIAN_ITEMS = 5_000
SAMPLED_PAIRS = 100_000
_STRIP_PAIRS = 2**18
_ROUNDING = 1e-13


def median_width(side: csr_array, seed: int, exact: bool) -> float:
    """2 sigma^2 by the median rule, or infinity (A = 1) where all vectors are equal.

    A seeded sample of pairs stands in above 5,000 items, and wherever it is cheaper unless `exact` is set.
    """
    count = side.shape[0]
    if count**2 <= SAMPLED_PAIRS or (exact and count <= EXACT_MEDIAN_ITEMS):
        gaps, zeros = _all_gaps(side), count
    else:
        # Fewer pairs where vectors are long, so that one item on every board cannot fill the memory.
        pairs = np.random.default_rng(seed).integers(count, size=(2, SAMPLED_PAIRS))
        lengths = np.cumsum(np.diff(side.indptr)[pairs].sum(axis=0))
        first, second = pairs[:, : max(np.searchsorted(lengths, 100 * SAMPLED_PAIRS), 100)]
        gaps, zeros = _squared_lengths(side[first] - side[second]), 0
    if not gaps.any():
        return np.inf
    # Each gap stands for two ordered pairs, after the zeros of the diagonal.
    total = zeros + 2 * len(gaps)
    places = (np.array([(total - 1) // 2, total // 2]) - zeros) // 2
    gaps.partition(np.maximum(places, 0))
    median = np.sqrt(np.where(places < 0, 0, gaps[np.maximum(places, 0)])).mean()
    return float(median or np.median(np.sqrt(gaps[gaps > 0]))) ** 2


def _all_gaps(side: csr_array) -> Array:
    """Squared distances of the pairs i < j."""
    count, lengths, transposed = side.shape[0], _squared_lengths(side), side.T.tocsr()
    gaps, filled = np.empty(count * (count - 1) // 2), 0
    for rows in spans(count, 256):
        both = lengths[rows, None] + lengths[rows.start :]
        strip = both - 2 * (side[rows] @ transposed).toarray()[:, rows.start :]
        strip[strip < _ROUNDING * both] = 0
        upper = strip[np.arange(len(strip))[:, None] < np.arange(strip.shape[1])]
        gaps[filled : filled + len(upper)] = upper
        filled += len(upper)
    return gaps


def side_product(side: csr_array, groups: Array, width: float, x: Array) -> tuple[Array, Array]:
    """A 1 and A x, where A is the affinity within each group and zero between groups. `groups` is ascending."""
    first, inverse = _distinct(side, groups)
    members = csc_array((np.ones(len(x)), inverse, np.arange(len(x) + 1)), (len(first), len(x)))
    sums = (members @ np.ones((len(x), 1)), members @ x)
    products = [np.zeros(each.shape) for each in sums]

    vectors, groups = _separate(side[first], groups[first]), groups[first]
    lengths = _squared_lengths(vectors)
    heights = np.exp(-lengths / width)
    slope = np.expm1(2 / width) if (vectors.data == 1).all() and 2 / width < 100 else 0.0
    factors = csc_array((heights, (np.arange(len(groups)), groups)))
    if slope:
        factors = hstack([factors, csc_array(vectors * (np.sqrt(slope) * heights)[:, None])], format="csc")
    for each, product in zip(sums, products, strict=True):
        _add_outer(factors.indptr.astype(np.int64), factors.indices.astype(np.int64), factors.data, each, product)

    for rows, dots in _shared(vectors):
        if slope:
            dots.data[dots.data == 1] = 0
            dots.eliminate_zeros()
        i, j, counts = np.arange(rows.start, rows.stop), dots.indices, np.diff(dots.indptr)
        gaps = np.repeat(lengths[i], counts) + lengths[j] - 2 * dots.data
        gaps[np.repeat(i, counts) == j] = 0
        rest = np.exp(np.abs(gaps) / -width) - np.repeat(heights[i], counts) * heights[j] * (1 + slope * dots.data)
        low, high = j.min(initial=rows.start), j.max(initial=rows.start) + 1
        if 8 * len(rest) > len(i) * (high - low):
            dense = csr_array((rest, j - low, dots.indptr), (len(i), high - low)).toarray()
            for each, product in zip(sums, products, strict=True):
                product[rows] += dense @ each[low:high]
        else:
            for each, product in zip(sums, products, strict=True):
                _add_product(dots.indptr.astype(np.int64), j.astype(np.int64), rest, each, product[rows])
    return products[0][inverse, 0], products[1][inverse]


def _squared_lengths(side: csr_array) -> Array:
    return np.bincount(np.repeat(np.arange(side.shape[0]), np.diff(side.indptr)), side.data**2, side.shape[0])


def _distinct(side: csr_array, groups: Array) -> tuple[Array, Array]:
    """One row for each distinct vector of each group, told apart by a random projection, and each row's number."""
    used, columns = np.unique(side.indices, return_inverse=True)
    compact = csr_array((side.data, columns, side.indptr), (side.shape[0], len(used)))
    keys = groups + 1j * (compact @ np.random.default_rng(0).standard_normal(len(used)))
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _separate(side: csr_array, groups: Array) -> csr_array:
    """Give each group columns of its own, so that products never cross groups."""
    keys = np.repeat(groups.astype(np.int64), np.diff(side.indptr)) * side.shape[1] + side.indices
    used, columns = np.unique(keys, return_inverse=True)
    return csr_array((side.data, columns, side.indptr), (side.shape[0], len(used)))


def _shared(vectors: csr_array) -> Iterator[tuple[slice, csr_array]]:
    """The non-zero dot products, in strips of rows that hold a bounded number of them."""
    count, transposed = vectors.shape[0], vectors.T.tocsr()
    reach = np.concatenate([[0], np.cumsum(np.diff(transposed.indptr)[vectors.indices])])
    strips = np.cumsum(np.clip(np.diff(reach[vectors.indptr]), 1, count)) // _STRIP_PAIRS
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(strips)) + 1), count]):
        yield slice(start, stop), vectors[start:stop] @ transposed


@kernel
def _add_outer(indptr: Array, indices: Array, data: Array, x: Array, out: Array) -> None:
    """out += F F' x, for F in CSC form."""
    total = np.empty(x.shape[1])
    for column in range(len(indptr) - 1):
        total[:] = 0
        for entry in range(indptr[column], indptr[column + 1]):
            weight, row = data[entry], x[indices[entry]]
            for k in range(len(total)):
                total[k] += weight * row[k]
        for entry in range(indptr[column], indptr[column + 1]):
            weight, row = data[entry], out[indices[entry]]
            for k in range(len(total)):
                row[k] += weight * total[k]


@kernel
def _add_product(indptr: Array, indices: Array, data: Array, x: Array, out: Array) -> None:
    """out += R x, for R in CSR form. SciPy's product is not vectorised."""
    for i in range(len(out)):
        total = out[i]
        for entry in range(indptr[i], indptr[i + 1]):
            weight, row = data[entry], x[indices[entry]]
            for k in range(len(total)):
                total[k] += weight * row[k]
