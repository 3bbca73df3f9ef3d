"""Dense numbers for the rows that a block refers to."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array


@kernel
def renumber(indices: Array, count: int) -> tuple[Array, Array]:
    """`np.unique(indices, return_inverse=True)` for a flat array of values below `count`, without a sort.

    A negative index, as used for padding, stays as it is.
    """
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
