"""The first pass over pins: files to pieces of checked rows.

A piece has `item`, `board`, `row` (see `PinFiles.place`), and any of `user`, `weight` and `time`. Where the files name
only users, each user is a board. `board` and `user` are bytes, and never empty: see `UNNAMED`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.clues import Clues
from mtl.inputs.files import File
from mtl.inputs.ids import TEXT, first_true
from mtl.inputs.numbers import decimal_mark, parse_numbers, telling_mark
from mtl.inputs.records import Records, RoleReader, check_same_roles, cleaned
from mtl.inputs.roles import PIN_COLUMNS
from mtl.inputs.sources import Location
from mtl.inputs.times import Periods, parse_times
from mtl.model import Array, spans
from mtl.runtime.on_client import on_client, workers_can
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece

ROW_BITS = 40
# A pin without a board is on its user's own board, and one without a user is by its board's own user. Either is called
# by the other's name behind this byte, which no UTF-8 holds and which sorts last.
UNNAMED = b"\xff"
NAME = pa.large_binary()


class Stretch(NamedTuple):
    number: int  # of the file
    file: File
    groups: Sequence[int | None] = (None,)  # of its rows; None is all


@dataclass
class Read:
    """What a task found. A fault is told and not raised if other rows, or the settings, may excuse it."""

    clues: Clues
    pieces: list[Piece] = field(default_factory=list)
    samples: list[pa.Table] = field(default_factory=list)
    periods: list[Periods] = field(default_factory=list)
    lacks_time: bool = False
    bad_time: tuple[int, str] | None = None
    doubt: InputError | None = None


@dataclass(frozen=True)
class PinFiles:
    stretches: tuple[Stretch, ...]
    columns: Columns
    timed: bool  # whether a setting needs the times
    first: tuple[str, tuple[str, ...]] = ("", ())  # the first file's name and roles

    @classmethod
    def of(cls, location: Location, columns: Columns, timed: bool) -> "PinFiles":
        files = cls(tuple(Stretch(*pair) for pair in enumerate(location.data_files)), columns, timed)
        reader = files.open(location.data_files[0])
        reader.log_unused()
        return replace(files, first=(location.data_files[0].name, tuple(reader.positions)))

    @property
    def roles(self) -> tuple[str, ...]:
        return self.first[1]

    def open(self, file: File) -> RoleReader:
        reader = RoleReader(file, PIN_COLUMNS, self.columns, required=("time",) if self.timed else ())
        if not reader.positions.keys() & {"board", "user"}:
            raise InputError(
                f"{file.name}: has no column 'board' or 'user' among {str(reader.reader.names[:12])[:300]}",
                "name those that it has with --set input.columns.board=NAME and input.columns.user=NAME",
            )
        if self.roles:
            check_same_roles(file.name, tuple(reader.positions), *self.first, optional=("time",))
        return reader

    def place(self, row: int) -> str:
        """`row` is a file's number, then `ROW_BITS` for the row in it."""
        number, row = divmod(row, 1 << ROW_BITS)
        return self.open(self.stretches[number].file).place(row)

    def shares(self, size: int) -> Iterator["PinFiles"]:
        """About `size` bytes of files for each task. Text can only be read from its beginning."""
        held: list[Stretch] = []
        total = 0
        for number, file, _ in self.stretches:
            if file.size > size and file.format in ("parquet", "memory"):
                groups = range(len(self.open(file).reader.starts))
                for some in spans(len(groups), max(1, len(groups) * size // file.size)):
                    yield replace(self, stretches=(Stretch(number, file, groups[some]),))
                continue
            held.append(Stretch(number, file))
            if (total := total + file.size) > size:
                yield replace(self, stretches=tuple(held))
                held, total = [], 0
        if held:
            yield replace(self, stretches=tuple(held))


def read_files(work: Workspace, exchange: Exchange, files: PinFiles, period: float) -> list[Read]:
    """On the workers if they can reach the files. Times are counted by `period`, in seconds."""
    shares, first = list(files.shares(exchange.piece_bytes // 4)), files.stretches[0].file
    with on_client(work, first.data is not None or not workers_can(work.runner, first.check_unchanged)):
        reads = work.map(partial(_read, exchange, period, ()), shares)
        shown = {fact for read in reads for fact in read.clues.shown}
        again = [at for at, read in enumerate(reads) if read.clues.missed & shown]
        redone = work.map(partial(_read, exchange, period, tuple(shown)), [shares[at] for at in again])
    for at, read in zip(again, redone, strict=True):
        reads[at] = read
    if doubt := next((read.doubt for read in reads if read.doubt), None):
        raise doubt
    return reads


def _read(exchange: Exchange, period: float, known: Sequence[str], files: PinFiles) -> Read:
    read, held, size = Read(Clues(known)), list[pa.Table](), 0

    def keep() -> None:
        table = pa.concat_tables(held, promote_options="default")
        read.pieces.append(exchange.keep(table))
        read.samples.append(exchange.sample(table))
        if "time" in table.column_names and not (read.lacks_time or read.bad_time):
            read.periods.append(Periods.of(table["time"].to_numpy(), table["row"].to_numpy(), period))
        held.clear()

    for number, file, groups in files.stretches:
        reader = files.open(file)
        read.lacks_time |= "time" not in reader.positions
        for first, records in (batch for group in groups for batch in reader.batches(group)):
            if len(table := _checked(file.name, cleaned(records, read.clues), (number << ROW_BITS) + first, read)):
                held.append(table)
            if (size := size + table.nbytes) > exchange.piece_bytes:
                keep()
                size = 0
    if held:
        keep()
    return read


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
