"""Sparse n x n matrices as tables of a fixed width, and what one block of rows computes from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtl.kernels.places import take_places
from mtl.kernels.renumber import within_slots
from mtl.model import Array, Column, Table, read
from mtl.runtime.halo import Pairs, gather
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks.sparse_rows import add_dots, mix_rows, pack, unpack

Rows = slice | Array


class Block(NamedTuple):
    """Some sparse rows in memory: stored positions (int32) and their weights."""

    items: Array
    weights: Array

    def first(self, width: int) -> "Block":
        return Block(self.items[:, :width], self.weights[:, :width])

    def rows(self, some: slice) -> "Block":
        return Block(self.items[some], self.weights[some])

    def reordered(self, order: Array) -> "Block":
        return Block(take_places(self.items, order), take_places(self.weights, order))

    def thinned(self, step: int, whole: int = 0) -> "Block":
        """After the first `whole`, every step-th entry, with the weight of those up to the next."""
        if step == 1:
            return self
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
        return np.ascontiguousarray(self.items), pack(self.weights)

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

    @property
    def width(self) -> int:
        return self.items.shape[1]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Rows) -> Block:
        return Block(read(self.items, rows), unpack(read(self.weights, rows)))

    def held(self, rows: Rows) -> "Sparse":
        """Some rows in memory, still packed."""
        return Sparse(read(self.items, rows), read(self.weights, rows))

    def mix(self, shares: Block, width: int, count: int | None = None) -> Block:
        """The `width` largest entries of each row of `shares @ self`. `count` is its columns, if it is not square."""
        return self.mixer(shares, width, count)(slice(None))

    def mixer(self, shares: Block, width: int, count: int | None = None) -> Callable[[slice], Block]:
        """`mix`, for some of the rows at a time."""
        (items, weights), sources = gather([self.items, self.weights], shares.items)
        (items,), slots, names = within_slots(count or len(self), items)
        factors, zeros = shares.plain()[1], np.zeros(slots, np.float32)

        def mixed(some: slice) -> Block:
            best, sums = mix_rows(sources[some], factors[some], items, weights, width, zeros)
            return Block(best if names is None else names[best], sums)

        return mixed

    def add_dots(self, own: Block, others: Pairs, share: float, totals: Array) -> None:
        """Add a share of the dot product of each row of `own` with the rows that `others` names for it, but for -1."""
        own_items, own_weights = own.plain()
        for low, (items, weights) in others.parts(self.items, self.weights):
            (mine, items), slots, _ = within_slots(len(self), own_items, items)
            zeros = np.zeros(slots, np.float32)
            add_dots((mine, own_weights), others.local, (items, weights), low, np.float32(share), totals, zeros)


def fill_sparse(work: Workspace, task: RowTask, count: int, **widths: int) -> list[Sparse]:
    """A matrix of each width, from a task that gives the packed rows of one after the other."""
    columns = {key: column for name, width in widths.items() for key, column in Sparse.columns(name, width).items()}
    tables = work.fill(task, count, None, **columns)
    return list(map(Sparse, tables[::2], tables[1::2]))
