"""An index's lists as they may be shown. They are read in stored order, so that each chunk is read once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from mtl.exports.leftovers import in_use
from mtl.index import Index
from mtl.model import Array, Column, Table, spans
from mtl.runtime.runner import Runner
from mtl.runtime.shuffle import shuffle
from mtl.runtime.workspace import Workspace
from mtl.storage.folder import Folder
from mtl.storage.workspace import StoredWorkspace

BLOCK_ENTRIES = 1 << 19  # of lists, that are read or written at once


class Block(NamedTuple):
    rows: Array
    neighbors: Array  # padded with -1
    scores: Array

    def only(self, which: slice | Array) -> "Block":
        return Block(self.rows[which], self.neighbors[which], self.scores[which])

    def named(self) -> Array:
        """All its rows and neighbours, ascending."""
        rows = np.append(self.rows, self.neighbors)
        return np.unique(rows[rows >= 0])


@dataclass(frozen=True)
class ShownLists:
    """Blocks in input order."""

    table: Table  # int32: `width` neighbours, then the bits of their scores if those were asked for
    width: int

    def __iter__(self) -> Iterator[Block]:
        for rows in blocks_of(len(self.table), self.width):
            neighbors, scores = np.hsplit(self.table[rows], [self.width])
            yield Block(np.arange(rows.start, rows.stop, dtype=np.int32), neighbors, scores.view(np.float32))


def list_width(index: Index, top: int | None) -> int:
    """How many neighbours an item can have, itself aside."""
    most = index.neighbors.shape[1] - 1
    return most if top is None else min(top, most)


def blocks_of(count: int, width: int) -> Iterator[slice]:
    return spans(count, max(1, BLOCK_ENTRIES // max(width, 1)))


def shown_at(index: Index, width: int, positions: slice) -> Block:
    """The lists of a range of the stored order."""
    rows = index.order.rows[positions]
    block = Block(rows, np.empty((len(rows), width), np.int32), np.empty((len(rows), width), np.float32))
    for some in blocks_of(len(rows), index.neighbors.shape[1]) if width else ():
        block.neighbors[some], block.scores[some] = index.shown(rows[some], width)
    return block


@contextmanager
def shown_lists(runner: Runner, index: Index, width: int, scored: bool) -> Iterator[ShownLists]:
    """Lists that outgrow a task's memory are shuffled into input order through a temporary folder."""
    column = Column(np.int32, width * (1 + scored))
    with TemporaryDirectory(prefix="mtl-") as folder, in_use(folder):
        fits = len(index) * column.row_bytes <= runner.budget.task_bytes // 2
        work = Workspace(runner) if fits else StoredWorkspace(runner, Folder.at(folder), "export")
        [stored] = work.fill(partial(_packed, index, width, scored), len(index), stored=column)
        yield ShownLists(shuffle(work, "shown", stored, index.order.positions[:]), width)


def _packed(index: Index, width: int, scored: bool, positions: slice) -> tuple[Array]:
    block = shown_at(index, width, positions)
    return (np.hstack([block.neighbors, block.scores.view(np.int32)]) if scored else block.neighbors,)
