"""Delimited text as spreadsheets save it. Arrow reads the cells; Python's csv finds the header and explains faults."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.lines import is_text, open_text, read_lines
from mtl.inputs.sources import File

DELIMITERS = ",;\t|"
BLOCK_LENGTH = 1 << 23


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation: "Product ID" is product_id."""
    return re.sub(r"[\s_#-]+", "", name).casefold()


def first_lines(file: File) -> list[str]:
    """Enough to hold a title, the header and some rows."""
    lines: list[str] = []
    for line in islice(read_lines(file), limits.MAX_TITLE_LINES + 2):
        lines.append(line)
        if sum(map(len, lines)) > limits.MAX_LINE_LENGTH or sum(len(line) > 4096 for line in lines) > 3:
            break
    if not any(line.strip() for line in lines):
        raise InputError(f"{file.name}: is empty")
    return lines


def split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:  # a cell beyond the module's limit: this is not the delimiter
        return []


@dataclass(frozen=True)
class Sheet:
    """Where the rows of a delimited file begin, and how they are cut."""

    file: File
    delimiter: str
    skip: int  # lines before the first row
    width: int

    def batches(self, wanted: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The wanted columns as trimmed text, without the rows that are empty in all of them."""
        read = [str(position) for position in dict.fromkeys(wanted)]
        names = list(map(str, range(self.width)))
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._skip_if_blank
        )
        convert = pyarrow.csv.ConvertOptions(include_columns=read, column_types=dict.fromkeys(read, pa.string()))
        for block in self._blocks():
            options = pyarrow.csv.ReadOptions(column_names=names, block_size=len(block), use_threads=False)
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(block), options, parse, convert)
            except pa.ArrowInvalid as error:
                self._explain()
                raise InputError(f"{self.file.name}: cannot be read: {str(error)[:300]}") from None
            yield _without_empty_rows([pc.utf8_trim_whitespace(table[str(at)].combine_chunks()) for at in wanted])

    def place(self, row: int, wanted: Sequence[int]) -> str:
        """The line of a row that `batches` gave. It reads the file again, so it is for errors only."""
        lines = (line for line, cells in self._records(strict=False) if any(cells[at].strip() for at in wanted))
        return f"{self.file.name}, line {next(islice(lines, row, None), '?')}"

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows. A block that ends within quotes goes on to where they close."""
        block_length = BLOCK_LENGTH * min(1 + self.width // 8192, 8)  # Arrow pays for each column of each block
        with open_text(self.file) as text:
            for _ in range(self.skip):
                text.readline()
            while block := text.read(block_length):
                pieces, quotes, length = [block], block.count('"'), 0
                while length <= limits.MAX_LINE_LENGTH and (line := text.readline(limits.MAX_LINE_LENGTH + 1)):
                    pieces.append(line)
                    quotes, length = quotes + line.count('"'), length + len(line)
                    if quotes % 2 == 0:
                        break
                block = "".join(pieces)
                # Arrow would let an open quote swallow the rest, and take zero bytes for text.
                if quotes % 2 or length > limits.MAX_LINE_LENGTH or not is_text(block):
                    self._explain()
                yield block.encode() + b"\n"

    def _explain(self) -> None:
        """Raise for the first line that is malformed."""
        for _ in self._records(strict=True):
            pass

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _records(self, strict: bool) -> Iterable[tuple[int, list[str]]]:
        reader = csv.reader(islice(read_lines(self.file), self.skip, None), delimiter=self.delimiter, strict=strict)
        line = self.skip + 1
        try:
            for cells in reader:
                if len(cells) == self.width:
                    yield line, cells
                elif any(cell.strip() for cell in cells):
                    hint = "is the file cut short?" if len(cells) < self.width else "is a quote missing?"
                    raise InputError(f"{self.file.name}, line {line}: has {len(cells)} cells, not {self.width}; {hint}")
                line = self.skip + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.file.name}, line {line}: a quote is not closed, or a cell is too long ({error})"
            ) from None


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = pa.repeat(False, len(columns[0]))
    for column in columns:
        filled = pc.or_(filled, pc.not_equal(column, ""))
        if not filled.false_count:
            return columns
    return [column.filter(filled) for column in columns]
