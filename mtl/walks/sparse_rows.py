"""Products of sparse rows of a fixed width.

Stored weights are the upper halves of float32 values: they span many orders of magnitude and need few digits.
Whole float32 values work too. `zeros` has a float32 0 for every column, and is left so.
"""

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.lanes import prefetch_row
from mtl.kernels.places import among
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array

_TOUCHED = np.float32(1e-30)  # added to every term, so that a sum of 0 means an unvisited column
_1, _2, _3 = np.arange(1, 4, dtype=np.uint64)  # a signed index is checked for wrapping around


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
    sources: Array, shares: Array, columns: Array, packed: Array, width: int, zeros: Array
) -> tuple[Array, Array]:
    """For each row of `sources`, the `width` largest entries of a weighted sum of sparse rows, largest first.

    A short result repeats its first column at weight 0.
    """
    depth = columns.shape[1]
    capacity = min(len(zeros), sources.shape[1] * depth) + 1
    visited, terms = np.zeros(capacity, np.int64), np.empty(depth, np.float32)
    sums, values, scratch = np.empty(capacity, np.float32), np.empty(capacity), new_scratch(capacity)
    best, weights = np.empty((len(sources), width), np.int32), np.empty((len(sources), width), np.float32)
    for row in range(len(sources)):
        count, visited[0] = np.uint64(0), 0
        for place in range(sources.shape[1]):
            share, source = shares[row, place], np.uint32(sources[row, place])
            if share == 0:
                continue
            later = sources[row, min(place + 2, sources.shape[1] - 1)]
            prefetch_row(columns, later)
            prefetch_row(packed, later)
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
        met = np.int64(count)
        for place in range(met):
            column = np.uint32(visited[place])
            sums[place], zeros[column] = zeros[column], 0
        bits, found = sums.view(np.int32), 0
        least = _floor_of_largest(bits, met, width)
        for place in range(met):
            values[np.uint64(found)], visited[np.uint64(found)] = -sums[place], visited[place]
            found += bits[place] >= least
        sort_smallest(values, visited, found, width, scratch)
        for place in range(width):
            best[row, place] = visited[place if place < found else 0]
            weights[row, place] = -values[place] if place < found else 0
    return best, weights


@inlined_kernel
def _floor_of_largest(bits: Array, count: int, keep: int) -> np.int32:
    """A bound that a few more than `keep` reach. The bits of positive floats bisect on a logarithmic scale."""
    low, high, reached = np.int32(2**31 - 1), np.int32(0), count
    for place in range(count):
        low, high = min(low, bits[place]), max(high, bits[place])
    while reached > keep + keep // 16 + 2 and high - low > 1:
        middle, above = np.int32(low + (high - low) // 2), np.int32(0)
        for place in range(count):
            above = np.int32(above + np.int32(bits[place] >= middle))
        low, high, reached = (middle, high, int(np.int64(above))) if above >= keep else (low, middle, reached)
    return low


@kernel
def add_dots(
    own: tuple[Array, Array],
    others: Array,
    theirs: tuple[Array, Array],
    low: int,
    share: np.float32,
    totals: Array,
    zeros: Array,
) -> None:
    """Add a share of each own row's dot products with those that `others` names. `theirs` are those from `low` on."""
    (own_columns, own_weights), (columns, packed) = own, theirs
    width, chosen = columns.shape[1], np.empty(others.shape[1] + 1, np.int32)
    for row in range(len(others)):
        count = among(others[row], low, len(columns), chosen)
        if not count:
            continue
        for entry in range(own_columns.shape[1]):
            zeros[np.uint32(own_columns[row, entry])] += _weight(own_weights[row, entry])
        for turn in range(count):
            later = others[row, chosen[min(turn + 6, count - 1)]] - low
            prefetch_row(columns, later)
            prefetch_row(packed, later)
            other = np.uint32(others[row, chosen[turn]] - low)
            a = b = c = d = np.float32(0)  # four chains of additions run side by side
            for four in range(width // 4):
                first = np.uint64(4 * four)
                a += zeros[np.uint32(columns[other, first])] * _weight(packed[other, first])
                b += zeros[np.uint32(columns[other, first + _1])] * _weight(packed[other, first + _1])
                c += zeros[np.uint32(columns[other, first + _2])] * _weight(packed[other, first + _2])
                d += zeros[np.uint32(columns[other, first + _3])] * _weight(packed[other, first + _3])
            for last in range(width - width % 4, width):
                a += zeros[columns[other, last]] * _weight(packed[other, last])
            totals[row, chosen[turn]] += share * ((a + b) + (c + d))
        for entry in range(own_columns.shape[1]):
            zeros[np.uint32(own_columns[row, entry])] = 0


@kernel
def join_rows(first: Array, columns: Array, weights: Array, slots: Array) -> tuple[Array, Array]:
    """Each row of `first` with its weights in a sparse row, then that row's other columns, then -1. `slots` are 0."""
    size = first.shape[1]
    items = np.full((len(first), size + columns.shape[1]), -1, np.int32)
    sums = np.zeros(items.shape, np.float32)
    for row in range(len(first)):
        for place in range(size - 1, -1, -1):
            items[row, place], slots[np.uint32(first[row, place])] = first[row, place], place + 1
        end = np.uint32(size)
        for entry in range(columns.shape[1]):
            if weights[row, entry] > 0:
                known = slots[np.uint32(columns[row, entry])]
                at = end if known == 0 else np.uint32(known - 1)
                items[row, at], sums[row, at] = columns[row, entry], weights[row, entry]
                end = np.uint32(end + (known == 0))
        for place in range(size):
            slots[np.uint32(first[row, place])] = 0
    return items, sums
