"""What the first lines of a table of numbers show: its delimiter, its header and its decimal mark."""

import re
from collections.abc import Sequence
from statistics import mode

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import check_dimensions
from mtl.inputs.numbers import MISSING
from mtl.inputs.roles import ITEM_COLUMNS
from mtl.inputs.sheets import first_lines, plain, split
from mtl.inputs.sources import File

NUMBER = re.compile(r"[-+]?(nan|inf|infinity|[.,]?\d[\d.,]*(e[-+]?\d+)?)", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_value(cell: str) -> bool:
    return cell in MISSING or bool(NUMBER.fullmatch(cell))


def find_top(file: File, columns: Columns) -> tuple[int, bool, str, list[list[str]]]:
    """The first line below any title, whether it is a header, the delimiter, and the cells of the first lines."""
    lines = first_lines(file)
    delimiter = _delimiter(lines)
    check_dimensions(file.name, max(line.count(delimiter) for line in lines) - len(ITEM_COLUMNS))
    rows = [split(line, delimiter) for line in lines]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{file.name}: has no numbers in its first lines")
    width = mode(len(rows[at]) for at in filled[::-1][: len(filled) // 2 + 1])
    # A title has fewer cells than the table, or only one that is filled.
    table = [at for at in filled if len(rows[at]) >= width and sum(map(bool, rows[at])) >= min(2, width - 1)]
    first = next((at for at in filled if _is_numeric(rows[at], width)), filled[-1])
    above = [at for at in table if at < first]
    known = {plain(name) for role in (*ITEM_COLUMNS, "item") for name in (role, getattr(columns, role) or role)}
    headers = [at for at in [*above, first] if known.intersection(map(plain, rows[at]))][:1]
    headers = headers or [at for at in [*above, first] if _is_header(rows[at])]
    return headers[-1] if headers else [*above, first][0], bool(headers), delimiter, rows


def _is_numeric(row: Sequence[str], width: int) -> bool:
    """At least half numbers, or cut short but with nothing else."""
    numbers = sum(map(bool, map(NUMBER.fullmatch, row)))
    return numbers > 0 and (2 * numbers >= width - 1 or all(map(is_value, row)))


def _is_header(row: Sequence[str]) -> bool:
    counted = row[1:] if row[0] == "" else row  # pandas names columns 0, 1, 2 ... and its index nothing
    if len(row) > 2 and all(cell == str(at) for at, cell in enumerate(counted)):
        return True
    words = sum(not is_value(cell) for cell in row)
    return words > sum(map(bool, map(NUMBER.fullmatch, row))) and not all(map(is_value, row[1:] or row))


def _delimiter(lines: Sequence[str]) -> str:
    """A comma comes last, since beside another delimiter it is a decimal mark."""
    filled = [line for line in lines if line.strip()]
    for mark in ";\t|":
        if 2 * sum(mark in line and len(split(line, mark)) > 1 for line in filled) > len(filled):
            return mark
    return ","


def decimal_mark(name: str, delimiter: str, cells: Sequence[str]) -> str:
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
