"""Sparse n x n matrices as tables of a fixed width, and what one block of rows computes from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtl.kernels.places import take_places
from mtl.model import Array, Column, Table
from mtl.runtime.halo import gather
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks.sparse_rows import dot_rows, mix_rows, pack, unpack

Rows = slice | Array


def read(table: Table, rows: Rows) -> Array:
    return table[rows] if isinstance(rows, slice) else table.take(rows, axis=0)


class Block(NamedTuple):
    """Some sparse rows in memory: stored positions (int32) and their weights."""

    items: Array
    weights: Array

    def first(self, width: int) -> "Block":
        return Block(self.items[:, :width], self.weights[:, :width])

    def reordered(self, order: Array) -> "Block":
        return Block(take_places(self.items, order), take_places(self.weights, order))

    def thinned(self, step: int, whole: int = 0) -> "Block":
        """After the first `whole`, every step-th entry, with the weight of those up to the next."""
        width = self.items.shape[1]
        kept = np.r_[: min(whole, width), whole:width:step]
        return Block(self.items[:, kept], np.add.reduceat(self.weights, kept, axis=1))

    def damped(self, power: float) -> "Block":
        """Each row divided by a power of its total."""
        return Block(self.items, self.weights * self.weights.sum(axis=1, keepdims=True) ** np.float32(-power))

    def relative(self) -> "Block":
        """Each row as shares of its largest weight."""
        largest = self.weights.max(axis=1, keepdims=True)
        return Block(self.items, self.weights / np.where(largest > 0, largest, 1))

    def unit(self, power: float) -> "Block":
        """The weights raised to a power, then scaled to length 1."""
        weights = self.relative().weights ** np.float32(power)
        return Block(self.items, weights / np.linalg.norm(weights, axis=1, keepdims=True))

    def packed(self) -> tuple[Array, Array]:
        return self.items, pack(self.weights)

    def plain(self) -> tuple[Array, Array]:
        """Fresh arrays of one layout, so that each kernel is compiled once."""
        return np.array(self.items, np.int32, order="C"), np.array(self.weights, np.float32, order="C")


@dataclass(frozen=True)
class Sparse:
    """Stored positions (int32) and packed weights (uint16). Short rows end in weights of 0."""

    items: Table
    weights: Table

    @staticmethod
    def columns(name: str, width: int) -> dict[str, Column]:
        return {f"{name}-items": Column(np.int32, width), f"{name}-weights": Column(np.uint16, width)}

    @classmethod
    def fill(cls, work: Workspace, task: RowTask, count: int, name: str, width: int) -> "Sparse":
        return cls(*work.fill(task, count, None, **cls.columns(name, width)))

    @property
    def width(self) -> int:
        return self.items.shape[1]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Rows) -> Block:
        return Block(read(self.items, rows), unpack(read(self.weights, rows)))

    def mix(self, shares: Block, width: int, depth: int | None = None) -> Block:
        """The `width` largest entries of each row of `shares @ self`, read to a depth."""
        (items, weights), sources = gather([self.items, self.weights], shares.items)
        depth = min(depth or self.width, self.width)
        return Block(*mix_rows(sources, shares.plain()[1], items, weights, depth, width, zeros(len(self))))

    def dot(self, own: Block, others: Array, depth: int | None = None) -> Array:
        """The dot product of each row of `own` with the rows that `others` names for it, read to a depth."""
        (items, weights), local = gather([self.items, self.weights], others)
        return dot_rows(*own.plain(), local, items, weights, min(depth or self.width, self.width), zeros(len(self)))


def zeros(count: int) -> Array:
    """NumPy's zeros, unlike a kernel's, cost only the pages that are touched."""
    return np.zeros(count, np.float32)
