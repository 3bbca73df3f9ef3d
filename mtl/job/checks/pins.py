"""Judges the pins."""

from collections.abc import Iterator

from mtl.job.checks.comparison import Comparison
from mtl.job.checks.finding import ALLOW_SHRINK, Finding
from mtl.job.checks.levels import LEAST_OF_PEAK


def judge(comparison: Comparison) -> Iterator[Finding]:
    old = comparison.live.pins
    new = comparison.today.pins
    if old is None or "pins" not in comparison.today.sources:
        return
    count = comparison.today.counts["pins"]
    if new is None or count < LEAST_OF_PEAK * len(old.item):
        yield comparison.finding("pins", f"gives {count:,} pins, down from {len(old.item):,}", ALLOW_SHRINK)
    elif old.user is not None and new.user is None:
        name = comparison.config.input.columns.user
        yield comparison.finding("pins", f"the column {name!r} is gone or empty", ALLOW_SHRINK)
