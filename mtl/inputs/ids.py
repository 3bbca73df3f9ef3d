"""Ids as Arrow text: conversion, repeats and matching."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import Place
from mtl.inputs.clues import Clues
from mtl.inputs.spread import Spread
from mtl.inputs.texts import TEXT, from_texts, to_texts
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace

# How databases, pandas, JavaScript and spreadsheets write a missing value. R's NA is also a country and a region.
SURE_NULLS = (r"\N", "NULL", "null", "(null)", "None", "nan", "NaN", "<NA>", "N/A", "n/a", "#N/A", "#REF!", "undefined")
NULLS = (*SURE_NULLS, "NA")
ROUNDED = "went through floating point, and may have lost digits; export the column as text or as integers"
CODE = re.compile(rb"[\w-]+")
VOCABULARY = 1000


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def plain_values(column: pa.Array) -> pa.Array:
    """The values behind a dictionary, a view or an extension type."""
    if isinstance(column.type, pa.BaseExtensionType):
        return plain_values(column.storage)
    if pa.types.is_dictionary(column.type):
        return plain_values(column.dictionary).take(column.indices)
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        return column.cast(TEXT if pa.types.is_string_view(column.type) else pa.large_binary())
    return column


def as_text(values: np.ndarray | Sequence[pa.Array], name: str) -> pa.ChunkedArray:
    """An array, or the chunks of a column, as text, with "" for a missing value."""
    if isinstance(values, np.ndarray):
        values = [
            pa.array(values.astype(values.dtype.newbyteorder("=")) if values.dtype.kind in "iuf" else values.tolist())
        ]
    return pa.chunked_array([_as_text(chunk, name).fill_null("") for chunk in values], TEXT)


def _as_text(column: pa.Array, name: str) -> pa.Array:
    kind = column.type
    if pa.types.is_floating(kind):
        # 7.0 is "7", as it was before a null made it a float.
        numbers = column.to_numpy(zero_copy_only=False)
        if len(large := numbers[np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)]):
            raise InputError(f"{name}: {large[0]:.17g} {ROUNDED}")
        whole = numbers == np.floor(numbers)
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(TEXT)
        return pc.if_else(whole, integers, pa.array(numbers, mask=whole | np.isnan(numbers)).cast(TEXT))
    if pa.types.is_decimal(kind) and kind.scale > 0:
        return pc.replace_substring_regex(column.cast(TEXT), r"\.0+$|E-\d+$", "")
    try:
        if kind != pa.binary(16):
            return column.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    try:
        cells = column.cast(pa.binary(16)).to_pylist()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"{name}: values of type {kind} cannot serve as text") from None
    return pa.array(
        [cell and (cell.decode() if CODE.fullmatch(cell) else str(UUID(bytes=cell))) for cell in cells], TEXT
    )


def without_nulls(
    column: pa.ChunkedArray, marks: Sequence[str], clues: Clues | None = None, role: str = ""
) -> pa.ChunkedArray:
    """The column with "" for each of the marks. Among numbers, every mark of a missing value counts."""
    if others := [mark for mark in NULLS if mark not in marks]:
        has_words, matters = (first_true(test) is not None for test in (_is_word(column), _is_in(others, column)))
        marks = marks if (clues or Clues()).holds(f"words in {role}", has_words, matters) else [*marks, *others]
    return pc.if_else(marked, "", column) if pc.any(marked := _is_in(marks, column)).as_py() else column


def unrounded(column: pa.ChunkedArray, place: Place, clues: Clues, role: str) -> pa.ChunkedArray:
    """Undo, or refuse, what a passage through floating point did to a column of whole numbers."""
    if not _may_be_floats(column):
        return column
    if (row := first_true(_is_rounded(column))) is not None:
        raise InputError(f"{place(row)}: {column[row].as_py()} {ROUNDED}")
    return column if clues.holds(f"points in {role}", _has_points(column)) else _without_points(column)


def cleaned_ids(ids: Spread, place: Place) -> Spread:
    """A table's ids, with whole numbers written as such. "None" and "null" are ids only in a vocabulary."""
    row = ids.first(partial(_is_in, NULLS))
    if row is not None and ids.first(_is_word) is not None:
        row = ids.first(partial(_is_in, SURE_NULLS))
    if row is not None and ids.vector(pc.utf8_is_alpha).sum() < max(VOCABULARY, len(ids) / 2):
        raise InputError(f"{place(row)}: the id is {ids[row]!r}, which marks a missing value")
    if not any(ids.map(_may_be_floats)):
        return ids
    if (row := ids.first(_is_rounded)) is not None:
        raise InputError(f"{place(row)}: {ids[row]} {ROUNDED}")
    return ids if any(ids.map(_has_points)) else ids.changed(_without_points)


def check_ids(ids: Spread, place: Place, ordered: bool = False) -> np.ndarray:
    """Refuse an id that is empty, too long or repeated. If `ordered`, returns the rows in the order of their ids."""
    if (row := ids.first(lambda some: pc.equal(some, ""))) is not None:
        raise InputError(f"{place(row)}: the id is empty")
    if (row := ids.first(lambda some: pc.greater(pc.binary_length(some), limits.MAX_ID_BYTES))) is not None:
        raise InputError(f"{place(row)}: the id is longer than the limit of {limits.MAX_ID_BYTES:,} bytes")
    firsts, order = ids.firsts(ordered)
    if (repeats := firsts != np.arange(len(ids), dtype=firsts.dtype)).any():
        row = int(repeats.argmax())
        raise InputError(f"{place(row)}: the id {ids[row]!r} is repeated (first at {place(int(firsts[row]))})")
    return order


def clean_ids(column: pa.ChunkedArray, place: Place) -> pa.ChunkedArray:
    """`cleaned_ids` and `check_ids` in memory."""
    with thread_runner() as runner:
        ids = cleaned_ids(Spread.of(Workspace(runner), to_texts(column)), place)
        check_ids(ids, place)
        return from_texts(ids.stored("ids"))


def _is_in(marks: Sequence[str], column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(marks, TEXT))


def _is_word(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_not(pc.match_substring_regex(column, r"[^\d.]"), _is_in(NULLS, column))


def _may_be_floats(column: pa.ChunkedArray) -> bool:
    return any(b"." in text or b"+" in text for text in (bytes(to_texts(some).data[:].data) for some in column.chunks))


def _is_rounded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(column, r"^-?(\d([.,]\d+)?[eE]\+\d+|(9\d{15}|\d{17,})\.0)$")


def _has_points(column: pa.ChunkedArray) -> bool:
    return not pc.all(pc.match_substring_regex(column, r"^(-?\d+\.0+|[^.]*)$"), min_count=0).as_py()


def _without_points(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(column, r"\.0+$", "")


def first_true(mask: pa.ChunkedArray) -> int | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else row


def first_failing(column: pa.Array | pa.ChunkedArray, convert: Callable[[Any], object]) -> int:
    """The row that makes a conversion of the whole column fail. Arrow names only the value."""

    def fails(row: int) -> bool:
        try:
            convert(column[: row + 1])
        except pa.ArrowInvalid:
            return True
        return False

    return bisect_left(range(len(column)), True, key=fails)


def find(wanted: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """The row of each wanted id, or -1. `ids` are distinct."""
    if len(wanted) == len(ids) and pc.all(pc.equal(wanted, ids)).as_py():  # it spares a hash table of all ids
        return np.arange(len(ids), dtype=np.int32)
    return pc.index_in(wanted, ids.cast(wanted.type)).fill_null(-1).to_numpy()


def check_overlap(name: str, wanted: Any, rows: np.ndarray, ids: Any, ids_name: str, possible: int) -> None:
    """`wanted` and `ids` are any columns of text. They are read only for the message."""
    if (matched := int((rows >= 0).sum())) < len(rows):
        check_matched(name, matched, len(rows), possible, str(wanted[int(rows.argmin())]), ids_name, str(ids[0]))


def check_matched(name: str, matched: int, rows: int, possible: int, unknown: str, ids_name: str, known: str) -> None:
    """Refuse two files whose ids hardly meet: they are written differently, or are of different things."""
    if matched < limits.MIN_MATCHED_SHARE * possible:
        raise InputError(
            f"{name}: only {matched:,} of {rows:,} rows name a known item. It has ids such as {unknown!r}, "
            f"while {ids_name} has ids such as {known!r}"
        )


def misspelt(unknown: Spread, ids: Spread) -> tuple[str, str] | None:
    """If most of these distinct ids are known ones in another case, or without their leading zeros, one such pair."""
    loose, known = (column.changed(lambda some: pc.utf8_ltrim(pc.utf8_lower(some), "0")) for column in (unknown, ids))
    rows = known.find(loose)
    if 2 * len(found := np.flatnonzero(rows >= 0)) <= len(rows):
        return None
    return unknown[int(found[0])], ids[int(rows[found[0]])]


def check_spelling(name: str, spellings: tuple[str, str] | None) -> None:
    if spellings:
        raise InputError(
            f"{name}: has the unknown id {spellings[0]!r}, where the collection has {spellings[1]!r}",
            "write ids exactly alike, since a spreadsheet drops leading zeros; or remove the row",
        )
