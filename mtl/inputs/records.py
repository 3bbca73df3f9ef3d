"""Named columns from CSV and Parquet files: what items and pins have in common."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Place
from mtl.inputs.ids import as_text
from mtl.inputs.sheets import DELIMITERS, Sheet, first_lines, plain, split
from mtl.inputs.sources import File, Location

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Records:
    """Text columns by role (id, label, board ...), and the place of a row in its file."""

    columns: Mapping[str, pa.ChunkedArray]
    place: Place

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def read_records(location: Location, read_file: Callable[[File], Records], optional: Sequence[str] = ()) -> Records:
    """The rows of every file, one below the other."""
    parts = [read_file(file) for file in location.files]
    roles = [role for role in parts[0].columns if all(role in part.columns for part in parts)]
    for file, part in zip(location.files, parts, strict=True):
        if (part.columns.keys() ^ parts[0].columns.keys()) - set(optional):
            raise InputError(
                f"{file.name}: has the columns {', '.join(part.columns)}, "
                f"but {location.files[0].name} has {', '.join(parts[0].columns)}"
            )

    def place(row: int) -> str:
        for part in parts:
            if row < len(part):
                break
            row -= len(part)
        return part.place(row)

    chunks = {role: [chunk for part in parts for chunk in part.columns[role].chunks] for role in roles}
    return Records({role: pa.chunked_array(chunks[role], pa.string()) for role in roles}, place)


def read_table(file: File, roles: Sequence[str], columns: Columns, required: Sequence[str] = ()) -> Records:
    """The columns that play the given roles. The first role, and any that the config names, must be there."""
    roles = [role for role in roles if getattr(columns, role, role)]
    if file.format == "parquet":
        return _read_parquet(file, roles, columns, required)
    if file.format not in ("csv", "text"):
        raise InputError(f"{file.name}: must be a .csv or .parquet table")
    skip, delimiter, header = find_header(file, roles, columns)
    positions = _find_columns(file.name, header, roles, columns, required)
    sheet, wanted = Sheet(file, delimiter, skip, len(header)), list(positions.values())
    batches = list(sheet.batches(wanted))
    found = {role: pa.chunked_array([batch[at] for batch in batches], pa.string()) for at, role in enumerate(positions)}
    return Records(found, partial(sheet.place, wanted=wanted))


def find_header(file: File, roles: Sequence[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The line that names most of the wanted columns: its number, its delimiter and its cells."""
    names = {plain(getattr(columns, role, role) or role) for role in roles} | set(roles)
    lines = enumerate(first_lines(file), 1)
    candidates = [(number, mark, split(line, mark)) for number, line in lines if line.strip() for mark in DELIMITERS]
    best = max(candidates, key=lambda candidate: len(names.intersection(map(plain, candidate[2]))))
    return best if names.intersection(map(plain, best[2])) else max(candidates, key=lambda candidate: len(candidate[2]))


def find_column(name: str, header: Sequence[str], role: str, columns: Columns) -> int | None:
    """A role's column: under the configured name, else under the role's own."""
    for wanted in (named, role) if (named := getattr(columns, role, role)) else ():
        found = [position for position, cell in enumerate(header) if plain(cell) == plain(wanted)]
        if len(found) > 1:
            raise InputError(f"{name}: columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}")
        if found:
            return found[0]
    return None


def _find_columns(
    name: str, header: Sequence[str], roles: Sequence[str], columns: Columns, required: Sequence[str]
) -> dict[str, int]:
    positions = {}
    for role in roles:
        if (position := find_column(name, header, role, columns)) is not None:
            positions[role] = position
        elif role in (roles[0], *required) or getattr(columns, role, role) != getattr(Columns(), role, role):
            raise InputError(
                f"{name}: has no column {getattr(columns, role, role)!r} among {str(header[:12])[:300]}. "
                f"Add a header line, or name the column in input.columns.{role}"
            )
    known = {"", plain(columns.time), *(plain(header[position]) for position in positions.values())}
    if unused := [cell for cell in header if plain(cell) not in known]:
        log.info("%s: not using the columns %s", name, ", ".join(unused[:12]))
    return positions


def _read_parquet(file: File, roles: Sequence[str], columns: Columns, required: Sequence[str]) -> Records:
    from pyarrow.parquet import ParquetFile

    with file.open() as stream:
        parquet = ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
        header = parquet.schema_arrow.names
        names = {role: header[at] for role, at in _find_columns(file.name, header, roles, columns, required).items()}
        table = parquet.read(list(dict.fromkeys(names.values())), use_threads=False)
        found = {role: table[name] for role, name in names.items()}
        if "time" in found and pa.types.is_temporal(found["time"].type):
            found["time"] = found["time"].cast(pa.timestamp("s"), safe=False).cast(pa.int64())
    found = {role: as_text(column, f"{file.name}, column {names[role]!r}") for role, column in found.items()}
    return Records(found, lambda row: f"{file.name}, row {row}")
