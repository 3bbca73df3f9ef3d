"""The first pass over pins: files to pieces of checked rows.

A piece has `item`, `board`, `row` (see `TableFiles.place`), and any of `user`, `weight` and `time`. Where the files
name only users, each user is a board. `board` and `user` are bytes, and never empty: see `UNNAMED`.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.clues import Clues
from mtl.inputs.files import File
from mtl.inputs.ids import first_true
from mtl.inputs.numbers import decimal_mark, parse_numbers, telling_mark
from mtl.inputs.pin_history import Tally, tally
from mtl.inputs.records import Records, RoleReader, cleaned
from mtl.inputs.roles import PIN_COLUMNS
from mtl.inputs.sources import Location
from mtl.inputs.table_files import TableFiles
from mtl.inputs.texts import TEXT
from mtl.inputs.times import Periods, parse_times
from mtl.model import Array
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece

# A pin without a board is on its user's own board, and one without a user is by its board's own user. Either is called
# by the other's name behind this byte, which no UTF-8 holds and which sorts last.
UNNAMED = b"\xff"
NAME = pa.large_binary()


@dataclass
class Read:
    """What a task found. A fault is told and not raised if other rows, or the settings, may excuse it."""

    clues: Clues
    pieces: list[Piece] = field(default_factory=list)
    samples: list[pa.Table] = field(default_factory=list)
    periods: list[Periods] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    lacks_time: bool = False
    bad_time: tuple[int, str] | None = None
    doubt: InputError | None = None


def pin_files(location: Location, columns: Columns, timed: bool) -> TableFiles:
    """`timed` says whether a setting needs the times."""
    return TableFiles.of(location.data_files, partial(_open, columns, timed))


def read_files(work: Workspace, exchange: Exchange, files: TableFiles, period: float) -> list[Read]:
    """Times are counted by `period`, in seconds."""
    reads = files.read(work, exchange.piece_bytes, partial(_read, exchange, period))
    if doubt := next((read.doubt for read in reads if read.doubt), None):
        raise doubt
    return reads


def _open(columns: Columns, timed: bool, file: File) -> RoleReader:
    reader = RoleReader(file, PIN_COLUMNS, columns, required=("time",) if timed else ())
    if not reader.positions.keys() & {"board", "user"}:
        raise InputError(
            f"{file.name}: has no column 'board' or 'user' among {str(reader.reader.names[:12])[:300]}",
            "name those that it has with --set input.columns.board=NAME and input.columns.user=NAME",
        )
    return reader


def _read(exchange: Exchange, period: float, files: TableFiles, clues: Clues) -> Read:
    read, held, size = Read(clues), list[pa.Table](), 0

    def keep() -> None:
        table = pa.concat_tables(held, promote_options="default")
        read.pieces.append(exchange.keep(table))
        read.samples.append(exchange.sample(table))
        read.tallies.append(tally(table, _is_named(table, "user"), _is_named(table, "board")))
        if "time" in table.column_names and not (read.lacks_time or read.bad_time):
            read.periods.append(Periods.of(table["time"].to_numpy(), table["row"].to_numpy(), period))
        held.clear()

    for stretch in files.stretches:
        reader = files.open(stretch)
        read.lacks_time |= "time" not in reader.positions
        for first, records in stretch.batches(reader):
            if len(table := _checked(stretch.file.name, cleaned(records, clues), first, read)):
                held.append(table)
            if (size := size + table.nbytes) > exchange.piece_bytes:
                keep()
                size = 0
    if held:
        keep()
    return read


def _is_named(piece: pa.Table, role: str) -> Array:
    """Where the files have only one of the two columns, a piece holds it as `board`."""
    names = piece[role if role in piece.column_names else "board"]
    return pc.less(names, pa.scalar(UNNAMED, NAME)).fill_null(False).to_numpy()


def _checked(name: str, records: Records, first: int, read: Read) -> pa.Table:
    if (row := first_true(pc.equal(records.columns["item"], ""))) is not None:
        raise InputError(f"{records.place(row)}: the pin has no item")
    table = pa.table({"item": records.columns["item"], **_owners(records), "row": first + np.arange(len(records))})
    times = records.columns.get("time")
    if "weight" in records.columns:
        table = table.append_column("weight", [weights := _weights(name, records, read)])
        if not (kept := weights > 0).all():
            table, times = table.filter(kept), None if times is None else times.filter(kept)
    if times is None or not len(table):
        return table
    seconds = parse_times(times, read.clues)
    if not read.bad_time and len(unread := np.flatnonzero(np.isnan(seconds))):
        read.bad_time = table["row"][int(unread[0])].as_py(), str(times[int(unread[0])])[:60]
    return table.append_column("time", [seconds])


def _owners(records: Records) -> dict[str, pa.ChunkedArray]:
    names = [records.columns[role].cast(NAME) for role in ("board", "user") if role in records.columns]
    empty = [pc.equal(pc.binary_length(column), 0) for column in names]
    if (row := first_true(pc.and_(empty[0], empty[-1]))) is not None:
        raise InputError(f"{records.place(row)}: the pin has no board or user")
    found = dict(zip(("board", "user"), names, strict=False))
    for role, lacks, other in zip(found, empty, names[::-1], strict=True):
        if pc.any(lacks).as_py():
            found[role] = pc.if_else(lacks, pc.binary_replace_slice(other, 0, 0, UNNAMED), found[role])
    return found


def _weights(name: str, records: Records, read: Read) -> Array:
    cells, mark = records.columns["weight"].combine_chunks(), "."
    if records.delimiter:
        distinct = pc.unique(cells).cast(TEXT)
        marked = distinct.filter(pc.match_substring_regex(distinct, "[.,]"))[:1000].to_pylist()
        own = telling_mark(marked)
        shown = [f"0{one}5" for one in ".," if read.clues.holds(f"decimal {one}", own == one, bool(marked) and not own)]
        try:
            mark = own or decimal_mark(name, records.delimiter, shown + marked)
        except InputError as error:
            read.doubt = read.doubt or error
            return np.zeros(len(cells))
    weights = parse_numbers(
        cells, lambda row, cell: f"{records.place(row)}: the weight {cell!r} is not a number", mark
    ).astype(float)
    if len(bad := np.flatnonzero(~(np.abs(weights) <= limits.MAX_MAGNITUDE))):
        raise InputError(f"{records.place(int(bad[0]))}: the weight is missing, or above {limits.MAX_MAGNITUDE:g}")
    return weights
