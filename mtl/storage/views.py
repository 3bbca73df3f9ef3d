"""Stored lists as users see them: by input row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.model import Array, Order, Table
from mtl.storage.arrays import StoredTable


def held(vector: Table) -> Table:
    """In memory, where that is the quickest. A large one is not read whole."""
    return vector if isinstance(vector, StoredTable) and not vector.is_small_vector else vector[:]


def picked(vector: Table, rows: Any) -> Array:
    """`vector[:][rows]`."""
    if isinstance(table := held(vector), np.ndarray):
        return table[rows]
    if isinstance(rows, slice):
        return table[rows]
    rows = np.asarray(rows)
    if rows.dtype.kind not in "iu":  # a mask, or a mistake that NumPy explains
        return table[:][rows if rows.size else []]
    return table.take(np.where(rows < 0, rows + np.intp(len(table)), rows) if rows.min(initial=0) < 0 else rows, 0)


def input_rows(order: Order, positions: Array) -> Array:
    """The input row at each stored position. Padding (-1) stays as it is."""
    return np.where(positions < 0, positions, picked(order.rows, positions))[()]


@dataclass(frozen=True)
class InputOrderView:
    """An n x L array that is read on slicing."""

    table: Table
    order: Order
    holds_positions: bool
    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.table)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = (*key, slice(None))[:2] if isinstance(key, tuple) else (key, slice(None))
        rows = slice(None) if rows is Ellipsis else rows
        positions = np.asarray(picked(self.order.positions, rows))
        width = int(np.arange(self.shape[1])[columns].max(initial=0)) + 1
        if isinstance(self.table, StoredTable):
            values = self.table.take(positions, columns=width)
        else:
            values = self.table[:][positions, :width]
        if isinstance(columns, slice) and (columns.step or 1) > 0:
            values = values[..., slice(*columns.indices(self.shape[1]))]
        else:
            own = slice(None) if isinstance(rows, slice) else np.arange(positions.size).reshape(positions.shape)
            values = values.reshape(-1, width)[own, np.arange(self.shape[1])[columns]]
        return input_rows(self.order, values) if self.holds_positions else values
