"""Dense numbers for the rows that a block refers to, at a cost that follows the block and not the collection."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array

SORT_COST = 64  # of one index, in slots that could be cleared and scanned instead
MAX_SLOTS = 2**22


def renumber(indices: Array, count: int) -> tuple[Array, Array]:
    """`np.unique(indices, return_inverse=True)` for a flat int32 array of values below `count`.

    A negative index, as used for padding, stays as it is.
    """
    if count <= SORT_COST * len(indices):
        return _by_slots(indices, count)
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
def _by_slots(indices: Array, count: int) -> tuple[Array, Array]:
    slot = np.zeros(count, np.int32)
    distinct = 0
    for index in indices:
        if index >= 0:
            distinct += 1 - slot[index]
            slot[index] = 1
    rows = np.empty(distinct + 1, np.int32)
    distinct = 0
    for row in range(count):
        used = slot[row]
        rows[distinct] = row
        slot[row] = distinct
        distinct += used
    local = np.empty(len(indices), np.int32)
    for place, index in enumerate(indices):
        local[place] = slot[index] if index >= 0 else index
    return rows[:distinct], local
