"""A pool is the eligible items of one scope: all that the lists of that scope's items can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.model import Array, Table
from mtl.rules.filters import Rules


def pool_numbers(rules: Rules, rows: Array) -> Array:
    """The pool that each row draws on, from 0. For an ineligible row, which is not in it, ~ that number."""
    numbers = (rules.scopes_of(rows) + 1).astype(np.int32)
    return numbers if rules.eligible is None else np.where(rules.eligible[:][rows], numbers, ~numbers)


def drawn_on(numbers: Array) -> Array:
    return np.maximum(numbers, ~numbers)


@dataclass(frozen=True)
class Subset:
    """Some ascending rows of a table, as a table."""

    table: Table
    rows: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.table.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice, /) -> Array:
        wanted = self.rows[rows]
        if len(wanted) and wanted[-1] - wanted[0] == len(wanted) - 1:
            return self.table[int(wanted[0]) : int(wanted[-1]) + 1]
        return self.table.take(wanted, axis=0)

    def take(self, rows: Array, /, axis: int) -> Array:
        return self.table.take(self.rows[rows], axis=0)


@dataclass(frozen=True)
class Pools:
    """Some positions of a stored order, pool by pool, and ascending within each."""

    members: Table
    starts: Table

    @classmethod
    def of(cls, numbers: Array, put: Callable[[str, Array], Table]) -> "Pools":
        """Of the positions whose number is not negative."""
        members = np.argsort(numbers, kind="stable").astype(np.int32)
        starts = np.searchsorted(numbers[members], np.arange(numbers.max(initial=0) + 2))
        return cls(put("members", members), put("starts", starts))

    def sizes(self, pools: Array) -> Array:
        return np.r_[np.diff(self.starts[:]), 0].take(pools, mode="clip")

    def span(self, pool: int) -> slice:
        bounds = self.starts[:][pool : pool + 2]
        return slice(*bounds.tolist()) if len(bounds) == 2 else slice(0, 0)

    def __getitem__(self, pool: int) -> Array:
        return self.members[:][self.span(pool)]


def one_of_each_group(rules: Rules, rows: Array, numbers: Array) -> Array:
    """`numbers`, with -1 for all but the first of each group in each pool."""
    if rules.groups is None:
        return numbers
    groups = rules.groups[:][rows]
    is_first = groups < 0
    is_first[np.unique(numbers.astype(np.int64) << 32 | groups + 1, return_index=True)[1]] = True
    return np.where(is_first, numbers, -1)
