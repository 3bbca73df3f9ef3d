"""Rows whose number is not known beforehand: tasks keep them as pieces, which are then regrouped or joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.ranges import starts_of
from mtl.model import Array, Column, Table, row_bytes
from mtl.runtime.workspace import Keep, Workspace

CHUNK_BYTES = 2**21


class Piece(NamedTuple):
    table: Table
    start: int
    stop: int
    shift: Array | int | None = None  # added to its rows: a task cannot know what the tasks before it counted


@dataclass(frozen=True)
class Joined:
    """Pieces one below the other, as a table."""

    pieces: Sequence[Piece]

    @classmethod
    def of(cls, tables: Sequence[Table], shifts: Sequence[Array | int] = ()) -> "Joined":
        return cls(
            [Piece(table, 0, len(table), shifts[at] if len(shifts) else None) for at, table in enumerate(tables)]
        )

    @cached_property
    def starts(self) -> Array:
        return starts_of(np.array([piece.stop - piece.start for piece in self.pieces]))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.pieces[0].table.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pieces[0].table.dtype

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        values, bounds = np.empty((stop - start, *self.shape[1:]), self.dtype), self.starts.clip(start, stop)
        for (table, _, _, shift), offset, low, high in self._filled(bounds):
            found = table[low + offset : high + offset]
            values[low - start : high - start] = found if shift is None else found + shift
        return values

    def take(self, rows: Array, axis: int = 0) -> Array:
        """Of ascending rows."""
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for (table, _, _, shift), offset, low, high in self._filled(np.searchsorted(rows, self.starts)):
            found = table.take(rows[low:high] + offset, axis=0)
            values[low:high] = found if shift is None else found + shift
        return values

    def _filled(self, bounds: Array) -> Iterator[tuple[Piece, int, int, int]]:
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            piece = self.pieces[at]
            yield piece, piece.start - int(self.starts[at]), int(bounds[at]), int(bounds[at + 1])


@dataclass(frozen=True)
class Regrouped:
    """What some tasks sent to some others. Each sender kept one table, sorted by receiver."""

    tables: Sequence[Table]
    bounds: Table  # a row for each receiver, and a last: where its rows start in each table

    @classmethod
    def of(cls, keep: Keep, sent: Sequence[tuple[Table, Array]]) -> "Regrouped":
        """From each sender's table, and where each receiver's rows start in it."""
        return cls([table for table, _ in sent], keep(np.column_stack([starts for _, starts in sent])))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, receiver: int) -> Joined:
        return Joined(list(map(Piece, self.tables, *self.bounds[receiver : receiver + 2].tolist())))


def stored(work: Workspace, **tables: Table) -> tuple[Table, ...]:
    """Copies of equally long tables, in chunks that do not show where their pieces ended."""
    columns = {name: Column(table.dtype, *table.shape[1:]) for name, table in tables.items()}
    count, rows = len(next(iter(tables.values()))), CHUNK_BYTES // max(map(row_bytes, tables.values()))
    block = 1 << min(rows.bit_length() - 1, count.bit_length())
    return work.fill(partial(_rows, list(tables.values())), count, block, **columns)


def slices_between(bounds: Sequence[int] | Array) -> list[slice]:
    return [slice(int(start), int(stop)) for start, stop in pairwise(bounds)]


def _rows(tables: list[Table], rows: slice) -> tuple[Array, ...]:
    return tuple(table[rows] for table in tables)
