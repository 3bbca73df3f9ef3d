"""The array interface that lets one stage serve both memory and a store."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Table(Protocol):
    """Rows that can be read by range or by number: a NumPy array, or a small handle on a stored one.

    What it returns may be shared, so callers never write to it.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...

    def take(self, rows: Array, /, axis: int) -> Array: ...


@dataclass(frozen=True)
class Column:
    """One output of a row task: `width` values a row, or a single one."""

    dtype: DTypeLike
    width: int | None = None

    def shape(self, count: int) -> tuple[int, ...]:
        return (count,) if self.width is None else (count, self.width)

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * (self.width or 1)


def row_bytes(table: Table) -> int:
    return Column(table.dtype, *table.shape[1:]).row_bytes


def spans(count: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive ranges of at most `size` rows, from `start` up to `count`."""
    return (slice(first, min(first + size, count)) for first in range(start, count, size))


@dataclass(frozen=True)
class Appended:
    """A table followed by a few more rows, so that new items can go through a build's own code."""

    table: Table
    extra: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.table.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.table) + len(self.extra)

    def __getitem__(self, rows: slice) -> Array:
        return self.take(np.arange(*rows.indices(len(self))), axis=0)

    def take(self, rows: Array, axis: int) -> Array:
        values, old = np.empty((*rows.shape, *self.shape[1:]), self.dtype), rows < len(self.table)
        values[old], values[~old] = self.table.take(rows[old], axis=0), self.extra[rows[~old] - len(self.table)]
        return values
