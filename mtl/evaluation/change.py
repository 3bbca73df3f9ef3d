"""Means with their intervals, and paired t-tests between them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from mtl.model import Array

CONFIDENCE = 0.99


@dataclass(frozen=True)
class Change:
    """Means in percent. Margins are half the width of a 99% interval, and None for a single query."""

    before: float
    after: float
    baseline: float  # chance for labels, the most-pinned items for pins
    gain: float | None  # percent of `before`
    before_margin: float | None
    after_margin: float | None
    difference_margin: float | None
    p: float | None  # two-sided

    @classmethod
    def of(cls, before: Array, after: Array, baseline: Array) -> "Change":
        """From one value of each per query."""
        first, second = Score.of(before, after), Score.of(after, after)
        gain = 100 * first.lead / first.mean if first.mean else None
        margins = first.margin, second.margin, first.lead_margin
        return cls(first.mean, second.mean, float(baseline.mean()), gain, *margins, first.p)

    @property
    def verdict(self) -> str:
        return _verdict(self.after - self.before, self.p, "no clear change")


@dataclass(frozen=True)
class Score:
    """The mean of some lists in percent, and the index's lead over it. Margins are as in `Change`."""

    mean: float
    margin: float | None
    lead: float
    lead_margin: float | None
    p: float | None  # two-sided

    @classmethod
    def of(cls, theirs: Array, ours: Array) -> "Score":
        leads = ours - theirs
        p = min(1.0, 2 * min(one_tailed_p(ours, theirs), one_tailed_p(theirs, ours))) if len(ours) > 1 else None
        return cls(float(theirs.mean()), _margin(theirs), float(leads.mean()), _margin(leads), p)

    @property
    def verdict(self) -> str:
        """Of the index."""
        return _verdict(self.lead, self.p, "no clear difference")


def one_tailed_p(higher: Array, lower: Array) -> float:
    """A paired t-test of the claim that the first is higher."""
    gains = higher - lower
    if not (error := _standard_error(gains)):
        return float(gains.mean() <= 0)
    return float(stdtr(len(gains) - 1, -gains.mean() / error))


def _verdict(lead: float, p: float | None, unclear: str) -> str:
    return unclear if p is None or p >= 1 - CONFIDENCE else "better" if lead > 0 else "worse"


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _margin(values: Array) -> float | None:
    return float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * _standard_error(values) if len(values) > 1 else None
