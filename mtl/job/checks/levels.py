"""Judges the set of ids, and counts that must not collapse.

Each count is held against its highest value since `--allow-shrink` last published, so that a slow loss adds up.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mtl.errors import DamagedIndexError
from mtl.index import Index
from mtl.job.checks.columns import CODED, MOST_LABELS_WITHHELD
from mtl.job.checks.comparison import Comparison, is_same, such_as
from mtl.job.checks.finding import ALLOW_CHANGE, ALLOW_SHRINK, Finding
from mtl.model import Catalogue

LEAST_OF_PEAK = 2 / 3
LEAST_OF_LIVE = 3 / 4  # of the items, in one run
MOST_CUT = 0.08  # of the items, from the end of the file. A lost item costs its own list, and its places in others
LEAST_SHARED = 1 / 2
FEW = 30  # so few pairs or cells are kept by hand, and may all go at once
RULES = ("eligible", "blocked", "group", "scope")


def levels_of(catalogue: Catalogue) -> dict[str, int]:
    """Count the items, the eligible ones, the blocked pairs and the filled cells of each coded column."""
    levels = {"items": len(catalogue.ids)}
    if catalogue.eligible is not None:
        levels["eligible"] = int(np.count_nonzero(catalogue.eligible[:]))
    if catalogue.blocked is not None:
        levels["blocked"] = len(catalogue.blocked)
    for role, field in CODED.items():
        if (codes := getattr(catalogue, field)) is not None:
            levels[role] = int(np.count_nonzero(codes[:] >= 0))
    return levels


def high_water(new: Index, live: Index | None) -> dict[str, int]:
    """Return the highest value of each of a new version's levels. Without `live`, they start afresh."""
    peaks = {} if live is None else _peaks(live)
    return {name: max(level, peaks.get(name, 0)) for name, level in levels_of(new.catalogue).items()}


def judge(comparison: Comparison) -> Iterator[Finding]:
    peaks = _peaks(comparison.live)
    if findings := list(_judge_ids(comparison, peaks["items"])):
        yield from findings
        return  # the other levels follow from it
    if is_same(comparison.old, comparison.new):
        return
    levels = levels_of(comparison.new)
    if "blocked" in comparison.today.sources:
        levels.setdefault("blocked", 0)
    for name, level in levels.items():
        peak = peaks.get(name, 0)
        least = 1 - MOST_LABELS_WITHHELD if name == "label" else LEAST_OF_PEAK
        if level < least * peak and (peak > FEW or name == "eligible"):
            yield _collapse(comparison, name, level, peak)


def _peaks(live: Index) -> dict[str, int]:
    levels = {"items": len(live)}
    with suppress(DamagedIndexError):
        levels = levels_of(live.catalogue)
    recorded = live.manifest.get("high_water", {})
    return {name: max(level, recorded.get(name, 0)) for name, level in levels.items()}


def _judge_ids(comparison: Comparison, peak: int) -> Iterator[Finding]:
    if comparison.same_ids:
        return
    live = comparison.live
    count = len(comparison.new.ids)
    key = next(iter(comparison.today.sources))  # the items, or else the first descriptor
    gone = np.delete(np.arange(len(live)), comparison.shared.old)
    examples = f"{len(gone):,} ids are gone{such_as(live.catalogue, gone)}"
    if count < max(LEAST_OF_LIVE * len(live), LEAST_OF_PEAK * peak):
        before = peak if count < LEAST_OF_PEAK * peak else len(live)
        cause = f"gives {count:,} items, down from {before:,}: {examples}"
        yield comparison.finding(key, cause, ALLOW_SHRINK, doubts_rules=True)
    elif len(gone) > MOST_CUT * len(live) and _is_cut_short(comparison):
        cause = f"is cut short, and gives {count:,} items: {examples}"
        yield comparison.finding(key, cause, ALLOW_SHRINK, doubts_rules=True)
    if len(comparison.shared.old) < LEAST_SHARED * min(count, len(live)):
        cause = f"has other ids than the live version: {examples}"
        yield comparison.finding(key, cause, ALLOW_CHANGE, doubts_rules=True)


def _is_cut_short(comparison: Comparison) -> bool:
    """Items retire from anywhere in a file. A cut takes the last rows, and leaves none after them."""
    shared = comparison.shared
    if not len(shared.old) or shared.new[-1] != len(comparison.new.ids) - 1:
        return False
    return bool(len(comparison.old.ids) - 1 - shared.old[-1] > MOST_CUT * len(comparison.old.ids))


def _collapse(comparison: Comparison, name: str, level: int, peak: int) -> Finding:
    words = {"eligible": "eligible items", "blocked": "blocked pairs"}.get(name, f"items with a {name}")
    cause = f"gives {level:,} {words}, down from {peak:,}"
    old = comparison.old.eligible
    new = comparison.new.eligible
    if name == "eligible" and old is not None and new is not None:
        withdrawn = old[:][comparison.shared.old] & ~new[:][comparison.shared.new]
        cause += f": {withdrawn.sum():,} are newly hidden{comparison.such_as(np.flatnonzero(withdrawn))}"
    key = "blocked" if name == "blocked" else "items"
    return comparison.finding(key, cause, ALLOW_SHRINK, doubts_rules=name in RULES)
