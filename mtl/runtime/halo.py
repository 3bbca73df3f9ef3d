"""Fetches the rows that a block's lists point to."""

from collections.abc import Sequence

import numpy as np

from mtl.kernels.renumber import renumber
from mtl.model import Array, Table, row_bytes
from mtl.runtime.memory import require


def gather(tables: Sequence[Table], indices: Array) -> tuple[list[Array], Array]:
    """Arrays and int32 `local` such that `array[local] == table[indices]` for each table.

    Local numbers keep the order of the rows, and negative indices stay as they are. Tables in memory come back whole.
    """
    indices = np.ascontiguousarray(indices, np.int32)
    if all(isinstance(table, np.ndarray) for table in tables):
        return [table[:] for table in tables], indices
    rows, local = renumber(indices.ravel(), len(tables[0]))
    # Half the budget: the other half is for the previous hop and the task's own arrays.
    require(2 * (len(rows) * sum(map(row_bytes, tables)) + local.nbytes))
    return [table.take(rows, axis=0) for table in tables], local.reshape(indices.shape)
