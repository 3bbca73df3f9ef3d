"""Products of sparse rows of a fixed width.

Stored weights are the upper halves of float32 values: they span many orders of magnitude and need few digits.
Whole float32 values work too. `zeros` has a float32 0 for every column, and is left so.
"""

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array

_TOUCHED = np.float32(1e-30)  # added to every term, so that a sum of 0 means an unvisited column


def pack(weights: Array) -> Array:
    return ((weights.astype(np.float32, copy=False).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def unpack(packed: Array) -> Array:
    return (packed.astype(np.uint32) << 16).view(np.float32)


@inlined_kernel
def _weight(packed: int | np.float32) -> np.float32:
    if isinstance(packed, np.float32):
        return packed
    return np.uint32(np.uint32(packed) << np.uint32(16)).view(np.float32)


@kernel
def mix_rows(
    sources: Array, shares: Array, columns: Array, packed: Array, depth: int, width: int, zeros: Array
) -> tuple[Array, Array]:
    """For each row of `sources`, the `width` largest entries of a weighted sum of sparse rows, largest first.

    The sum runs over the first `depth` entries of each source. A short result repeats its first column at weight 0.
    """
    capacity = min(len(zeros), sources.shape[1] * depth) + 1
    visited, terms = np.zeros(capacity, np.int64), np.empty(depth, np.float32)
    values, scratch = np.empty(capacity), new_scratch(capacity)
    best, weights = np.empty((len(sources), width), np.int32), np.empty((len(sources), width), np.float32)
    for row in range(len(sources)):
        count, visited[0] = np.uint64(0), 0
        for place in range(sources.shape[1]):
            share, source = shares[row, place], np.uint32(sources[row, place])
            if share == 0:
                continue
            their_columns, their_weights, used = columns[source], packed[source], 0
            for entry in range(depth):
                terms[entry] = share * _weight(their_weights[entry]) + _TOUCHED
                used += their_weights[entry] != 0
            for entry in range(used):
                column = np.uint32(their_columns[entry])
                before = zeros[column]
                visited[count] = column
                count += np.uint64(np.float32(before).view(np.uint32) == 0)
                zeros[column] = before + terms[entry]
        found = np.int64(count)
        for place in range(found):
            column = np.uint32(visited[place])
            values[place], zeros[column] = -zeros[column], 0
        sort_smallest(values, visited, found, width, scratch)
        for place in range(width):
            best[row, place] = visited[place if place < found else 0]
            weights[row, place] = -values[place] if place < found else 0
    return best, weights


@kernel
def dot_rows(
    own_columns: Array, own_weights: Array, others: Array, columns: Array, packed: Array, width: int, zeros: Array
) -> Array:
    """The dot product of each sparse row with the first `width` entries of the rows that `others` names, or 0 at -1."""
    products = np.zeros(others.shape, np.float32)
    for row in range(len(others)):
        for entry in range(own_columns.shape[1]):
            zeros[own_columns[row, entry]] += own_weights[row, entry]
        for place in range(others.shape[1]):
            if others[row, place] < 0:
                continue
            at, weights = columns[others[row, place]], packed[others[row, place]]
            a = b = c = d = np.float32(0)  # four chains of additions run side by side
            for four in range(width // 4):
                first = np.uint32(4 * four)
                a += zeros[np.uint32(at[first])] * _weight(weights[first])
                b += zeros[np.uint32(at[first + 1])] * _weight(weights[first + 1])
                c += zeros[np.uint32(at[first + 2])] * _weight(weights[first + 2])
                d += zeros[np.uint32(at[first + 3])] * _weight(weights[first + 3])
            for last in range(width - width % 4, width):
                a += zeros[at[last]] * _weight(weights[last])
            products[row, place] = (a + b) + (c + d)
        for entry in range(own_columns.shape[1]):
            zeros[own_columns[row, entry]] = 0
    return products
