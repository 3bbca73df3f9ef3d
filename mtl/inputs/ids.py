"""Ids as Arrow text: conversion, repeats and matching."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import Place
from mtl.inputs.clues import Clues
from mtl.inputs.parts import Matrix
from mtl.model import Texts, lots_of, spans

TEXT = pa.large_string()
# How databases, pandas, JavaScript and spreadsheets write a missing value. R's NA is also a country and a region.
SURE_NULLS = (r"\N", "NULL", "null", "(null)", "None", "nan", "NaN", "<NA>", "N/A", "n/a", "#N/A", "#REF!", "undefined")
NULLS = (*SURE_NULLS, "NA")
ROUNDED = "went through floating point, and may have lost digits; export the column as text or as integers"
CODE = re.compile(rb"[\w-]+")
VOCABULARY = 1000
SLICE_ROWS = 1 << 16


def to_texts(column: pa.Array | pa.ChunkedArray) -> Texts:
    array = pa.concat_arrays(
        [pa.array([], pa.large_string()), *pa.chunked_array(column.cast(pa.large_string())).chunks]
    )
    offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1)
    return Texts(np.frombuffer(array.buffers()[2] or b"", np.uint8, offsets[-1]), offsets)


def from_texts(texts: Texts) -> pa.ChunkedArray:
    buffers = (pa.py_buffer(np.ascontiguousarray(table[:])) for table in (texts.offsets, texts.data))
    return pa.chunked_array([pa.LargeStringArray.from_buffers(len(texts), *buffers)])


def hashes_of(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """`lots_of`, without a second copy of all the text."""
    return np.concatenate([np.empty(0, np.uint64), *map(lots_of, _in_slices(column))])


def _in_slices(column: pa.Array | pa.ChunkedArray) -> Iterator[Texts]:
    return (to_texts(column[rows]) for rows in spans(len(column), SLICE_ROWS))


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


def without_nulls(column: pa.ChunkedArray, marks: Sequence[str]) -> pa.ChunkedArray:
    """The column with "" for each of the marks. Among numbers, every mark of a missing value counts."""
    marked = pc.is_in(column, pa.array([*NULLS, *marks], TEXT))
    if not pc.any(marked).as_py():
        return column
    others = pc.if_else(marked, "", column)
    if pc.all(pc.match_substring_regex(others, r"^[\d.]*$")).as_py():
        return others
    return pc.if_else(pc.is_in(column, pa.array(marks, TEXT)), "", column)


def unrounded(column: pa.ChunkedArray, place: Place, clues: Clues | None = None, role: str = "") -> pa.ChunkedArray:
    """Undo, or refuse, what a passage through floating point did to a column of whole numbers."""
    if not any(b"." in text or b"+" in text for text in (texts.data[:].tobytes() for texts in _in_slices(column))):
        return column
    if (
        row := first_true(pc.match_substring_regex(column, r"^-?(\d([.,]\d+)?[eE]\+\d+|(9\d{15}|\d{17,})\.0)$"))
    ) is not None:
        raise InputError(f"{place(row)}: {column[row].as_py()} {ROUNDED}")
    has_points = not pc.all(pc.match_substring_regex(column, r"^(-?\d+\.0+|[^.]*)$")).as_py()
    if (clues or Clues()).holds(f"points in {role}", has_points):
        return column
    return pc.replace_substring_regex(column, r"\.0+$", "")


def clean_ids(ids: pa.ChunkedArray, place: Place) -> pa.ChunkedArray:
    """A table's ids, checked. "None" and "null" are ids only in a vocabulary."""
    kept = without_nulls(ids, SURE_NULLS)
    if kept is not ids and (row := first_true(pc.not_equal(kept, ids))) is not None:
        words = pc.sum(pc.utf8_is_alpha(ids)).as_py()
        if words < max(VOCABULARY, len(ids) / 2):
            raise InputError(f"{place(row)}: the id is {ids[row].as_py()!r}, which marks a missing value")
    ids = unrounded(ids, place)
    check_ids(ids, place)
    return ids


def joined_ids(matrix: Matrix, found: Sequence[pa.ChunkedArray | None]) -> Texts | None:
    """The ids of each part as one column, checked. Doubtful ones come as they are, unless they only count the rows."""
    chunks = []
    for part, ids in zip(matrix.parts, found, strict=True):
        if ids is None:
            raise InputError(f"{part.header.name}: has no ids, but other parts of {matrix.name} have")
        chunks += ids.chunks
    column = pa.chunked_array(chunks, TEXT)
    if matrix.parts[0].header.doubt:
        return None if _counts_rows(column) else to_texts(column)
    if matrix.parts[0].header.verbatim:
        check_ids(column, matrix.place)
        return to_texts(column)
    return to_texts(clean_ids(column, matrix.place))


def _counts_rows(column: pa.ChunkedArray) -> bool:
    """Whether it is 0, 1, 2 ..., begun anew in any part."""
    if not pc.all(pc.match_substring_regex(column, r"^\d{1,10}$")).as_py():
        return False
    numbers = column.cast(pa.int64()).to_numpy()
    return bool(((np.diff(numbers, prepend=-1) == 1) | (numbers == 0)).all())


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


def encode(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """A number for each value (-1 for ""), and the values in order of first appearance."""
    if pc.any(empty := pc.equal(column, "")).as_py():
        column = pc.if_else(empty, None, column)
    encoded = pc.dictionary_encode(column).combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def check_ids(ids: pa.ChunkedArray, place: Place) -> None:
    if (row := first_true(pc.equal(ids, ""))) is not None:
        raise InputError(f"{place(row)}: the id is empty")
    if (row := first_true(pc.greater(pc.binary_length(ids), limits.MAX_ID_BYTES))) is not None:
        raise InputError(f"{place(row)}: the id is longer than the limit of {limits.MAX_ID_BYTES:,} bytes")
    codes, distinct = encode(ids)
    if len(distinct) < len(ids):
        row = int(np.argmax(codes != np.arange(len(codes))))
        raise InputError(f"{place(row)}: the id {ids[row].as_py()!r} is repeated (first at {place(int(codes[row]))})")


def find(wanted: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """The row of each wanted id, or -1. `ids` are distinct."""
    if len(wanted) == len(ids) and pc.all(pc.equal(wanted, ids)).as_py():  # it spares a hash table of all ids
        return np.arange(len(ids), dtype=np.int32)
    return pc.index_in(wanted, ids.cast(wanted.type)).fill_null(-1).to_numpy()


def check_overlap(
    name: str, wanted: pa.ChunkedArray, rows: np.ndarray, ids: pa.ChunkedArray, ids_name: str, possible: int
) -> None:
    if len(rows):
        unknown = wanted[int(np.argmin(rows))].as_py()
        check_matched(name, int((rows >= 0).sum()), len(rows), possible, unknown, ids_name, ids[0].as_py())


def check_matched(name: str, matched: int, rows: int, possible: int, unknown: str, ids_name: str, known: str) -> None:
    """Refuse two files whose ids hardly meet: they are written differently, or are of different things."""
    if matched < limits.MIN_MATCHED_SHARE * possible:
        raise InputError(
            f"{name}: only {matched:,} of {rows:,} rows name a known item. It has ids such as {unknown!r}, "
            f"while {ids_name} has ids such as {known!r}"
        )


def check_spelling(name: str, unknown: pa.ChunkedArray, ids: pa.ChunkedArray) -> None:
    """Refuse unknown ids of which most are known ones in another case, or without their leading zeros."""
    distinct = pc.unique(unknown.filter(pc.not_equal(unknown, "")))
    rows = pc.index_in(*(pc.utf8_ltrim(pc.utf8_lower(column.cast(TEXT)), "0") for column in (distinct, ids)))
    if 2 * rows.null_count < len(rows):
        given, known = distinct.filter(rows.is_valid())[0].as_py(), ids[rows.drop_null()[0].as_py()].as_py()
        raise InputError(
            f"{name}: has the unknown id {given!r}, where the collection has {known!r}",
            "write ids exactly alike, since a spreadsheet drops leading zeros; or remove the row",
        )


def match_all(name: str, own: Texts, ids_name: str, ids: Texts) -> np.ndarray:
    """For each of `ids`, its row in a descriptor that must have exactly those ids."""
    rows = find(from_texts(ids), from_texts(own))
    if rows.min() < 0:
        raise InputError(f"{name}: lacks the id {ids[int(rows.argmin())]!r}, which {ids_name} has")
    if len(own) > len(ids):
        extra = int(np.delete(np.arange(len(own)), rows)[0])
        raise InputError(f"{name}, row {extra}: has the id {own[extra]!r}, which {ids_name} lacks")
    return rows
