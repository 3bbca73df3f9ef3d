"""Sparse n x n matrices as tables of a fixed width, and what one block of rows computes from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtl.model import Array, Column, Table
from mtl.runtime.halo import gather
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks.sparse_rows import dot_rows, mix_rows, pack, unpack


class Block(NamedTuple):
    """Some sparse rows in memory: stored positions (int32) and their weights."""

    items: Array
    weights: Array

    def first(self, width: int) -> "Block":
        return Block(self.items[:, :width], self.weights[:, :width])

    def reordered(self, order: Array) -> "Block":
        return Block(*(np.take_along_axis(part, order, axis=1) for part in self))

    def unit(self, power: float = 1) -> "Block":
        """The weights raised to a power, then scaled to length 1."""
        weights = (self.weights / self.weights.max(axis=1, keepdims=True)) ** np.float32(power)
        return Block(self.items, weights / np.linalg.norm(weights, axis=1, keepdims=True))

    def packed(self) -> tuple[Array, Array]:
        return self.items, pack(self.weights)


@dataclass(frozen=True)
class Sparse:
    """Stored positions (int32) and packed weights (uint16). Short rows end in weights of 0."""

    items: Table
    weights: Table

    @staticmethod
    def columns(width: int) -> dict[str, Column]:
        return {"items": Column(np.int32, width), "weights": Column(np.uint16, width)}

    @classmethod
    def fill(cls, work: Workspace, task: RowTask, count: int, width: int) -> "Sparse":
        return cls(*work.fill(task, count, None, **cls.columns(width)))

    @property
    def width(self) -> int:
        return self.items.shape[1]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: slice) -> Block:
        return Block(self.items[rows], unpack(self.weights[rows]))

    def mix(
        self,
        shares: Block,
        width: int,
        depth: int | None = None,
        scales: Array | None = None,
        seeds: Block | None = None,
    ) -> Block:
        """The `width` largest entries of each row of `shares @ self`; `mix_rows` explains the rest."""
        (items, weights), sources = gather([self.items, self.weights], shares.items)
        depth, seeds = min(depth or self.width, self.width), seeds or shares.first(0)
        scales = np.ones(len(self), np.float32) if scales is None else scales.copy()
        return Block(*mix_rows(sources, _plain(shares)[1], items, weights, depth, scales, *_plain(seeds), width))

    def dot(self, own: Block, others: Array) -> Array:
        """The dot product of each row of `own` with the rows that `others` names for it."""
        (items, weights), local = gather([self.items, self.weights], others)
        return dot_rows(*_plain(own), local, items, weights, len(self))


def _plain(block: Block) -> tuple[Array, Array]:
    """Fresh arrays of one layout, so that each kernel is compiled once."""
    return np.array(block.items, np.int32, order="C"), np.array(block.weights, np.float32, order="C")
