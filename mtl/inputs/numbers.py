"""Cells to numbers, and cells that hold a whole vector."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.ids import NULLS, first_failing, is_text, plain_values

Complain = Callable[[int, str], str]  # words the error for a cell, given its position and its text
NUMBER = re.compile(r"[-+\u2212]?(nan|inf|infinity|[.,]?\d[\d.,]*(e[-+]?\d+)?)|true|false", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
AMOUNT = re.compile(r"\W{0,3}\d[\d\s.,']*(\W{0,2}|\s[a-zA-Z]{1,3})")  # $5, 12 % and 3 kg: spoilt numbers, not words
# In brackets, as JSON, Postgres, NumPy or PyTorch write it, or bare numbers that cannot be one number.
VECTOR = re.compile(
    r"(?!\([\d.]*\)$)(array|tensor|DenseVector)?[\[{(]+\s*(np\.\w+\()?([-+.\d]|nan|null)(?s:.*)[\]})](/\d+)?"
    r"|([-+]?\d*\.\d+(e[-+]?\d+)?[,;|\s]+){2}[-+.,;|\de\s]+|([-+.\de]+[,;|\s]+){7}[-+.,;|\de\s]+",
    re.IGNORECASE,
)
WRAPPING = r"^[a-zA-Z]+\(|np\.\w+\(|,\s*(dtype|device|grad_fn|shape)=(?s:.*)$|\)"
PLAIN_NUMBERS = "save the file with commas between cells, decimal points and no thousands separators"


def is_value(cell: str) -> bool:
    return not cell or cell in NULLS or is_number(cell)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or VECTOR.fullmatch(cell))


def is_meant_as_number(cell: str) -> bool:
    return is_number(cell) or bool(AMOUNT.fullmatch(cell))


def telling_mark(marked: Sequence[str]) -> str:
    """The decimal mark of the first of these cells that leaves no doubt, if any does."""
    telling = next((cell for cell in marked if not THOUSANDS.fullmatch(cell) and NUMBER.fullmatch(cell)), "")
    return telling and ("," if telling.rfind(",") > telling.rfind(".") else ".")


def usual_mark(delimiter: str) -> str:
    return "," if delimiter == ";" else "."


def decimal_mark(name: str, delimiter: str, cells: Sequence[str]) -> str:
    marked = [cell for cell in cells if "," in cell or "." in cell]
    if mark := telling_mark(marked):
        return mark
    usual = usual_mark(delimiter)
    if doubtful := [cell for cell in marked if usual not in cell and NUMBER.fullmatch(cell)]:
        raise InputError(f"{name}: {doubtful[0]!r} may have a decimal mark or a thousands separator", PLAIN_NUMBERS)
    return usual


def parse_numbers(cells: pa.Array, complain: Complain, decimal: str = ".") -> np.ndarray:
    """Floats, with NaN for a missing value."""
    if not is_text(cells.type):
        kind = cells.type if pa.types.is_floating(cells.type) else pa.float64()
        return cells.cast(kind, safe=False).to_numpy(zero_copy_only=False)
    for convert in _convert, _convert_words:
        try:
            return convert(cells, decimal).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
    position = first_failing(cells, partial(_convert_words, decimal=decimal))
    raise InputError(complain(position, cells[position].as_py()[:60]))


def _convert(cells: pa.Array, decimal: str) -> pa.Array:
    if decimal == ",":  # a point would be a thousands separator, so it must not get through
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells.cast(pa.float64())


def _convert_words(cells: pa.Array, decimal: str) -> pa.Array:
    cells = pc.if_else(pc.is_in(cells, pa.array(["", *NULLS], cells.type)), "nan", cells)
    lower = pc.ascii_lower(cells)
    for word, number in ("true", "1"), ("false", "0"):
        cells = pc.if_else(pc.equal(lower, word), number, cells)
    return _convert(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), decimal)


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {"type", "values"} <= {field.name for field in kind}


def vector_lengths(column: pa.Array) -> np.ndarray:
    """0 for a missing vector."""
    if is_spark_vector(column.type):
        dense = pc.list_value_length(pc.struct_field(column, "values"))
        if column.type.get_field_index("size") >= 0:
            dense = pc.if_else(pc.equal(pc.struct_field(column, "type"), 0), pc.struct_field(column, "size"), dense)
        return dense.fill_null(0).to_numpy()
    return pc.list_value_length(_as_lists(column)).fill_null(0).to_numpy()


def parse_vectors(column: pa.Array, width: int, place: Callable[[int], str], name: str) -> np.ndarray:
    """A row of numbers for each cell. A missing vector becomes NaN."""
    column = column if is_spark_vector(column.type) else _as_lists(column)
    lengths = vector_lengths(column)
    present = lengths > 0

    def complain(position: int, cell: str) -> str:
        row = int(np.searchsorted(lengths.cumsum(), position, "right"))
        cause = "; the vector was shortened when it was printed" if cell == "..." else ""
        return f"{place(row)}: {cell!r} in column {name} is not a number{cause}"

    numbers = None if is_spark_vector(column.type) else parse_numbers(_entries(column), complain)
    if len(wrong := np.flatnonzero(present & (lengths != width))):
        raise InputError(
            f"{place(int(wrong[0]))}: {name} has {lengths[wrong[0]]} values, where other rows have {width}"
        )
    if numbers is None:
        numbers = _spark_values(column.filter(present), width)
    if present.all():
        return numbers.reshape(-1, width)
    values = np.full((len(column), width), np.nan, numbers.dtype)
    values[present] = numbers.reshape(-1, width)
    return values


def _entries(lists: pa.Array) -> pa.Array:
    return plain_values(lists.flatten())


def _as_lists(column: pa.Array) -> pa.Array:
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), pa.list_(pa.float64()))
    if not is_text(column.type):
        return column
    if pc.any(pc.match_substring(column, "(")).as_py():
        column = pc.replace_substring_regex(column, WRAPPING, "")
    for mark in ",;|":
        column = pc.replace_substring(column, mark, " ")
    column = pc.ascii_trim(column, "[]{}( \t\r\n")
    return pc.ascii_split_whitespace(pc.if_else(pc.is_in(column, pa.array(["", *NULLS], column.type)), None, column))


def _spark_values(vectors: pa.Array, width: int) -> np.ndarray:
    """Spark stores each vector as whichever is smaller: dense (type 1), or sparse (type 0) with its indices."""
    values, lists = np.zeros((len(vectors), width)), pc.struct_field(vectors, "values")
    dense = pc.equal(pc.struct_field(vectors, "type"), 1).to_numpy(zero_copy_only=False).astype(bool)
    values[dense] = lists.filter(dense).flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    if not dense.all():
        indices = pc.struct_field(vectors, "indices").filter(~dense)
        rows = np.flatnonzero(~dense).repeat(pc.list_value_length(indices).fill_null(0).to_numpy())
        places = np.ravel_multi_index((rows, indices.flatten().cast(pa.int64()).to_numpy()), values.shape)
        values.reshape(-1)[places] = lists.filter(~dense).flatten().to_numpy(zero_copy_only=False)
    return values
