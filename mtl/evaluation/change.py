"""One measure before and after re-ranking, with a paired t-test."""

from dataclasses import dataclass

import numpy as np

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
        first, second = float(before.mean()), float(after.mean())
        gain = 100 * (second - first) / first if first else None
        difference = after - before
        margins = _margin(before), _margin(after), _margin(difference)
        return cls(first, second, float(baseline.mean()), gain, *margins, _p_value(difference))

    @property
    def verdict(self) -> str:
        if self.p is None or self.p >= 1 - CONFIDENCE:
            return "no clear change"
        return "better" if self.after > self.before else "worse"


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _margin(values: Array) -> float | None:
    from scipy.special import stdtrit

    return float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * _standard_error(values) if len(values) > 1 else None


def _p_value(difference: Array) -> float | None:
    from scipy.special import stdtr

    if len(difference) < 2:
        return None
    if not (error := _standard_error(difference)):
        return float(not difference.any())
    return float(2 * stdtr(len(difference) - 1, -abs(difference.mean()) / error))
