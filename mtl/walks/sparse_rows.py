"""Products of sparse rows of a fixed width.

Stored weights are the upper halves of float32 values: they span many orders of magnitude and need few digits.
"""

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array

_TOUCHED = np.float32(1e-30)  # added to every term, so that a sum of 0 means an unvisited column


def pack(weights: Array) -> Array:
    return ((weights.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def unpack(packed: Array) -> Array:
    return (packed.astype(np.uint32) << 16).view(np.float32)


@inlined_kernel
def _weight(packed: int) -> np.float32:
    return np.uint32(np.uint32(packed) << np.uint32(16)).view(np.float32)


@kernel
def mix_rows(
    sources: Array,
    shares: Array,
    columns: Array,
    packed: Array,
    depth: int,
    scales: Array,
    seeds: Array,
    seed_weights: Array,
    width: int,
) -> tuple[Array, Array]:
    """For each row of `sources`, the `width` largest entries of a weighted sum of sparse rows, largest first.

    The sum runs over the first `depth` entries of each source, plus the row's seeds, and column c is multiplied by
    `scales[c]`. A short result is padded with weight 0.
    """
    capacity = min(len(scales), sources.shape[1] * depth + seeds.shape[1]) + 1
    sums, visited = np.zeros(len(scales), np.float32), np.empty(capacity, np.int64)
    values, scratch = np.empty(capacity), new_scratch(capacity)
    best, weights = np.empty((len(sources), width), np.int32), np.empty((len(sources), width), np.float32)
    for row in range(len(sources)):
        count = np.uint64(0)
        for place in range(sources.shape[1]):
            share, source = shares[row, place], np.uint32(sources[row, place])
            if share == 0:
                continue
            for entry in range(depth):
                if packed[source, entry] == 0:
                    break
                column = np.uint32(columns[source, entry])
                before = sums[column]
                visited[count] = column
                count += np.uint64(before == 0)
                sums[column] = before + (share * _weight(packed[source, entry]) + _TOUCHED)
        for place in range(seeds.shape[1]):
            column = np.uint32(seeds[row, place])
            visited[count] = column
            count += np.uint64(sums[column] == 0)
            sums[column] += seed_weights[row, place] + _TOUCHED
        found = np.int64(count)
        for place in range(found):
            values[place] = -sums[visited[place]] * scales[visited[place]]
            sums[visited[place]] = 0
        sort_smallest(values, visited, found, width, scratch)
        for place in range(width):
            best[row, place] = visited[place if place < found else 0]
            weights[row, place] = -values[place] if place < found else 0
    return best, weights


@kernel
def dot_rows(own_columns: Array, own_weights: Array, others: Array, columns: Array, packed: Array, count: int) -> Array:
    """The dot product of each sparse row with the rows that `others` names for it. Columns are below `count`."""
    dense, products = np.zeros(count, np.float32), np.empty(others.shape, np.float32)
    width = columns.shape[1]
    for row in range(len(others)):
        for entry in range(own_columns.shape[1]):
            dense[own_columns[row, entry]] += own_weights[row, entry]
        for place in range(others.shape[1]):
            other = np.uint32(others[row, place])
            even = odd = np.float32(0)  # two chains of additions run side by side
            for entry in range(0, width - 1, 2):
                even += dense[np.uint32(columns[other, entry])] * _weight(packed[other, entry])
                odd += dense[np.uint32(columns[other, entry + 1])] * _weight(packed[other, entry + 1])
            if width % 2:
                even += dense[columns[other, width - 1]] * _weight(packed[other, width - 1])
            products[row, place] = even + odd
        for entry in range(own_columns.shape[1]):
            dense[own_columns[row, entry]] = 0
    return products
