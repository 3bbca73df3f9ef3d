"""The times of pins."""

import logging
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from mtl.errors import InputError
from mtl.inputs.checks import Place

log = logging.getLogger("mtl")
DAY = 86400
STRAY_SHARE = 0.01
MINUTES = r"^(?P<hour>.*?\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?P<rest>.*)$"
YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d{4}")


def parse_times(cells: pa.ChunkedArray, place: Place) -> np.ndarray:
    """Whole seconds since 1970, as float64. A time without a zone is UTC."""
    seconds = _typed(cells)
    if seconds is None:
        seconds = _written(cells.cast(pa.large_string()).fill_null(""))
    if len(unread := np.flatnonzero(np.isnan(seconds))):
        row = int(unread[0])
        raise InputError(
            f"{place(row)}: the time {str(cells[row])[:60]!r} is not in a form that has one meaning. "
            "Write 2024-01-31, 2024-01-31T09:30:00Z, or Unix time"
        )
    return seconds


def without_strays(times: np.ndarray, span: float, place: Place) -> np.ndarray:
    """Times in which the few pins of a wrong clock count as the newest of the others, so that they age no other."""
    strays = times > time.time() + DAY
    if 2 * strays.sum() > len(times):  # the collection keeps a calendar of its own
        strays[:] = False
    elif strays.sum() > max(1, STRAY_SHARE * len(times)):
        row = int(strays.argmax())
        raise InputError(f"{place(row)}: is the first of {strays.sum():,} pins from the future ({_day(times[row])})")
    others = times[~strays]
    rest = len(others) - 1 - int(STRAY_SHARE * len(others))
    last = np.sort(np.partition(others, rest)[rest:])
    newest = last[-1]
    for gap in np.flatnonzero(np.diff(last) > span)[::-1][:8]:
        if len(last) - gap - 1 <= STRAY_SHARE * ((others >= last[gap] - span) & (others <= last[gap])).sum():
            newest = last[gap]
    if len(late := np.flatnonzero(times > newest)):
        words = place(int(late[0])), _day(times[late[0]]), len(late), _day(newest)
        log.warning("%s: is dated %s, far after the other pins; %d such pins count as of %s", *words)
    return np.minimum(times, newest)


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


def _written(cells: pa.ChunkedArray) -> np.ndarray:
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
    day_first, day_second = (any(pair[at] > 12 for pair in pairs) for at in (0, 1))
    order = day_first if day_first != day_second else None
    seconds = np.full(len(texts), np.nan)
    for at, text in enumerate(texts):
        seconds[at] = _parse(text, order)
        if text and np.isnan(seconds[at]):
            break
    minutes, extra = (pc.utf8_lpad(part.fill_null(""), 2, "0").cast(pa.int64()).to_numpy() for part in (minute, second))
    return np.where(is_unix.to_numpy(), unix, seconds[encoded.indices.to_numpy()] + 60 * minutes + extra)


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
