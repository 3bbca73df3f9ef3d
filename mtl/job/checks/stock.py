"""Judges the column `eligible`. Stock may change freely, but its cells may not go blank or turn over as one."""

from collections.abc import Iterator

import numpy as np

from mtl.job.checks.columns import MOST_EMPTIED
from mtl.job.checks.comparison import Comparison
from mtl.job.checks.finding import ALLOW_CHANGE, ALLOW_SHRINK, Finding, Flag
from mtl.model import Array, Catalogue

MOST_FLIPPED = 0.9  # of the eligible items and of the others, both at once
FEW = 30


def judge(comparison: Comparison) -> Iterator[Finding]:
    old = comparison.old
    new = comparison.new
    name = comparison.config.input.columns.eligible

    def finding(cause: str, flag: Flag = ALLOW_SHRINK) -> Finding:
        return comparison.finding("items", f"the column {name!r} {cause}", flag, doubts_rules=True)

    if new.eligible is None:
        if old.eligible is not None:  # under any name, since a forgotten setting must not show what is sold out
            yield finding("is gone or empty")
        return
    if old.eligible is None:
        if not new.eligible[:].any():
            yield finding("leaves no item eligible")
        return
    if comparison.is_unchanged(old.eligible, new.eligible):
        return

    was_eligible = old.eligible[:][comparison.shared.old]
    flipped = was_eligible != new.eligible[:][comparison.shared.new]
    sides = [side for side in (was_eligible, ~was_eligible) if side.any()]
    was_blank = _blanks(old)[comparison.shared.old]
    # In a column that was often blank, a blank is one of its two values.
    if was_blank.sum() < MOST_EMPTIED * len(was_blank):
        emptied = flipped & ~was_blank & _blanks(new)[comparison.shared.new]
        if any(emptied[side].mean() > MOST_EMPTIED for side in sides):
            examples = comparison.such_as(np.flatnonzero(emptied))
            yield finding(f"has gone blank, which changes whether {emptied.sum():,} items are shown{examples}")
    if len(sides) == 2 and all(side.sum() > FEW and flipped[side].mean() > MOST_FLIPPED for side in sides):
        examples = comparison.such_as(np.flatnonzero(flipped))
        yield finding(f"says the opposite of the live version's for {flipped.sum():,} items{examples}", ALLOW_CHANGE)


def _blanks(catalogue: Catalogue) -> Array:
    if catalogue.eligible_blank is None:
        return np.zeros(len(catalogue.ids), bool)
    return catalogue.eligible_blank[:]
