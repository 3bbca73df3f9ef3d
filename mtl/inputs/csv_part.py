"""Features in delimited text, with or without a header and ids."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import check_dimensions
from mtl.inputs.feature_columns import choose_columns
from mtl.inputs.numbers import MISSING, parse_numbers
from mtl.inputs.parts import Header
from mtl.inputs.sheets import Sheet, first_lines, plain, split
from mtl.inputs.sources import File

NUMBER = re.compile(r"[-+]?(nan|inf|infinity|[.,]?\d[\d.,]*(e[-+]?\d+)?)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class CsvPart:
    def __init__(self, file: File, columns: Columns) -> None:
        lines = first_lines(file)
        delimiter = _delimiter(lines)
        check_dimensions(file.name, max(line.count(delimiter) for line in lines) - 1)
        rows = [split(line, delimiter) for line in lines]
        top = _top_row(rows)
        first = rows[top]
        if has_header := _is_header(first, columns):
            self.id_column, self.positions = choose_columns(file.name, first, columns)
        else:
            self.id_column, self.positions = None, list(range(len(first)))
        self.sheet = Sheet(file, delimiter, top + has_header, len(first))
        sample = [row for row in rows[self.sheet.skip :] if len(row) == len(first) and any(row)]
        unnamed = not has_header or not first[0]
        if (
            self.id_column is None
            and unnamed
            and len(first) > 1
            and sample
            and not any(_is_value(r[0]) for r in sample)
        ):
            self.id_column, self.positions = 0, [at for at in self.positions if at]
        self.names = tuple(first[at] for at in self.positions) if has_header else ()
        self.decimal = _decimal_mark(file.name, delimiter, [row[at] for row in sample for at in self.positions])
        self.wanted = self.positions if self.id_column is None else [*self.positions, self.id_column]
        self.width, self.check_unchanged = len(self.positions), file.check_unchanged

    @cached_property
    def header(self) -> Header:
        """Counting the rows takes a pass over the file."""
        rows = sum(len(batch[0]) for batch in self.sheet.batches(self.wanted))
        names = tuple(map(plain, self.names))
        return Header(self.sheet.file.name, rows, self.width, np.dtype(float), [0], names)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        first = 0
        for batch in self.sheet.batches(self.wanted):
            count = len(batch[0])
            if count and first + count > start:
                complain = partial(self._not_a_number, first, count)
                values = parse_numbers(pa.concat_arrays(batch[: self.width]), complain, self.decimal)
                yield values.reshape(self.width, count).T[max(start - first, 0) : stop - first]
            first += count
            if first >= stop:
                return

    def ids(self) -> pa.ChunkedArray | None:
        if self.id_column is None:
            return None
        return pa.chunked_array([batch[-1] for batch in self.sheet.batches(self.wanted)], pa.string())

    def place(self, row: int) -> str:
        return self.sheet.place(row, self.wanted)

    def _not_a_number(self, first: int, count: int, position: int, cell: str) -> str:
        column, row = divmod(position, count)
        name = repr(self.names[column]) if self.names else self.positions[column] + 1
        if NUMBER.fullmatch(cell):
            hint = f"The file's decimal mark is {self.decimal!r}; save it without thousands separators"
        else:
            hint = "If it is no feature, name it in input.columns.id, or list the others in input.columns.features"
        return f"{self.place(first + row)}: {cell!r} in column {name} is not a number. {hint}"


def _is_value(cell: str) -> bool:
    return cell in MISSING or bool(NUMBER.fullmatch(cell))


def _delimiter(lines: Sequence[str]) -> str:
    """A comma comes last, since beside another delimiter it is a decimal mark."""
    filled = [line for line in lines if line.strip()]
    for mark in ";\t|":
        if 2 * sum(mark in line and len(split(line, mark)) > 1 for line in filled) > len(filled):
            return mark
    return ","


def _top_row(rows: Sequence[list[str]]) -> int:
    """The header, or else the first row of numbers. A title fills fewer cells than they do, or leaves a gap."""
    filled = [at for at, row in enumerate(rows) if any(row)] or [0]
    numeric = (at for at in filled if 2 * sum(map(bool, map(NUMBER.fullmatch, rows[at]))) >= max(len(rows[at]) - 1, 1))
    width = int(np.bincount([len(rows[at]) for at in filled[::-1][: len(filled) // 2 + 1]]).argmax())
    first = next(numeric, filled[-1])
    above = [at for at in filled if at < first and len(rows[at]) >= width - 1 and 2 * sum(map(bool, rows[at])) >= width]
    return above[-1] if above else first


def _is_header(row: Sequence[str], columns: Columns) -> bool:
    counts_up = len(row) > 2 and list(row[1:]) == [str(at - (row[0] != "0")) for at in range(1, len(row))]
    if counts_up and row[0] in ("0", ""):  # pandas names columns 0, 1, 2 ...
        return True
    named = {plain(columns.id), plain(columns.item), "id"}
    return not row or plain(row[0]) in named or list(row) == ["", "0", "1"] or not all(map(_is_value, row[1:] or row))


def _decimal_mark(name: str, delimiter: str, cells: Sequence[str]) -> str:
    marked = [cell for cell in cells if "," in cell or "." in cell]
    if telling := [cell for cell in marked if not THOUSANDS.fullmatch(cell) and NUMBER.fullmatch(cell)]:
        return "," if telling[0].rfind(",") > telling[0].rfind(".") else "."
    usual = "," if delimiter == ";" else "."
    if doubtful := [cell for cell in marked if usual not in cell and NUMBER.fullmatch(cell)]:
        raise InputError(
            f"{name}: {doubtful[0]!r} may have a decimal mark or a thousands separator. "
            "Save the file with commas between cells, decimal points and no thousands separators"
        )
    return usual
