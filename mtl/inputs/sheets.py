"""Delimited text as spreadsheets save it. Arrow reads the cells; Python's csv explains faults."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mtl.errors import InputError
from mtl.inputs.files import File
from mtl.inputs.lines import read_blocks, read_lines
from mtl.inputs.numbers import is_number
from mtl.inputs.readers import Batch, Reader
from mtl.inputs.sheet_top import find_top


class SheetReader(Reader):
    """Every cell is trimmed text. Without a header, the columns are called "column 1", "column 2" and so on."""

    def __init__(self, file: File, known: set[str], numeric: bool) -> None:
        top = find_top(file, known, numeric)
        self.file, self.delimiter, self.skip, self.has_header = file, top.delimiter, top.skip, bool(top.header)
        names = top.header or [f"column {at + 1}" for at in range(len(top.rows[0]))]
        rows = [row for row in top.rows if any(row)]
        # A delimiter may end only the header, or only the rows.
        if rows and all(len(row) == len(names) + 1 and not row[-1] for row in rows):
            names = [*names, ""]
        elif rows and not names[-1] and all(len(row) == len(names) - 1 for row in rows):
            names = names[:-1]
        self.sample = [row for row in rows if len(row) == len(names)]
        super().__init__(file.name, pa.schema([(name, pa.string()) for name in names]), file.partitions)
        self.index = self.index if self.has_header else [0] * (len(names) > 1)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"sample": []}

    def head(self, wanted: Sequence[int]) -> Batch:
        count = len(self.sample)
        return [
            pa.array([row[at] for row in self.sample], pa.string()) if at < self.stored else self._implied(at, 0, count)
            for at in wanted
        ]

    def place(self, row: int, wanted: Sequence[int]) -> str:
        stored = self._stored(wanted)
        header = self._repeatable_header(stored)
        rows = ((line, [cells[at].strip() for at in stored]) for line, cells in self._records(strict=False))
        lines = (line for line, cells in rows if (any(cells) or self.keeps_gaps) and cells != header)
        return f"{self.name}, line {next(islice(lines, row, None), '?')}"

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        read, names = list(map(str, wanted)), list(map(str, range(self.stored)))
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._skip_blank
        )
        convert = pyarrow.csv.ConvertOptions(include_columns=read, column_types=dict.fromkeys(read, pa.string()))
        header, gap = self._repeatable_header(wanted), 0
        scale = min(1 + self.stored // 8192, 8)  # Arrow pays for each column of each block
        for block in read_blocks(self.file, self.skip, scale, self._explain):
            options = pyarrow.csv.ReadOptions(column_names=names, block_size=len(block), use_threads=False)
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(block), options, parse, convert)
            except pa.ArrowInvalid as error:
                self._explain()
                raise InputError(f"{self.name}: cannot be read: {str(error)[:300]}") from None
            if b'"' in block and max(map(block.rstrip().count, (b"\n", b"\r"))) >= len(table):
                self._check_long_cells(block)
            batch = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
            if header and not (kept := _differ(batch, header)).all():
                batch = [column.filter(kept) for column in batch]
            filled = _differ(batch, [""] * len(batch))
            if not self.keeps_gaps:
                yield batch if filled.all() else [column.filter(filled) for column in batch]
            elif filled.any():  # empty rows at the end of the file are no gap
                end = len(filled) - int(filled[::-1].argmax())
                yield [pa.repeat("", gap)] * len(batch)
                yield [column[:end] for column in batch]
                gap = len(filled) - end
            else:
                gap += len(filled)

    def _repeatable_header(self, wanted: list[int]) -> list[str] | None:
        """Files that were joined end to end repeat their header."""
        names = [self.names[at] for at in wanted]
        return names if self.has_header and sum(not is_number(name) for name in names[:64] if name) > 1 else None

    def _explain(self) -> None:
        """Raise for the first line that is malformed."""
        for _ in self._records(strict=True):
            pass

    def _check_long_cells(self, block: bytes) -> None:
        """Two quotes that were each left open would make one cell of all the lines between them."""
        reader, line = csv.reader(io.StringIO(block.decode(), ""), delimiter=self.delimiter, strict=True), 0
        while True:
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > line + 1:
                    self._explain()
            line = reader.line_num

    def _skip_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _records(self, strict: bool) -> Iterable[tuple[int, list[str]]]:
        reader = csv.reader(islice(read_lines(self.file), self.skip, None), delimiter=self.delimiter, strict=strict)
        line = self.skip + 1
        try:
            for cells in reader:
                if len(cells) == self.stored:
                    yield line, cells
                elif any(cell.strip() for cell in cells):
                    hint = "is the file cut short?" if len(cells) < self.stored else "is a quote missing?"
                    raise InputError(f"{self.name}, line {line}: has {len(cells)} cells, not {self.stored}", hint)
                line = self.skip + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: a quote is not closed, or a cell is too long ({error})"
            ) from None


def _differ(batch: Batch, row: Sequence[str]) -> np.ndarray:
    """Which rows are not the given one."""
    differ = np.zeros(len(batch[0]), bool)
    for column, cell in zip(batch, row, strict=True):
        differ |= np.asarray(pc.not_equal(column, cell))
        if differ.all():
            break
    return differ
