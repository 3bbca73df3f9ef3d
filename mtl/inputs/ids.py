"""Ids as Arrow text: conversion, repeats and matching."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import Place
from mtl.model import Texts


def to_texts(column: pa.Array | pa.ChunkedArray) -> Texts:
    array = pa.concat_arrays(
        [pa.array([], pa.large_string()), *pa.chunked_array(column.cast(pa.large_string())).chunks]
    )
    offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1)
    return Texts(np.frombuffer(array.buffers()[2] or b"", np.uint8, offsets[-1]), offsets)


def from_texts(texts: Texts) -> pa.ChunkedArray:
    buffers = (pa.py_buffer(np.ascontiguousarray(table[:])) for table in (texts.offsets, texts.data))
    return pa.chunked_array([pa.LargeStringArray.from_buffers(len(texts), *buffers)])


def as_text(values: Any, name: str) -> pa.ChunkedArray:
    """Any column as text, with "" for a missing value. 7.0 is "7", as it was before a null made it a float."""
    if isinstance(values, np.ndarray | list):
        values = pa.array(values.tolist() if isinstance(values, np.ndarray) else values)
    column = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
    try:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
            if pc.all(pc.equal(pc.floor(column), column)).as_py():
                column = column.cast(pa.int64())
        return column.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"{name}: values of type {column.type} cannot serve as text") from None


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
    if not pa.types.is_integer(column.type) and pc.any(empty := pc.equal(column, "")).as_py():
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
    """The row of each wanted id, or -1."""
    return pc.index_in(wanted, ids.cast(wanted.type)).fill_null(-1).to_numpy()


def check_overlap(
    name: str, wanted: pa.ChunkedArray, rows: np.ndarray, ids: pa.ChunkedArray, ids_name: str, possible: int
) -> None:
    """Refuse two files whose ids hardly meet: they are written differently, or are of different things."""
    matched = int((rows >= 0).sum())
    if matched < limits.MIN_MATCHED_SHARE * possible:
        unknown = wanted[int(np.argmin(rows))].as_py()
        raise InputError(
            f"{name}: only {matched:,} of {len(rows):,} rows name a known item. It has ids such as {unknown!r}, "
            f"while {ids_name} has ids such as {ids[0].as_py()!r}"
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
