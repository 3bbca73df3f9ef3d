"""Stored lists as users see them: by input row, and without what may not be shown."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.model import Array, Catalogue, Order, Table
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


def showable(catalogue: Catalogue, neighbors: Array, scores: Array, top: int, own_first: bool) -> tuple[Array, Array]:
    """The first `top` entries of each list that are eligible and the first of their group, padded with -1 and NaN."""
    top, keep = min(top, neighbors.shape[1] - own_first), np.ones(neighbors.shape, bool)
    if catalogue.eligible is not None:
        keep = catalogue.eligible[:][neighbors]
        keep[:, 0] |= own_first  # a sold-out item still rules out its own group
    if catalogue.groups is not None:
        groups = np.where(keep, catalogue.groups[:][neighbors], -1)
        order = np.argsort(groups, axis=1, kind="stable")
        ordered = np.take_along_axis(groups, order, axis=1)
        rows, places = np.nonzero((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0))
        keep[rows, order[rows, places + 1]] = False
    if keep.all():
        return neighbors[:, own_first : own_first + top], scores[:, own_first : own_first + top]
    keep[:, 0] &= not own_first
    first = np.argsort(~keep, axis=1, kind="stable")[:, :top]
    real, neighbors, scores = (np.take_along_axis(table, first, axis=1) for table in (keep, neighbors, scores))
    return np.where(real, neighbors, -1), np.where(real, scores, np.nan)
