"""Brings each block the rows that it needs from all over a table, so that its reads follow those and not the table.

Blocks say which rows they want. The table is read once, slab by slab, and each slab's rows are kept sorted by block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mtl.kernels.ranges import starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Table, row_bytes, spans
from mtl.runtime.pieces import Joined, Piece, Regrouped, slices_between
from mtl.runtime.workspace import Keep, Workspace, compute_rows

WASTE = 4  # pages that hold this many times what is wanted cost more than a delivery
SAMPLED_BLOCKS = 4
MAX_SLAB_BYTES = 2**26
Wanted = Callable[[slice], Array]


@dataclass(frozen=True)
class Received:
    """A table of which only the rows that one block asked for can be read, in ascending order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    asked: Table
    grain: int
    rows: Joined

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        return self.take(np.arange(*rows.indices(len(self))))

    def take(self, rows: Array, axis: int = 0) -> Array:
        return self.rows.take(self.places(rows))

    def places(self, rows: Array) -> Array:
        """Where rows are among those received."""
        asked, grains = self.asked[:][:, 0], (rows // self.grain).astype(np.int32)
        found = np.searchsorted(asked, grains)
        if (asked[found] != grains).any():
            raise IndexError("a block reads a row that it did not ask for")
        return found * self.grain + rows % self.grain


@dataclass(frozen=True)
class Delivery:
    tables: Sequence[Table]
    block: int
    grain: int = 1
    asked: Sequence[Table] = ()  # by each block. Empty if the tables are read as they are
    answers: Sequence[list[Table]] = ()
    parcels: Table | None = None  # for each block and slab: which answer holds its rows, from where and to where

    def at(self, rows: slice) -> Sequence[Table]:
        """The tables, for some rows of one block."""
        if self.parcels is None:
            return self.tables
        number = rows.start // self.block
        parcels, asked = self.parcels[number : number + 1].reshape(-1, 3).tolist(), self.asked[number]
        parts = ([Piece(self.answers[at][which], *ends) for at, *ends in parcels] for which in range(len(self.tables)))
        return [
            Received(t.shape, t.dtype, asked, self.grain, Joined(p)) for t, p in zip(self.tables, parts, strict=True)
        ]


def deliver(
    work: Workspace, tables: Sequence[Table], wanted: Wanted, count: int, block: int, grain: int = 1
) -> Delivery:
    """For blocks of `count` rows. `wanted(rows)` are row numbers of the tables, divided by `grain`; -1 is none.

    Tables are left as they are where they stay cached, or where blocks want most of each page that they touch.
    """
    budget, blocks, size = work.runner.budget, list(spans(count, block)), sum(map(row_bytes, tables))
    page, grains = max(getattr(table, "page_rows", 0) for table in tables), -(-len(tables[0]) // grain)
    if not page or 2 * size * len(tables[0]) <= budget.cache_bytes:
        return Delivery(tables, block)
    sample = blocks[:: -(-len(blocks) // SAMPLED_BLOCKS)]
    needed, touched = np.sum(work.map(partial(_measure, wanted, grains, max(1, page // grain)), sample), axis=0)
    if touched <= WASTE * needed:
        return Delivery(tables, block)

    keep, slab = work.keeper(), max(1, min(MAX_SLAB_BYTES, budget.task_bytes // 4) // (size * grain))
    asking = work.map(partial(_ask, wanted, grains, keep, np.arange(0, grains + slab, slab)), blocks)
    requests, counts = Regrouped.of(keep, asking), np.diff([starts for _, starts in asking])
    parcels, tasks = np.empty((*counts.shape, 3), np.int64), list[tuple[int, slice]]()
    for number, own in enumerate(counts.T):
        before = starts_of(own)  # an answer is about as large as its slab
        for some in slices_between([*np.flatnonzero(np.diff(before[:-1] // slab, prepend=-1)), len(own)]):
            ends = grain * (before[some.start : some.stop + 1] - before[some.start])
            parcels[some, number] = np.column_stack([np.full(len(ends) - 1, len(tasks)), ends[:-1], ends[1:]])
            tasks.append((number, some))
    answers = work.map(partial(_answer, tables, grain, slab, requests, keep), tasks)
    return Delivery(tables, block, grain, requests.tables, answers, keep(parcels.reshape(len(blocks), -1)))


def _distinct(wanted: Wanted, grains: int, rows: slice) -> Array:
    def among(part: slice) -> tuple[Array]:
        return (renumber(np.ascontiguousarray(wanted(part), np.int32).ravel(), grains)[0],)

    return renumber(compute_rows(among, rows)[0], grains)[0]


def _measure(wanted: Wanted, grains: int, page: int, rows: slice) -> tuple[int, int]:
    found = _distinct(wanted, grains, rows)
    return len(found), page * int(np.count_nonzero(np.diff(found // page, prepend=-1)))


def _ask(wanted: Wanted, grains: int, keep: Keep, slabs: Array, rows: slice) -> tuple[Table, Array]:
    found = _distinct(wanted, grains, rows)
    return keep(found[:, None]), np.searchsorted(found, slabs)


def _answer(
    tables: Sequence[Table], grain: int, slab: int, requests: Regrouped, keep: Keep, task: tuple[int, slice]
) -> list[Table]:
    number, blocks = task
    asked, answers = Joined(requests[number].pieces[blocks])[:][:, 0] - number * slab, []
    for table in tables:
        values = table[number * slab * grain : (number + 1) * slab * grain]
        if short := -len(values) % grain:
            values = np.concatenate([values, np.zeros((short, *values.shape[1:]), values.dtype)])
        answers.append(
            keep(values.reshape(-1, grain, *values.shape[1:]).take(asked, axis=0).reshape(-1, *table.shape[1:]))
        )
    return answers
