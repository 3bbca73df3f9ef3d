"""Ragged rows: ranges of a flat array."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array


def ranges(starts: Array, lengths: Array) -> Array:
    """`lengths[i]` consecutive numbers from each `starts[i]`, in one array."""
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


def starts_of(lengths: Array) -> Array:
    """Where each of some consecutive ranges starts, then their end."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@kernel
def copy_ranges(values: Array, starts: Array, lengths: Array, out: Array) -> None:
    """`out[:] = values[ranges(starts, lengths)]`."""
    filled = np.uint64(0)
    for number in range(len(starts)):
        start, length = np.uint64(starts[number]), np.uint64(lengths[number])
        for place in range(length):
            out[filled + place] = values[start + place]
        filled += length


@kernel
def by_number(numbers: Array, count: int) -> tuple[Array, Array]:
    """A stable `argsort` of numbers below `count`, and where each number starts in it."""
    starts, order = np.zeros(count + 2, np.int64), np.empty(len(numbers), np.int32)
    for number in numbers:
        starts[number + 2] += 1
    starts = starts.cumsum()
    for place, number in enumerate(numbers):
        order[starts[number + 1]] = place
        starts[number + 1] += 1
    return order, starts[:-1]
