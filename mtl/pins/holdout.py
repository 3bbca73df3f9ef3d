"""Ways to set pins aside, so that what is learned from the rest can be judged on them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mtl.model import Array
from mtl.pins.records import run_starts, selected
from mtl.pins.scales import Timeline

USER_FOLDS = 5
MOST_PERIODS = 8
PINS_IN_FOLDS = 800_000  # each fold counts the pins again, and a large collection needs only one for its examples
FEWEST_USERS = 30  # with a pair in the latest period, for that period to judge anything


@dataclass(frozen=True)
class SomeUsers:
    """Holds out one fold of the users, by hash."""

    fold: int

    def is_held(self, records: Array) -> Array:
        return records["user_hash"] % USER_FOLDS == self.fold

    def known(self, records: Array) -> Array:
        return selected(records, ~self.is_held(records))


@dataclass(frozen=True)
class OnePeriod:
    """Holds out the pins of one period. Only those before it are known, and they age from its start."""

    fold: int
    youngest: float
    oldest: float

    def is_held(self, records: Array) -> Array:
        return (records["age"] > self.youngest) & (records["age"] <= self.oldest)

    def known(self, records: Array) -> Array:
        earlier = selected(records, records["age"] > self.oldest)
        earlier["age"] -= self.oldest
        return earlier


@dataclass(frozen=True)
class OnlyPeriod:
    """Hides all pins but those of one period."""

    period: OnePeriod

    def known(self, records: Array) -> Array:
        return selected(records, self.period.is_held(records))


HoldOut = SomeUsers | OnePeriod


def choose_hold_outs(sample: Array, pins: int, timeline: Timeline | None) -> list[HoldOut]:
    """Hold out the latest periods where times allow it, since lists serve the future, and otherwise users.

    `sample` holds `PIN` records, sorted by user and board, out of so many `pins`.
    """
    folds = max(1, PINS_IN_FOLDS // pins)
    if timeline and latest_period(sample, timeline):
        return list(_periods(timeline)[: min(folds, MOST_PERIODS)])
    return [SomeUsers(fold) for fold in range(min(folds, USER_FOLDS))]


def latest_period(sample: Array, timeline: Timeline) -> OnePeriod | None:
    """Return the latest period, if most pins come before it and enough users with several pins have one within it."""
    period = _periods(timeline)[0]
    if not len(sample) or (sample["age"] > period.oldest).mean() <= 0.5:
        return None
    starts = run_starts(sample["user"])
    is_active = np.logical_or.reduceat(period.is_held(sample), starts[:-1])
    judges = np.count_nonzero(is_active & (np.diff(starts) > 1))
    return period if judges >= FEWEST_USERS else None


def _periods(timeline: Timeline) -> list[OnePeriod]:
    """Return the periods, the latest first."""
    return [OnePeriod(fold, *ages) for fold, ages in enumerate(pairwise(timeline.period_ages))]
