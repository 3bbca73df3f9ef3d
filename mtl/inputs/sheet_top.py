"""The top of a delimited file: its delimiter, any title, and its header."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import tee
from statistics import mode

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import check_dimensions
from mtl.inputs.files import File
from mtl.inputs.lines import read_lines
from mtl.inputs.numbers import is_number, is_value
from mtl.inputs.roles import ITEM_COLUMNS, plain

DELIMITERS = ";\t|,"  # a comma comes last, since beside another delimiter it is a decimal mark
SAMPLE_CHARACTERS = 1 << 16
csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))  # one cell may hold a whole vector

Row = list[str]


@dataclass(frozen=True)
class Top:
    delimiter: str
    skip: int  # lines before the first row
    header: Row | None
    rows: list[Row]  # the first few


def find_top(file: File, known: set[str], numeric: bool) -> Top:
    """The header is the row with most of the `known` names. Above numbers, it is a row of words, if there is one."""
    read = {
        mark: _first_rows(file, lines, mark) for mark, lines in zip(DELIMITERS, tee(read_lines(file), 4), strict=True)
    }
    filled = {mark: [row for row in rows if any(row)] for mark, (rows, _) in read.items()}
    if not all(filled.values()):
        raise InputError(f"{file.name}: is empty")
    usual = next((m for m, rows in filled.items() if 2 * sum(len(row) > 1 for row in rows) > len(rows)), ",")
    named, is_narrow = [], _usual_width(filled[usual]) < 3 or not numeric
    for mark, (rows, _) in read.items():
        width = _usual_width(filled[mark])
        for at, row in enumerate(rows):
            several = sum(map(bool, row)) > 1
            if (count := len(known.intersection(map(plain, row)))) and (several or is_narrow):
                named.append((count, several, len(row) == width, -at, mark == usual, mark))
            if numeric and _is_numeric(row, width):
                break
    if named:
        *_, above, _, mark = max(named)
        top, has_header = -above, True
    else:
        mark = usual
        top, has_header = _first_of_table(read[mark][0], _usual_width(filled[mark]))
        has_header |= not numeric
    rows, ends = read[mark]
    first = top + has_header
    return Top(mark, ends[first], rows[top] if has_header else None, rows[first:])


def _first_rows(file: File, lines: Iterator[str], mark: str) -> tuple[list[Row], list[int]]:
    """Enough to hold a title, the header and some rows, and the number of lines before each."""
    rows: list[Row] = []
    ends, long = [0], 0

    def bounded(line: str) -> str:
        check_dimensions(file.name, line.count(mark) - len(ITEM_COLUMNS))
        return line

    reader = csv.reader(map(bounded, lines), delimiter=mark, skipinitialspace=True)
    with suppress(csv.Error):  # a quote that never closes: this is not the delimiter
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
            length = sum(map(len, row))
            long += length if length > 1024 else 0
            if len(rows) > limits.MAX_TITLE_LINES + 1 or (long > SAMPLE_CHARACTERS and sum(map(any, rows)) > 7):
                break
    return rows, ends


def _usual_width(filled: Sequence[Row]) -> int:
    return mode(map(len, filled[::-1][: len(filled) // 2 + 1]))


def _first_of_table(rows: Sequence[Row], width: int) -> tuple[int, bool]:
    """The first row below any title, and whether it is a header. A title has fewer cells, or only one filled."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    first = next((at for at in filled if _is_numeric(rows[at], width)), filled[-1])
    table = [
        at for at in filled if at < first and len(rows[at]) >= width and sum(map(bool, rows[at])) >= min(2, width - 1)
    ]
    if headers := [at for at in [*table, first] if _is_header(rows[at])]:
        return headers[-1 if _is_numeric(rows[first], width) else 0], True
    top = [*table, first][0]
    while top and len(rows[top - 1]) == width > 1 and top <= filled[0]:  # these may be rows of missing values
        top -= 1
    return top, False


def _is_numeric(row: Row, width: int) -> bool:
    """At least half numbers, or a vector, or cut short but with nothing else."""
    numbers = [cell for cell in row if is_number(cell)]
    has_vector = any(cell[-1] in "]})" for cell in numbers)
    return bool(numbers) and (2 * len(numbers) >= width - 1 or has_vector or all(map(is_value, row)))


def _is_header(row: Row) -> bool:
    # pandas names columns 0, 1, 2 ..., after its index and before any that were added.
    counted = [cell for cell in row if is_number(cell)]
    if len(counted) >= (2 if row[0] == "" else 3) and counted == list(map(str, range(len(counted)))):
        return True
    words = sum(not is_value(cell) for cell in row)
    return words > len(counted) and not all(map(is_value, row[1:] or row)) and not any(c[-1] in "]})" for c in counted)
