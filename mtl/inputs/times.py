"""The times of pins."""

import logging
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from mtl.errors import InputError
from mtl.inputs.checks import Place
from mtl.inputs.clues import Clues
from mtl.model import Array

log = logging.getLogger("mtl")
DAY = 86400
STRAY_SHARE = 0.01
MINUTES = r"^(?P<hour>.*?\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?P<rest>.*)$"
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d{4}")


class Periods(NamedTuple):
    """All that is needed of many times, for each day or shorter period that has any. They ascend."""

    number: Array
    pins: Array
    earliest: Array
    latest: Array
    row: Array  # the first

    @classmethod
    def of(cls, times: Array, rows: Array, length: float) -> "Periods":
        return cls.joined([cls(np.floor(times / length), np.ones(len(times), np.int64), times, times, rows)])

    @classmethod
    def joined(cls, parts: Sequence["Periods"]) -> "Periods":
        number, *columns = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        encoded = pc.dictionary_encode(pa.array(number))
        codes, numbers = encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_numpy()
        merged = [numbers]
        for values, merge in zip(columns, (np.add, np.minimum, np.maximum, np.minimum), strict=True):
            start = 0 if merge is np.add else values.max() if merge is np.minimum else values.min()
            merged.append(np.full(len(numbers), start, values.dtype))
            merge.at(merged[-1], codes, values)
        return cls(*merged).only(np.argsort(numbers))

    def only(self, which: Array) -> "Periods":
        return Periods(*(values[which] for values in self))


def parse_times(cells: pa.ChunkedArray, clues: Clues) -> np.ndarray:
    """Whole seconds since 1970, as float64, with NaN for at least the first that is unreadable. No zone is UTC."""
    seconds = _typed(cells)
    return _written(cells.cast(pa.large_string()).fill_null(""), clues) if seconds is None else seconds


def unreadable_time(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: the time {cell!r} is not in a form that has one meaning",
        "write 2024-01-31, 2024-01-31T09:30:00Z, or Unix time",
    )


def newest_time(periods: Periods, span: float, place: Place) -> float:
    """The time from which ages count. The few pins of a wrong clock lie after it, so that they age no other."""
    total, others = periods.pins.sum(), periods
    future = periods.only(is_future := periods.latest > time.time() + DAY)
    if 2 * (count := future.pins.sum()) <= total:  # or else the collection keeps a calendar of its own
        if count > max(1, STRAY_SHARE * total):
            where, day = place(int(future.row.min())), _day(future.latest[future.row.argmin()])
            raise InputError(f"{where}: is the first of {count:,} pins from the future ({day})")
        others = periods.only(~is_future)
    newest = others.latest[-1]
    for gap in np.flatnonzero(others.earliest[1:] - others.latest[:-1] > span)[::-1][:8]:
        before = others.pins[: gap + 1][others.latest[: gap + 1] >= others.latest[gap] - span]
        if others.pins[gap + 1 :].sum() <= STRAY_SHARE * before.sum():
            newest = others.latest[gap]
    if len((late := periods.only(periods.latest > newest)).row):
        words = place(int(late.row.min())), _day(late.latest[late.row.argmin()]), late.pins.sum(), _day(newest)
        log.warning("%s: is dated %s, far after the other pins; %d such pins count as of %s", *words)
    return float(newest)


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("M8[D]"))


def _typed(cells: pa.ChunkedArray) -> np.ndarray | None:
    """The quick way, for a column that is all of one type that Arrow knows."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp("s"), safe=False).cast(pa.int64()).to_numpy().astype(float)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells[:1].cast(pa.float64(), safe=False)  # a failing cast is slow, so one cell goes first
        seconds = _unix(cells.cast(pa.float64(), safe=False).to_numpy())
        return None if np.isnan(seconds).any() else seconds
    for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells[:1].cast(kind)
            return _typed(cells.cast(kind))
    return None


def _unix(numbers: np.ndarray) -> np.ndarray:
    """From seconds to nanoseconds, the size shows the unit between 1973 and 2286. 20240131 is too small for any."""
    seconds = np.full(len(numbers), np.nan)
    for unit in 1, 1e3, 1e6, 1e9:
        fits = (numbers >= 1e8 * unit) & (numbers < 1e10 * unit)
        seconds[fits] = numbers[fits] // unit
    return seconds


def _written(cells: pa.ChunkedArray, clues: Clues) -> np.ndarray:
    """dateutil is slow, so it reads each distinct hour once, and minutes and seconds are added."""
    is_unix = pc.match_substring_regex(cells, r"^(\d{9,13}|\d{15,19})(\.\d*)?$")
    unix = _unix(pc.if_else(is_unix, cells, "nan").cast(pa.float64()).to_numpy())
    cells = pc.if_else(is_unix, "", cells).combine_chunks()
    pieces = pc.extract_regex(cells, MINUTES)
    hour, minute, second, rest = (pc.struct_field(pieces, at) for at in range(4))
    hours = pc.binary_join_element_wise(hour, rest, pa.scalar(":00", cells.type))
    encoded = pc.dictionary_encode(pc.coalesce(hours, cells))
    texts = encoded.dictionary.to_pylist()
    pairs = [(int(found[1]), int(found[2])) for found in map(YEAR_LAST.search, texts) if found]
    day_first, day_second = (
        clues.holds(f"day at {at}", any(pair[at] > 12 for pair in pairs), bool(pairs)) for at in (0, 1)
    )
    order = day_first if day_first != day_second else None
    seconds = np.full(len(texts), np.nan)
    for at, text in enumerate(texts):
        seconds[at] = _parse(text, order)
        if text and np.isnan(seconds[at]):
            break
    minutes, extra = (pc.utf8_lpad(part.fill_null(""), 2, "0").cast(pa.int64()).to_numpy() for part in (minute, second))
    return np.where(is_unix.to_numpy(), unix, seconds[encoded.indices.to_numpy()] + 60 * minutes + extra)


@lru_cache(maxsize=1 << 16)  # each batch of rows may hold every hour
def _parse(text: str, day_first: bool | None) -> float:
    """NaN unless the text gives the whole date, and leaves no doubt which number is the day."""
    numbers = YEAR_LAST.search(text)
    in_doubt = numbers and day_first is None and int(numbers[1]) != int(numbers[2])
    if (
        in_doubt
        or len(text) > 100
        or not re.search(r"(?<![-+\d])\d{4}|[a-zA-Z]-\d{4}|\d-\d\d?-\d{4}|^\d\d-\w{3}-", text)
    ):
        return np.nan
    text = re.sub(r"(GMT|UTC)(?=[-+])| \(.*\)$", "", text)  # dateutil would reverse the sign of JavaScript's GMT+0100
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=bool(numbers and day_first), tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        return one.replace(tzinfo=one.tzinfo or UTC).timestamp() if one == other else np.nan
    except (ValueError, ArithmeticError):
        return np.nan


def _zone(name: str | None, offset: int | None) -> tzinfo:
    if name and offset is None:
        raise ValueError(f"{name} is the name of several zones")
    return timezone(timedelta(seconds=offset or 0))
