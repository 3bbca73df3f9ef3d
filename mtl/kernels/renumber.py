"""Dense numbers for the rows that a block refers to, at a cost that follows the block and not the collection."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.lanes import lowest_bit, set_bits
from mtl.model import Array

SORT_COST = 1024  # of one index, in bits that could be cleared and scanned instead
MAX_SLOTS = 2**22
_1, _6, _63 = np.array([1, 6, 63], np.uint64)


def renumber(indices: Array, count: int) -> tuple[Array, Array]:
    """`np.unique(indices, return_inverse=True)` for a flat int32 array of values below `count`.

    A negative index, as used for padding, stays as it is.
    """
    if count <= SORT_COST * len(indices):
        return _by_bits(indices, count)
    rows, local = np.unique(indices, return_inverse=True)
    padding = np.searchsorted(rows, 0)
    return rows[padding:], np.where(indices < 0, indices, local - padding).astype(np.int32)


def within_slots(count: int, *arrays: Array) -> tuple[list[Array], int, Array | None]:
    """For a kernel with a slot for each of `count` items: the arrays, in fewer numbers if those are many.

    Also how many numbers there are then, and the item of each.
    """
    if count <= max(MAX_SLOTS, sum(array.size for array in arrays)):
        return list(arrays), count, None
    items, local = renumber(np.concatenate([array.ravel() for array in arrays]), count)
    parts = np.split(local, np.cumsum([array.size for array in arrays[:-1]], dtype=int))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)], len(items), items


@kernel
def _by_bits(indices: Array, count: int) -> tuple[Array, Array]:
    """A row's number is how many bits are set before its own. Padding sets the bit of a row -1."""
    words = np.zeros(count // 64 + 2, np.uint64)
    for index in indices:
        place = np.uint64(max(index, -1) + 64)
        words[place >> _6] |= _1 << (place & _63)
    before, distinct = np.empty(len(words), np.int32), 0
    for number in range(1, len(words)):
        before[number] = distinct
        distinct += set_bits(words[number])
    rows, local, filled = np.empty(distinct, np.int32), np.empty(len(indices), np.int32), np.uint64(0)
    for number in range(1, len(words)):
        word = words[number]
        while word:
            rows[filled] = 64 * (number - 1) + np.int64(lowest_bit(word))
            word, filled = word & (word - _1), filled + _1
    for entry, index in enumerate(indices):
        place = np.uint64(max(index, -1) + 64)
        found = before[place >> _6] + set_bits(words[place >> _6] & ((_1 << (place & _63)) - _1))
        local[entry] = found if index >= 0 else index
    return rows, local
