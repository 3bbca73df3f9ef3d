"""Counts the rows of the pins day by day, before any window or fading, for the next run's check."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mtl.inputs.times import DAY
from mtl.model import Array, PinHistory


class Tally(NamedTuple):
    """What a task counted in one piece."""

    history: PinHistory
    weight_range: tuple[float, ...]  # the least and the greatest; empty without weights


def tally(table: pa.Table, has_user: Array, has_board: Array) -> Tally:
    """Count a piece of pins. `has_user` and `has_board` say for each row whether it names one."""
    seconds = table["time"].to_numpy() if "time" in table.column_names else np.zeros(len(table))
    days = np.nan_to_num(seconds) // DAY
    weights = table["weight"].to_numpy() if "weight" in table.column_names else None
    weight_range = () if weights is None else (float(weights.min()), float(weights.max()))
    return Tally(PinHistory.of(days, np.ones(len(table)), has_user, has_board), weight_range)


def joined(tallies: Sequence[Tally], newest: float | None, roles: Container[str]) -> PinHistory:
    """Add up the pieces. `newest` is the time from which ages count, or None if there are no usable times."""
    parts = [one.history for one in tallies]
    days = np.concatenate([part.day for part in parts])
    days = np.zeros_like(days) if newest is None else np.minimum(days, newest // DAY)
    pins = np.concatenate([part.pins for part in parts])
    with_user = np.concatenate([part.with_user for part in parts])
    with_board = np.concatenate([part.with_board for part in parts])
    weights = {weight for one in tallies for weight in one.weight_range}
    return PinHistory.of(days, pins, with_user * ("user" in roles), with_board * ("board" in roles), len(weights) > 1)
