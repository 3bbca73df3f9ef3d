"""A user's table as texts to describe, and as the items.csv that goes with them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mtl.config import Columns
from mtl.errors import InputError, redact
from mtl.inputs.ids import SURE_NULLS, TEXT, clean_ids, without_nulls
from mtl.inputs.records import read_columns
from mtl.inputs.roles import ID_NAME, find_column, plain

log = logging.getLogger("mtl")
FORMULA, NUMBER = r"^[=+@\-]", r"^[-+]?[\d.]+$"


@dataclass(frozen=True)
class TextTable:
    name: str
    cells: dict[str, pa.ChunkedArray]
    texts: pa.Array  # each row's text columns, joined
    roles: dict[str, str]  # what input.columns must name

    def write_items(self, stream: IO[bytes]) -> None:
        names = _as_text_in_spreadsheets(pa.array(list(self.cells))).to_pylist()
        pyarrow.csv.write_csv(pa.table(list(map(_as_text_in_spreadsheets, self.cells.values())), names), stream)


def read_text_table(url: str, text: Sequence[str], id_column: str | None = None) -> TextTable:
    records = read_columns(url, text, Columns(id=id_column or "id"))
    cells, name = dict(records.columns), redact(url)
    if not cells or not len(records):
        raise InputError(f"{name}: has no rows")
    text = [_named(name, list(cells), column, "--text") for column in text]
    if id_column or "id" in map(plain, cells):
        id_column = _named(name, list(cells), id_column or "id", "--id")
        cells[id_column] = clean_ids(cells[id_column], records.place)
    else:
        _refuse_likely_id(name, cells, text)
        log.info("%s: has no id column, so its items are numbered from 0", name)
        id_column, cells = "id", {"id": pa.chunked_array([range(len(records))]).cast(TEXT)} | cells
    roles = {"id": id_column} if plain(id_column) != "id" else {}
    roles |= {} if "title" in map(plain, cells) else {"title": text[0]}
    parts = [without_nulls(cells[column], SURE_NULLS) for column in text]
    joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, pa.scalar("\n", TEXT)))
    return TextTable(name, cells, joined.combine_chunks(), roles)


def _named(name: str, header: list[str], column: str, option: str) -> str:
    if (position := find_column(name, header, column)) is None:
        raise InputError(f"{name}: has no column {column!r} among {str(header[:12])[:300]}", f"name one after {option}")
    return header[position]


def _refuse_likely_id(name: str, cells: dict[str, pa.ChunkedArray], text: Sequence[str]) -> None:
    """Row numbers in place of the ids that pins use would match the wrong items."""
    for place, (column, values) in enumerate(cells.items()):
        if column not in text and (not place or ID_NAME.search(column)) and len(values.unique()) == len(values):
            raise InputError(f"{name}: has no column 'id', but {column!r} looks like one", f"pass --id {column!r}")


def _as_text_in_spreadsheets(cells: pa.Array) -> pa.Array:
    """A space in front stops a formula, and mtl trims it again when it reads the file."""
    risky = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, " "), cells) if pc.any(risky).as_py() else cells
