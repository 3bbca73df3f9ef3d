"""The scales of the pins' weights and times. Both come from histograms, so the order of the pins decides nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.model import Array, Pins, Table, spans
from mtl.runtime.workspace import Workspace

WEIGHT_CAP = 10  # times the 90th percentile
TASK_PINS = 2**19
HOUR = 3600
PERIODS = 10  # into which the pins are divided by time, each with about as many


@dataclass(frozen=True)
class WeightScale:
    """Caps weights, so that no one buys a list with a huge quantity, and brings their mean to 1."""

    cap: float = 1.0
    mean: float = 1.0

    @classmethod
    def of(cls, work: Workspace, pins: Pins) -> "WeightScale":
        if pins.weight is None:
            return cls()
        weights, counts = _histogram(work, pins.weight, _to_eight_bits)
        cap = WEIGHT_CAP * float(_quantiles(weights, counts, np.array([0.9]))[0])
        return cls(cap, float(np.average(np.minimum(weights, cap, dtype=float), weights=counts)))

    def apply(self, weights: Array) -> Array:
        return np.minimum(weights, self.cap, dtype=float) / self.mean


@dataclass(frozen=True)
class Timeline:
    """Counts a pin's age in half-lives. A half-life is as long as the latest of the `PERIODS`."""

    end: float  # seconds since 1970, of the hour that follows the newest pin
    half_life: float
    period_ages: list[float]  # the ages that separate the periods, from 0 upwards

    @classmethod
    def of(cls, work: Workspace, pins: Pins) -> "Timeline | None":
        """Return None for pins without times, or all of one hour."""
        if pins.time is None:
            return None
        hours, counts = _histogram(work, pins.time, _to_hours)
        if len(hours) < 2:
            return None
        end = (hours[-1] + 1) * HOUR
        starts = _quantiles(hours, counts, np.arange(1, PERIODS) / PERIODS) * HOUR
        durations = np.unique(end - starts)
        ages = (durations / durations[0]).astype(np.float32)
        return cls(float(end), float(durations[0]), [0.0, *ages.tolist()])

    def ages(self, times: Array) -> Array:
        return (self.end - times) / self.half_life


def _histogram(work: Workspace, values: Table, rounding: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return the distinct rounded values in ascending order, and how often each occurs."""
    parts = work.map(partial(_count_values, values, rounding), spans(len(values), TASK_PINS))
    found, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    distinct, places = np.unique(found, return_inverse=True)
    return distinct, np.bincount(places, counts)


def _count_values(values: Table, rounding: Callable[[Array], Array], rows: slice) -> tuple[Array, Array]:
    return np.unique(rounding(values[rows]), return_counts=True)


def _quantiles(values: Array, counts: Array, shares: Array) -> Array:
    return values[np.searchsorted(counts.cumsum(), np.floor(shares * counts.sum()), "right")]


def _to_eight_bits(weights: Array) -> Array:
    """Round float32 to eight binary digits."""
    return ((weights.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def _to_hours(times: Array) -> Array:
    return np.floor(times / HOUR)
