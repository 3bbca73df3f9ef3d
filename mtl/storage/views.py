"""Stored lists as users see them: by input row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.model import Array, Order, Table
from mtl.storage.arrays import StoredTable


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
        positions = np.asarray(self.order.positions[:][rows])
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
        return self.order.rows[:][values] if self.holds_positions else values
