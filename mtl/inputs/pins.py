"""Pins as numbers that do not depend on the order of the rows, the files, the size of a worker or anyone's name.

No process holds them all. They are read in pieces, and then regrouped: by id to find their items, by user and by board
to number those, and by item to be sorted and merged.
"""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.anonymous import Renumbered
from mtl.inputs.catalogue import row_numbers
from mtl.inputs.ids import check_matched, find
from mtl.inputs.owners import Numbering, number_boards, number_users
from mtl.inputs.pin_files import Read, pin_files, read_files
from mtl.inputs.pin_history import joined
from mtl.inputs.sources import Location, locate
from mtl.inputs.spread import Spread
from mtl.inputs.table_files import TableFiles
from mtl.inputs.texts import hashes_of
from mtl.inputs.times import DAY, Periods, newest_time, unreadable_time
from mtl.model import Array, Column, Pins, Table, Texts
from mtl.runtime.halo import looked_up
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece, Split, bounds_of, by_range, gather

log = logging.getLogger("mtl")
HALF_LIVES_THAT_COUNT = 4
STORED_ROWS = 1 << 19  # in a chunk


@dataclass(frozen=True)
class Ageing:
    newest: float | None  # None where the pins have no times that can be used
    window_days: float | None
    half_life_days: float | None


class Matched(NamedTuple):
    split: Split
    sample: pa.Table
    known: int
    unknown: int
    example: tuple[int, str] | None  # the first unknown pin's row and item


class PlaceTables(NamedTuple):
    """What a `Renumbered` says of places, where tasks can read it."""

    numbering: Numbering
    places: Table
    boards: Table
    users: Table | None


def read_pins(location: Location, ids: Texts, columns: Columns | None = None, *settings: Any, **named: Any) -> Pins:
    """`ingest_pins` in memory."""
    with thread_runner() as runner:
        return ingest_pins(Workspace(runner), location, ids, columns or Columns(), *settings, **named)


def pins_of_rows(table: Any, count: int, columns: Columns | None = None, board_scope: str | None = None) -> Pins | None:
    """The pins of a table whose `item` holds row numbers below `count`. None if it has no rows."""
    pins = read_pins(locate(table, "pins"), row_numbers(count), columns, board_scope)
    if pins.unknown:
        raise InputError(f"pins: the item of {pins.unknown:,} pins is not a row number from 0 to {count - 1}")
    return pins if len(pins.item) else None


def ingest_pins(
    work: Workspace,
    location: Location,
    ids: Texts,
    columns: Columns,
    board_scope: str | None = None,
    window_days: float | None = None,
    half_life_days: float | None = None,
) -> Pins:
    """The distinct pins of known items. Ages count back from the newest pin, not from now."""
    try:
        return _ingest(work, location, ids, columns, board_scope, window_days, half_life_days)
    except BaseException:
        work.clear_scratch()  # it holds the file's rows with their names, and a failed run's work stays in the index
        raise


def _ingest(
    work: Workspace,
    location: Location,
    ids: Texts,
    columns: Columns,
    board_scope: str | None,
    window_days: float | None,
    half_life_days: float | None,
) -> Pins:
    timed = bool(window_days or half_life_days)
    files, exchange = pin_files(location, columns, timed), Exchange(work)
    span = DAY * (window_days or HALF_LIVES_THAT_COUNT * (half_life_days or 90))
    reads = read_files(work, exchange, files, min(span, DAY))
    if not (samples := [sample for read in reads for sample in read.samples]):
        log.warning("%s: has no pins", location.name)
        return Pins(np.empty(0, np.int32), np.empty(0, np.int32), None, 0, 0)
    ageing = Ageing(_newest(files, reads, span, timed), window_days, half_life_days)
    owner = "user" if "user" in samples[0].column_names else "board"
    matched = _find_items(work, exchange, reads, ageing, ids, owner)
    unknown = _count_unknown(location.name, matched, ids)
    splits, users = [one.split for one in matched], None
    if owner == "user":
        splits, users = number_users(work, exchange, splits, bounds_of(samples, "board"))
    item_bounds = bounds_of((one.sample for one in matched if one.known), "item")
    splits, places, renumbered = number_boards(work, exchange, splits, users, board_scope, item_bounds, files.place)
    has_users = users.numbering.named > 0 if users else "user" in files.roles
    keep = work.keeper(3 * renumbered.places.nbytes)
    place_users = keep(renumbered.owners) if has_users else None
    place_tables = PlaceTables(places, keep(renumbered.places), keep(renumbered.boards), place_users)
    merged = work.map(partial(_merge, exchange, place_tables), by_range(splits).values())
    pieces, counts, schemas = zip(*merged, strict=True)
    fields: dict[str, Any] = {"user": None} | _stored(work, pieces, counts, schemas[0])
    user_count = len(renumbered.lots) if has_users else 0
    return Pins(
        **fields,
        boards=int(renumbered.boards[-1]) + 1,
        users=user_count,
        unknown=unknown,
        owner_lots=_lots(renumbered, has_users),
        guests=user_count - users.numbering.named if users and has_users else 0,
        history=joined([one for read in reads for one in read.tallies], ageing.newest, files.roles),
    )


def _lots(renumbered: Renumbered, has_users: bool) -> Array:
    """Without users each board is one place, and has the lot of its only owner."""
    return renumbered.lots if has_users else renumbered.lots[renumbered.owners]


def _newest(files: TableFiles, reads: Sequence[Read], span: float, timed: bool) -> float | None:
    """A column of times that no setting needs may be unreadable."""
    if any(read.lacks_time for read in reads):
        return None
    try:
        if bad := min((read.bad_time for read in reads if read.bad_time), default=None):
            raise unreadable_time(files.place(bad[0]), bad[1])
        return newest_time(Periods.joined([some for read in reads for some in read.periods]), span, files.place)
    except InputError as error:
        if timed:
            raise
        log.info("not using the pins' times: %s", error)
        return None


def _find_items(
    work: Workspace, exchange: Exchange, reads: Sequence[Read], ageing: Ageing, ids: Texts, owner: str
) -> list[Matched]:
    """Pins and ids meet in ranges of their text. The pins go on with rows for ids, split by `owner`."""
    samples = [sample for read in reads for sample in read.samples]
    spread = Spread.of(work, ids, exchange)
    bounds = bounds_of(samples + spread.samples(), "item")
    known = by_range(spread.map_numbered(partial(exchange.split, key="item", bounds=bounds)))
    pieces = [piece for read in reads for piece in read.pieces]
    pins = by_range(work.map(partial(_split_recent, exchange, ageing, bounds), pieces))
    task = partial(_match, exchange, owner, bounds_of(samples, owner))
    return work.map(task, [(some, known.get(number, [])) for number, some in pins.items()])


def _split_recent(exchange: Exchange, ageing: Ageing, bounds: pa.Array, piece: Piece) -> Split:
    table = gather([piece])
    columns = {name: table[name] for name in table.column_names if name != "time"}
    if ageing.newest is not None:
        columns["time"] = times = np.minimum(table["time"].to_numpy(), ageing.newest)
        if ageing.half_life_days:
            fading = np.exp2((times - ageing.newest) / (ageing.half_life_days * DAY))
            columns["weight"] = fading * table["weight"].to_numpy() if "weight" in columns else fading
        if ageing.window_days:
            return exchange.split(
                pa.table(columns).filter(times >= ageing.newest - ageing.window_days * DAY), "item", bounds
            )
    return exchange.split(pa.table(columns), "item", bounds)


def _match(exchange: Exchange, owner: str, bounds: pa.Array, share: tuple[list[Piece], list[Piece]]) -> Matched:
    pins, example = gather(share[0]), None
    rows = np.full(len(pins), -1, np.int32)
    hashes = np.zeros(len(pins), np.uint32)
    if share[1]:
        ids = gather(share[1])
        places = find(pins["item"], ids["item"])
        rows = np.append(ids["row"].to_numpy(), np.int32(-1))[places]
        hashes = hashes_of(ids["item"]).astype(np.uint32)[places]
    table = pins.set_column(0, "item", [rows]).append_column("item_hash", [hashes])
    if len(unknown := np.flatnonzero(rows < 0)):
        first = int(unknown[pins["row"].to_numpy()[unknown].argmin()])
        table, example = table.filter(rows >= 0), (pins["row"][first].as_py(), pins["item"][first].as_py())
    return Matched(exchange.split(table, owner, bounds), exchange.sample(table), len(table), len(unknown), example)


def _count_unknown(name: str, matched: Sequence[Matched], ids: Texts) -> int:
    if unknown := sum(one.unknown for one in matched):
        known, (_, example) = sum(one.known for one in matched), min(one.example for one in matched if one.example)
        check_matched(name, known, known + unknown, known + unknown, example, "the collection", ids[0])
        log.warning("%s: left out %s of %s pins for unknown items, such as %r", name, unknown, known + unknown, example)
    return unknown


def _merge(exchange: Exchange, tables: PlaceTables, pieces: list[Piece]) -> tuple[Piece, int, pa.Schema]:
    """The distinct pins in order, each with the sum of its weights and the newest of its times."""
    table = gather(pieces)
    places = looked_up(tables.places, tables.numbering.resolve(table["place"].to_numpy()))
    keys = table["item"].to_numpy().astype(np.int64) << 32 | places
    others = {name: table[name].to_numpy() for name in ("weight", "time") if name in table.column_names}
    if others:  # a sum depends on its order
        order = np.lexsort((others["weight"], keys)) if "weight" in others else np.argsort(keys)
        keys = keys[order]
    else:
        keys.sort()
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    places = keys[starts].astype(np.int32)
    merged = {"item": (keys[starts] >> 32).astype(np.int32), "board": looked_up(tables.boards, places)}
    if tables.users is not None:
        merged["user"] = looked_up(tables.users, places)
    if "weight" in others:
        sums = np.add.reduceat(others["weight"][order], starts)
        merged["weight"] = np.maximum(sums, np.finfo(np.float32).tiny).astype(np.float32)
    if "time" in others:
        merged["time"] = np.maximum.reduceat(others["time"][order], starts)
    table = pa.table(merged)
    return exchange.keep(table), len(table), table.schema


def _stored(work: Workspace, pieces: Sequence[Piece], counts: Sequence[int], schema: pa.Schema) -> dict[str, Table]:
    """Pieces one below the other, as tables whose chunks do not show where the pieces ended."""
    ends, columns = (
        [0, *accumulate(counts)],
        {one.name: Column(pa.array([], one.type).to_numpy().dtype) for one in schema},
    )
    tables = work.fill(partial(_rows, pieces, ends), ends[-1], min(ends[-1], STORED_ROWS), **columns)
    return dict(zip(columns, tables, strict=True))


def _rows(pieces: Sequence[Piece], ends: list[int], rows: slice) -> tuple[Array, ...]:
    first = bisect_right(ends, rows.start) - 1
    table = gather(pieces[first : bisect_left(ends, rows.stop)]).slice(rows.start - ends[first], rows.stop - rows.start)
    return tuple(column.to_numpy() for column in table.columns)
