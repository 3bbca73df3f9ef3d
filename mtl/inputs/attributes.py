"""Columns of the items, such as brand and price, as numbers or as hashes of words."""

import logging
from collections.abc import Mapping
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.amounts import Amounts, read_amounts
from mtl.inputs.checks import Place
from mtl.inputs.ids import NULLS
from mtl.inputs.numbers import PLAIN_NUMBERS, usual_mark
from mtl.inputs.spread import Spread
from mtl.inputs.texts import TEXT, hashes_of
from mtl.model import Array, Attributes
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")
MAX_STRAY_SHARE = 0.1  # of the cells, or of the distinct values, that may be words in a column of numbers
WORD_MASK = np.uint64(2**24 - 1)  # float32 holds whole numbers of 24 bits exactly
NO_NUMBER = (*NULLS, "-", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "#DIV/0!", "#VALUE!", "#NUM!", "#NAME?")


class _Column:
    """One column's distinct values. Each is read once, however many items have it."""

    def __init__(self, name: str, cells: Spread, place: Place) -> None:
        self.name = name
        self.place = place
        self.codes, self.first_rows = cells.encode()
        self.distinct = cells.take(self.first_rows)
        self.counts = np.bincount(self.codes[self.codes >= 0])

    def first_of(self, chosen: Array) -> str:
        """Name the first of the chosen distinct values and its place, for a message."""
        code = int(chosen.argmax())
        return f"{self.place(int(self.first_rows[code]))}: {self.name} is {self.distinct[code][:60]!r}"

    def by_row(self, values: Array) -> Array:
        """Give each row the float32 of its distinct value, and NaN to a blank."""
        return np.append(values, np.nan).astype(np.float32)[self.codes]


def read_attributes(work: Workspace, columns: Mapping[str, Spread], place: Place, delimiter: str) -> Attributes | None:
    """Read columns of trimmed text, given by name. The `delimiter` of their file suggests a decimal mark."""
    if not columns:
        return None
    rows = len(next(iter(columns.values())))
    values = np.empty((rows, len(columns)), np.float32)
    is_number = []
    for position, (name, cells) in enumerate(columns.items()):
        column = _Column(name, cells, place)
        numbers = _as_numbers(column, delimiter)
        is_number.append(numbers is not None)
        values[:, position] = column.by_row(column.distinct.vector(_word_hashes) if numbers is None else numbers)
        log.info("the attribute %s holds %s", name, "words" if numbers is None else "numbers")
    return Attributes(list(columns), is_number, work.put("attributes", values))


def take_attributes(work: Workspace, attributes: Attributes, rows: Array) -> Attributes:
    """Give the attributes of these rows, with blanks for -1."""
    values = attributes.values[:][rows]
    values[rows < 0] = np.nan
    return Attributes(attributes.names, attributes.is_number, work.put("attributes", values))


def _as_numbers(column: _Column, delimiter: str) -> Array | None:
    """Give the number that each distinct value is, or None for a column of words."""
    amounts = Amounts(*map(np.concatenate, zip(*column.distinct.map(read_amounts), strict=True)))
    is_amount = np.isfinite(amounts.with_point) | np.isfinite(amounts.with_comma)
    is_number = is_amount & _has_usual_unit(amounts.units, is_amount * column.counts)
    is_filled = ~column.distinct.vector(_marks_no_number)
    is_stray = is_filled & ~is_number
    if is_stray.any():
        strays = column.counts[is_stray].sum()
        share = strays / column.counts[is_filled].sum()
        fact = f"{column.first_of(is_stray)}, unlike the numbers in that column"
        is_lone = strays == 1 and share < 0.5  # in a small table, one cell is already a large share
        if not is_lone and min(share, is_stray.sum() / is_filled.sum()) > MAX_STRAY_SHARE:
            if share <= 0.5:
                log.warning("%s. With %d such cells, the whole column is read as words", fact, strays)
            return None
        log.warning("%s. It and all such cells, %d in all, count as missing", fact, strays)
    with_point = np.where(is_number, amounts.with_point, np.nan)
    with_comma = np.where(is_number, amounts.with_comma, np.nan)
    return _settle_decimal_mark(column, with_point, with_comma, delimiter)


def _has_usual_unit(units: Array, counts: Array) -> Array:
    """Tell which values have the commonest unit, or none. 14 oz and 2 lb cannot be compared."""
    kinds, kind_of = np.unique(units, return_inverse=True)
    usual = kinds[np.bincount(kind_of, counts * (units != 0)).argmax()]
    return (units == usual) | (units == 0)


def _settle_decimal_mark(column: _Column, with_point: Array, with_comma: Array, delimiter: str) -> Array:
    """Choose between two readings. A value such as 1,234 follows the mark that the other values show."""
    readings = {".": with_point, ",": with_comma}
    values = np.fmin(with_point, with_comma)
    is_doubtful = np.abs(with_point - with_comma) > 0
    has_one_reading = np.isnan(with_point) != np.isnan(with_comma)
    shown = [mark for mark, reading in readings.items() if np.isfinite(reading[has_one_reading]).any()]
    chosen = readings[shown[0] if shown else usual_mark(delimiter)]
    if not shown:  # a delimiter vouches for a decimal mark, but not for a thousands separator
        is_refused = is_doubtful & (np.abs(chosen) > np.minimum(np.abs(with_point), np.abs(with_comma)))
    else:
        is_refused = is_doubtful & (len(shown) > 1)
    if is_refused.any():
        raise InputError(
            f"{column.first_of(is_refused)}, which may have a decimal mark or a thousands separator",
            PLAIN_NUMBERS,
        )
    return np.where(is_doubtful, chosen, values)


def _marks_no_number(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.utf8_lower(cells), pa.array([mark.lower() for mark in NO_NUMBER], TEXT))


def _word_hashes(words: pa.ChunkedArray) -> Array:
    folded = pa.array([normalize("NFKC", word).casefold() for word in words.to_pylist()], TEXT)
    return hashes_of(folded) & WORD_MASK
