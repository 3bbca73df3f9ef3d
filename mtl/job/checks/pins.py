"""Judges the pins: whether their history is still there, their columns are intact and their pairs make sense."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from mtl.index import Index
from mtl.job.checks.agreement import noise_in
from mtl.job.checks.comparison import Comparison, Matching, is_same
from mtl.job.checks.finding import ALLOW_CHANGE, ALLOW_SHRINK, Finding
from mtl.job.checks.history import Account, Days, account, days_of
from mtl.job.checks.levels import LEAST_OF_PEAK
from mtl.job.checks.pairs import PairSample
from mtl.job.checks.variety import FEW, lost_variety
from mtl.model import Array, Pins, Table
from mtl.runtime.runner import Runner

LEAST_OF_OWED = 0.85  # of the live rows that have not rolled off
LEAST_OF_ANY_DAY = 0.1  # of the live rows, however far a window has rolled; and of their share with a name
LEAST_STILL_NAMED = 0.95  # of the old rows. A board that loses its user counts as one more person
FEW_ADDED = 1000  # fewer new rows may be a few guests' orders
LEAST_KNOWN = 0.75  # of the live share of the rows whose item is in the collection
SAMPLE_RUNS = 16
RUN_PINS = 4096


def judge(comparison: Comparison) -> Iterator[Finding]:
    old = comparison.live.pins
    new = comparison.today.pins
    if old is None or "pins" not in comparison.today.sources:
        return
    if new is None:
        yield comparison.finding("pins", f"gives 0 pins, down from {len(old.item):,}", ALLOW_SHRINK)
        return
    if comparison.is_unchanged(old, new) and is_same(old.history, new.history):
        return

    sample = cache(partial(PairSample, comparison, old, new, comparison.runner))
    old_days = days_of(old, comparison.runner)
    new_days = days_of(new, comparison.runner)
    settled = account(comparison.live, old_days, new_days, lambda: sample().added_share())
    causes = [*_lost_rows(settled, old_days, new_days)] or [*_lost_names(comparison, settled, old_days, new_days)]
    causes += _lost_items(old, new)
    causes += _lost_values(comparison, old, new, old_days, new_days)
    for cause in causes:
        yield comparison.finding("pins", cause, ALLOW_SHRINK)
    if comparison.is_unchanged((old.item, old.board), (new.item, new.board)):
        return
    if noise := noise_in(sample()):
        cause = (
            f"{noise.share:.0%} of the pairs on its new boards fit the live pins no better than chance, "
            f"as when a column is sorted alone. Items are in strange company{comparison.such_as(noise.anchors)}"
        )
        yield comparison.finding("pins", cause, ALLOW_CHANGE)


def high_water(new: Index, live: Index | None, runner: Runner) -> dict[str, int]:
    """Return the marks that the next run's pins are held against. Without `live`, they start afresh."""
    if (pins := new.pins) is None:
        return {}
    today = days_of(pins, runner)
    if live is None or (old := live.pins) is None:
        return {"pins": int(today.total.pins), "pin_days": today.span, "pin_stride": 0}

    def added_share() -> float:
        matching = Matching(live.catalogue, new.catalogue)
        return 0.0 if matching.is_unchanged(old, pins) else PairSample(matching, old, pins, runner).added_share()

    return account(live, days_of(old, runner), today, added_share).marks(today)


def _lost_rows(settled: Account, old: Days, new: Days) -> Iterator[str]:
    count = new.total.pins
    if count < LEAST_OF_PEAK * settled.peak or count < LEAST_OF_ANY_DAY * old.total.pins:
        yield f"gives {count:,} pins, down from {max(settled.peak, old.total.pins):,}"
    elif settled.held.pins < LEAST_OF_OWED * settled.owed.pins:
        lost = settled.owed.pins - settled.held.pins
        yield f"gives {count:,} pins, and lacks {lost:,.0f} of the live version's {old.total.pins:,}"
    elif new.last and old.after(new.last + 1).pins > FEW:  # under a window, the newest pins are all that counts
        yield f"ends on {np.datetime64(new.last, 'D')}, and the live version's pins on {np.datetime64(old.last, 'D')}"


def _lost_names(comparison: Comparison, settled: Account, old: Days, new: Days) -> Iterator[str]:
    """Old rows must keep their users and boards, and new rows must not all come without."""
    rows_held = settled.held.pins / max(settled.owed.pins, 1)
    for role, field in (("user", "with_user"), ("board", "with_board")):
        name = getattr(comparison.config.input.columns, role)
        owed = getattr(settled.owed, field)
        held = getattr(settled.held, field)
        named_share = getattr(old.total, field) / old.total.pins
        added_share = getattr(settled.added, field) / max(settled.added.pins, 1)
        if named_share and not getattr(new.total, field):
            yield f"the column {name!r} is gone or empty"
        elif held < LEAST_STILL_NAMED * rows_held * owed - 1:
            yield f"the column {name!r} has gone blank in {1 - held / owed:.0%} of the rows that had a value"
        elif settled.added.pins > FEW_ADDED and added_share < LEAST_OF_ANY_DAY * named_share:
            yield f"the column {name!r} is empty in nearly all of the {settled.added.pins:,.0f} new rows"


def _lost_items(old: Pins, new: Pins) -> Iterator[str]:
    before, after = (len(pins.item) / (len(pins.item) + pins.unknown) for pins in (old, new))
    if after < LEAST_KNOWN * before:
        yield f"only {after:.0%} of the pins are of known items, down from {before:.0%}"


def _lost_values(comparison: Comparison, old: Pins, new: Pins, old_days: Days, new_days: Days) -> Iterator[str]:
    """Find the columns that have become constant, or that have another value in every row."""
    names = comparison.config.input.columns
    if old.time is not None and new.time is None:
        yield f"the column {names.time!r} is gone or unreadable"
    elif old_days.span > 1 and len(new_days.day) == 1 and new_days.total.pins > old_days.total.pins / 2:
        yield f"the column {names.time!r} has a single day, down from {len(old_days.day):,}"
    if names.weight and old.history and new.history and old.history.weights_vary and not new.history.weights_vary:
        yield f"the column {names.weight!r} has one value in all of its cells"
    if cause := lost_variety(_some(old.board), _some(new.board)):
        yield f"the column {names.board!r} {cause}"
    elif _stopped_sharing(len(old.item), old.boards, len(new.item), new.boards):
        yield f"the column {names.board!r} now has another value for nearly every pin"
    elif old.user is not None and new.user is not None:
        if cause := lost_variety(_some(old.user), _some(new.user)):
            yield f"the column {names.user!r} {cause}"
        elif _stopped_sharing(old.boards, old.users, new.boards, new.users - new.guests) and new_days.total.with_board:
            yield f"the column {names.user!r} now has another value for nearly every board"


def _stopped_sharing(old_members: int, old_owners: int, new_members: int, new_owners: int) -> bool:
    return new_members > FEW and old_owners < LEAST_OF_PEAK * old_members and new_owners > 0.99 * new_members


def _some(column: Table) -> Array:
    """Return evenly spread runs of a column of the stored pins, which touch few pages."""
    starts = np.linspace(0, len(column), SAMPLE_RUNS, endpoint=False).astype(np.int64)
    return column.take(np.unique((starts[:, None] + np.arange(RUN_PINS)) % len(column)), axis=0)
