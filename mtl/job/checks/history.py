"""How much of the live version's pins today's file must still hold, by their counts before any window.

A file may be a rolling window: days that are further from its newest than it ever reached back are no longer owed.
Without times, old rows may go in proportion as new pairs arrive.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.index import Index
from mtl.model import Array, PinHistory, Pins, spans
from mtl.runtime.runner import Runner

DAY = 86400
STRAY_SHARE = 0.01  # of the rows, that may lie before the first day
TASK_PINS = 2**22


class Counts(NamedTuple):
    """Rows of pins: all, those that name a user, and those that name a board."""

    pins: float
    with_user: float
    with_board: float


class Days(NamedTuple):
    """A `PinHistory` in memory."""

    day: Array  # ascending
    counts: Array  # days x the fields of `Counts`

    @property
    def total(self) -> Counts:
        return Counts(*self.counts.sum(axis=0))

    @property
    def first(self) -> int:
        pins = self.counts[:, 0].cumsum()
        return int(self.day[np.searchsorted(pins, STRAY_SHARE * pins[-1])])

    @property
    def last(self) -> int:
        return int(self.day[-1])

    @property
    def span(self) -> int:
        return self.last - self.first

    def after(self, day: int) -> Counts:
        return Counts(*self.counts[self.day > day].sum(axis=0))

    def on(self, days: Array) -> Array:
        """Return the counts of each of these days, which are 0 for a day without pins."""
        places = np.searchsorted(self.day, days).clip(max=len(self.day) - 1)
        return self.counts[places] * (self.day[places] == days)[:, None]


class Account(NamedTuple):
    """Today's rows against the live version's."""

    owed: Counts  # the live rows that should still be there
    held: Counts  # how many of those are
    added: Counts
    peak: int  # the most rows since a loss was last allowed, less the share that has rolled off
    span: int  # the most days that the file has covered
    stride: int  # the most days by which both of its ends have moved in one run

    def marks(self, today: Days) -> dict[str, int]:
        """Return what the next version's `high_water` keeps."""
        return {
            "pins": max(self.peak, int(today.total.pins)),
            "pin_days": max(self.span, today.span),
            "pin_stride": self.stride,
        }


def days_of(pins: Pins, runner: Runner) -> Days:
    """Formats 1 and 2 kept no history. Their stored pins then stand in for it, and can only understate it."""
    parts = [pins.history] if pins.history else runner.map(partial(_count, pins), spans(len(pins.item), TASK_PINS))
    day, which = np.unique(np.concatenate([part.day[:] for part in parts]), return_inverse=True)
    counts = np.zeros((len(day), len(Counts._fields)), np.int64)
    rows = [np.column_stack([part.pins[:], part.with_user[:], part.with_board[:]]) for part in parts]
    np.add.at(counts, which, np.concatenate(rows))
    return Days(day, counts)


def _count(pins: Pins, rows: slice) -> PinHistory:
    none = np.zeros(rows.stop - rows.start)
    days = none if pins.time is None else pins.time[rows] // DAY
    has_user = none if pins.user is None else pins.user[rows] < pins.users - pins.guests
    return PinHistory.of(days, none + 1, has_user, none)


def account(live: Index, old: Days, new: Days, added_share: Callable[[], float]) -> Account:
    """Settle what today's file owes. `added_share` is asked only where there are no days to go by."""
    marks = live.manifest.get("high_water", {})
    peak = max(marks.get("pins", 0), old.total.pins)
    span = max(marks.get("pin_days", 0), old.span)
    stride = marks.get("pin_stride", 0)
    if span and new.last:
        advance = max(0, new.last - old.last)
        has_rolled = (old.day <= new.last - span) & (advance > 0)
        # The window of a shop that is shut rolls on, though its newest pin stays where it is.
        has_rolled |= (old.day <= old.first + stride) & (stride > 0)
        has_rolled &= old.day <= new.first  # a window leaves no holes
        still_there = np.minimum(old.counts, new.on(old.day))
        owed = Counts(*np.where(has_rolled[:, None], still_there, old.counts).sum(axis=0))
        held = Counts(*still_there.sum(axis=0))
        added = new.after(old.last)
        stride = max(stride, min(advance, new.first - old.first))
    else:
        old_counts = np.array(old.total)
        new_counts = np.array(new.total)
        has_shrunk = new.total.pins < peak or (new_counts < old_counts).any()
        owed = Counts(*old_counts * (1 - added_share() if has_shrunk else 1))
        held = Counts(*np.minimum(new_counts, owed))
        added = Counts(*np.maximum(new_counts - old_counts, 0))
    return Account(owed, held, added, round(peak * owed.pins / old.total.pins), span, stride)
