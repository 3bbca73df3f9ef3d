"""Fetches the rows that a block's lists point to."""

from collections.abc import Iterator, Sequence

import numpy as np

from mtl.kernels.ranges import copy_ranges, starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Table, row_bytes, spans
from mtl.runtime.delivery import Received
from mtl.runtime.memory import require, task_bytes
from mtl.runtime.pieces import slices_between

WINDOW_ROWS, GAP_ROWS = 2**19, 2**14  # ranges are read together up to this span, unless so far apart
MAX_PART_BYTES = 2**24  # about what the last level of a CPU's cache holds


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


def looked_up(vector: Table, indices: Array) -> Array:
    """`vector[indices]`, in any order and with repeats."""
    if isinstance(vector, np.ndarray):
        return vector[indices]
    rows, local = renumber(np.ascontiguousarray(indices, np.int32).ravel(), len(vector))
    return vector.take(rows, axis=0)[local].reshape(indices.shape)


class Pairs:
    """`gather` for work on one pair at a time, which need not hold all rows at once and so is never halved."""

    def __init__(self, indices: Array, like: Table) -> None:
        self.rows, self.local = None, np.ascontiguousarray(indices, np.int32)
        if not isinstance(like, np.ndarray):
            self.rows, local = renumber(self.local.ravel(), len(like))
            self.local = local.reshape(indices.shape)

    def parts(self, *tables: Table) -> Iterator[tuple[int, list[Array]]]:
        """The tables' rows from some local number on, and that number."""
        if self.rows is None:
            yield 0, [table[:] for table in tables]
            return
        size = min(MAX_PART_BYTES, task_bytes() // 4) // sum(map(row_bytes, tables))
        for part in spans(len(self.rows), max(1, size)):
            yield part.start, [table.take(self.rows[part], axis=0) for table in tables]


def take_ranges(table: Table, starts: Array, lengths: Array) -> Array:
    """Some ranges of a vector, one after the other. Ascending ones are the quickest."""
    if isinstance(table, Received):
        return take_ranges(table.rows, table.places(starts), lengths)
    places, steps = starts_of(lengths), np.diff(starts, prepend=-GAP_ROWS - 1)
    values = np.empty(places[-1], table.dtype)
    if isinstance(table, np.ndarray):
        copy_ranges(np.ascontiguousarray(table), starts, lengths, values)
        return values
    is_first = (steps < 0) | (steps > GAP_ROWS) | (np.diff(starts // WINDOW_ROWS, prepend=-1) != 0)
    for some in slices_between([*np.flatnonzero(is_first), len(starts)]):
        low, high = int(starts[some.start]), int((starts[some] + lengths[some]).max())
        copy_ranges(table[low:high], starts[some] - low, lengths[some], values[places[some.start] : places[some.stop]])
    return values
