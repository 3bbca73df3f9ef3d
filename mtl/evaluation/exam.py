"""The boards that score lists, and which entries of a list they hold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mtl.evaluation.holdout import HeldOut
from mtl.evaluation.trials import Trial
from mtl.model import Array, Pins
from mtl.rules.merging import is_first


@dataclass(frozen=True)
class Exam:
    """The boards that score lists, and the pins that those lists were allowed to learn from."""

    held_out: HeldOut | Literal["given"]
    basis: str
    trials: list[Trial]
    known: Pins | None
    made_new: Array  # for each item, whether its pins were taken away for this
    held: Pins | None = None  # all the pins that the trials were drawn from


def pin_counts(pins: Pins | None, count: int) -> Array:
    """Return the number of pins of each of `count` items."""
    return np.zeros(count, np.int64) if pins is None else np.bincount(pins.item[:], minlength=count)


class Boards:
    """An exam's trials as arrays. `queries` has each query of each trial, and lists have a row for each of those."""

    def __init__(self, exam: Exam) -> None:
        numbers = np.arange(len(exam.trials))
        self.item_count = len(exam.made_new)
        self.query_counts = np.array([len(trial.queries) for trial in exam.trials])
        self.queries = np.concatenate([trial.queries for trial in exam.trials])
        self.board_of_query = numbers.repeat(self.query_counts)
        self.members = np.concatenate([trial.members for trial in exam.trials])
        self.board_of_member = numbers.repeat([len(trial.members) for trial in exam.trials])
        self.is_usual = ~exam.made_new[self.queries]

    def __len__(self) -> int:
        return len(self.query_counts)

    def recall(self, lists: Array, wanted: Array | None = None) -> Array:
        """Return the share of each query's board mates that its list holds, of the most that it could hold.

        `wanted` marks the items that count, which by default are all.
        """
        wanted = np.ones(self.item_count, bool) if wanted is None else wanted
        hits = self._holds(self.members, lists) & (lists != self.queries[:, None]) & wanted[lists]
        return hits.sum(axis=1) / np.clip(self.mates(wanted), 1, max(lists.shape[1], 1))

    def mates(self, wanted: Array) -> Array:
        """Count the other items on each query's board that `wanted` marks."""
        return np.bincount(self.board_of_member, wanted[self.members])[self.board_of_query] - wanted[self.queries]

    def other_kinds(self, lists: Array, kinds: Array) -> Array:
        """Count the kinds in each list that its query's board holds, leaving out the query's own kind."""
        listed = np.where(lists >= 0, kinds[lists], -1)
        is_other = listed != kinds[self.queries, None]
        return (self._holds(kinds[self.members], listed) & is_first(listed) & is_other).sum(axis=1)

    def queries_of_later_board(self, shift: int) -> Array:
        """Give each query a stand-in from the board that is `shift` places later."""
        starts = np.cumsum(self.query_counts) - self.query_counts
        place = np.arange(len(self.queries)) - starts[self.board_of_query]
        later = (self.board_of_query + shift) % len(self)
        return self.queries[starts[later] + place % self.query_counts[later]]

    def percent_by_board(self, values: Array, counted: Array) -> Array:
        """Average the `counted` queries' values, for each board that has such a query."""
        sums = np.bincount(self.board_of_query, values * counted)
        counts = np.bincount(self.board_of_query, counted)
        return 100 * sums[counts > 0] / counts[counts > 0]

    def _holds(self, of_members: Array, listed: Array) -> Array:
        """Mark the values in `listed` that a member of that row's board has. -1 is on no board."""
        present = np.sort((self.board_of_member << 32) + of_members)
        asked = (self.board_of_query[:, None] << 32) + listed
        return (present.take(np.searchsorted(present, asked), mode="clip") == asked) & (listed >= 0)
