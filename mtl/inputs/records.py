"""The columns of a table by role: what items, pins and blocked pairs have in common."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Place
from mtl.inputs.clues import Clues
from mtl.inputs.files import File
from mtl.inputs.ids import NULLS, SURE_NULLS, as_text, is_text, plain_values, unrounded, without_nulls
from mtl.inputs.numbers import is_list, is_meant_as_number, is_value
from mtl.inputs.readers import Batch, Reader
from mtl.inputs.roles import BY_NAME, COUNTERS, NO_NAME, find_column, names_of, plain, role_by_name
from mtl.inputs.sources import Location, locate
from mtl.inputs.tables import open_table
from mtl.inputs.texts import TEXT

log = logging.getLogger("mtl")
TYPED_ROLES = ("time", "weight")
# What stands for "none" in each role.
MARKS = {
    **dict.fromkeys(("label", "scope", "category", "image"), SURE_NULLS),
    **dict.fromkeys(("board", "user", "eligible"), NULLS),
    "group": (*NULLS, "none", "-", "-1", "-1.0"),
}
NAMING_ROLES = ("item", "neighbor", "board", "user", "group", "label", "scope", "category")


@dataclass(frozen=True)
class Records:
    """Columns by role (id, label, board ...), and the place of a row in its file. All but `TYPED_ROLES` are text."""

    columns: Mapping[str, pa.ChunkedArray]
    place: Place
    delimiter: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


class RoleReader:
    """A table's columns that play the given roles. The first role, and any that the config names, must be there."""

    def __init__(
        self, file: File | Reader, roles: Sequence[str], columns: Columns, required: Sequence[str] = ()
    ) -> None:
        self.reader = file if isinstance(file, Reader) else open_table(file, roles, columns)
        self.positions = _find_columns(self.reader, roles, columns, (roles[0], *required))
        self.wanted = list(self.positions.values())

    def log_unused(self) -> None:
        if unused := [name for at, name in enumerate(self.reader.names) if name and at not in self.wanted]:
            log.info(
                "%s: not using the columns %s; input.columns gives them roles", self.reader.name, ", ".join(unused[:12])
            )

    def place(self, row: int, first: int = 0) -> str:
        return self.reader.place(first + row, self.wanted)

    def batches(self, group: int | None) -> Iterator[tuple[int, Records]]:
        """Some rows at a time, each after the number of the first."""
        first = self.reader.starts[group or 0]
        for batch in self.reader.batches(self.wanted, group):
            yield first, self.records([batch], first)
            first += len(batch[0])

    def records(self, batches: Sequence[Batch], first: int = 0) -> Records:
        reader, found = self.reader, {}
        for at, (role, position) in enumerate(self.positions.items()):
            chunks, name = [batch[at] for batch in batches], f"{reader.name}, column {reader.names[position]!r}"
            if role in TYPED_ROLES:
                found[role] = _one_type(chunks)
            elif role.startswith(BY_NAME):
                found[role] = pc.utf8_trim_whitespace(_any_text(chunks))
            elif role == "category":
                found[role] = pc.utf8_trim_whitespace(as_text(chunks, name))
            else:
                found[role] = as_text(chunks, name)
        return Records(found, partial(self.place, first=first), reader.delimiter)


def read_table(file: File, roles: Sequence[str], columns: Columns, required: Sequence[str] = ()) -> Records:
    table = RoleReader(file, roles, columns, required)
    table.log_unused()
    return table.records(list(table.reader.batches(table.wanted)))


def read_records(location: Location, read_file: Callable[[File], Records]) -> Records:
    """The rows of every file, one below the other."""
    return cleaned(_joined([(file.name, read_file(file)) for file in location.data_files]), Clues())


def cleaned(records: Records, clues: Clues) -> Records:
    """Without the marks of missing values, and with whole numbers written as such."""
    found = dict(records.columns)
    found |= {role: without_nulls(found[role], MARKS[role], clues, role) for role in MARKS if role in found}
    found |= {role: without_nulls(found[role], SURE_NULLS, clues, role) for role in found if role.startswith(BY_NAME)}
    found |= {role: unrounded(found[role], records.place, clues, role) for role in NAMING_ROLES if role in found}
    return replace(records, columns=found)


def check_same_roles(
    name: str, roles: Collection[str], first_name: str, first_roles: Collection[str], optional: Sequence[str] = ()
) -> None:
    if ({*roles} ^ {*first_roles}) - {*optional}:
        raise InputError(f"{name}: has the columns {[*roles]}, but {first_name} has {[*first_roles]}")


def _joined(named: Sequence[tuple[str, Records]]) -> Records:
    parts = [part for _, part in named]
    for name, part in named:
        check_same_roles(name, part.columns, named[0][0], parts[0].columns)

    def place(row: int) -> str:
        for part in parts:
            if row < len(part):
                break
            row -= len(part)
        return part.place(row)

    roles = parts[0].columns
    found = {role: _one_type([chunk for part in parts for chunk in part.columns[role].chunks]) for role in roles}
    return Records(found, place, parts[0].delimiter)


def read_columns(url: str | Any, wanted: Sequence[str], columns: Columns | None = None) -> Records:
    """Every column that can be text, under its own name. The `wanted` names help to find the header."""
    parts = []
    for file in locate(url).data_files:
        reader = open_table(file, ("id", *map(role_by_name, wanted)), columns or Columns())
        names = {at: name for at, name in enumerate(reader.names) if not NO_NAME.fullmatch(name)}
        if (index := id_from_index(reader)) is not None and find_column(reader.name, reader.names, "id") is None:
            names = {index: "id"} | names
        if nested := [names.pop(at) for at in list(names) if _is_nested(reader.types[at])]:
            log.info("%s: not using the columns %s", reader.name, ", ".join(nested[:12]))
        if len(set(names.values())) < len(names):
            raise InputError(f"{reader.name}: two columns have the same name")
        batches = list(reader.batches(list(names)))
        found = {name: _any_text([batch[at] for batch in batches]) for at, name in enumerate(names.values())}
        parts.append((file.name, Records(found, partial(reader.place, wanted=list(names)), reader.delimiter)))
    return _joined(parts)


def _is_nested(kind: pa.DataType) -> bool:
    holds_words = is_list(kind) and is_text(plain_values(pa.nulls(0, kind.value_type)).type)
    return pa.types.is_nested(kind) and not holds_words


def _joined_words(lists: pa.Array) -> pa.Array:
    words = plain_values(lists.flatten()).cast(TEXT)
    ends = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    present = np.append(0, np.asarray(words.is_valid()).cumsum())  # one null would make the whole text null
    return pc.binary_join(pa.LargeListArray.from_arrays(present[ends], words.drop_null()), pa.scalar(", ", TEXT))


def _any_text(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    chunks = [_joined_words(chunk) if is_list(chunk.type) else chunk for chunk in chunks]
    try:
        return as_text(chunks, "")
    except InputError:  # large floats and images are no fault in a column that may go unused
        return _one_type(chunks).cast(TEXT).fill_null("")


def id_from_index(reader: Reader) -> int | None:
    """pandas' index holds the ids if it has a name, or is text."""
    levels = [at for at in reader.index if at == 0 or reader.names[at]]
    names = {at: reader.names[at] for at in levels if reader.has_header}
    if (
        len(named := [at for at, name in names.items() if not (NO_NAME.fullmatch(name) or plain(name) in COUNTERS)])
        == 1
    ):
        return named[0]
    for at, cells in zip(levels, reader.head(levels), strict=True):
        numbers = reader.delimiter and sum(is_value(cell) or is_meant_as_number(cell) for cell in cells.to_pylist())
        if is_text(cells.type) and 2 * (numbers or 0) < len(cells):
            return None if named else at
    return None


def _find_columns(reader: Reader, roles: Sequence[str], columns: Columns, required: Sequence[str]) -> dict[str, int]:
    positions = {}
    for role in roles:
        names = names_of(role, columns)
        position = find_column(reader.name, reader.names, *names)
        if position is None and names == ("id", "id"):
            position = id_from_index(reader)
        if position is not None:
            positions[role] = position
        elif role in required or role.startswith(BY_NAME) or names != names_of(role, Columns()):
            advice = f"name it with --set input.columns.{role}=NAME, or " if hasattr(columns, role) else ""
            if role.startswith(BY_NAME):
                advice = 'list the columns as in input.columns.attributes = ["brand", "price"], or '
            raise InputError(
                f"{reader.name}: has no column {names[0]!r} among {str(reader.names[:12])[:300]}",
                f"{advice}add a header",
            )
    return positions


def _one_type(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Chunks that differ in type become text, and those of a type that is no number or time become empty."""
    kinds = {chunk.type for chunk in chunks}
    if len(kinds) == 1 and pa.types.is_primitive(*kinds):
        return pa.chunked_array(chunks)
    texts = []
    for chunk in chunks:
        if pa.types.is_timestamp(chunk.type):
            chunk = chunk.cast(pa.timestamp("s"), safe=False)
        readable = is_text(chunk.type) or pa.types.is_primitive(chunk.type) or pa.types.is_decimal(chunk.type)
        texts.append((chunk.cast(TEXT) if readable else pa.nulls(len(chunk), TEXT)).fill_null(""))
    return pa.chunked_array(texts, TEXT)
