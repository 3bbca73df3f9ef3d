"""Features in delimited text, with or without a header and ids."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.csv_layout import NUMBER, decimal_mark, find_top, is_value
from mtl.inputs.feature_columns import choose_columns
from mtl.inputs.numbers import parse_numbers
from mtl.inputs.parts import Header
from mtl.inputs.sheets import Sheet, plain
from mtl.inputs.sources import File


class CsvPart:
    def __init__(self, file: File, columns: Columns) -> None:
        top, has_header, delimiter, rows = find_top(file, columns)
        first = rows[top]
        self.sheet = Sheet(file, delimiter, top + has_header, len(first))
        sample = [row for row in rows[self.sheet.skip :] if len(row) == len(first) and any(row)]
        if has_header:
            self.id_column, self.positions = choose_columns(file.name, first, columns)
        else:
            ends_in_delimiter = not any(row[-1] for row in sample)
            self.id_column, self.positions = None, list(range(len(first) - ends_in_delimiter))
        unnamed = self.id_column is None and len(first) > 1 and not (has_header and first[0])
        if unnamed and 2 * sum(is_value(row[0]) for row in sample) < len(sample):
            self.id_column, self.positions = 0, [at for at in self.positions if at]
        if not self.positions:
            raise InputError(f"{file.name}: has no column of numbers")
        self.names = tuple(first[at] for at in self.positions) if has_header else ()
        self.decimal = decimal_mark(file.name, delimiter, [row[at] for row in sample for at in self.positions])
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
