"""Pins as numbers that do not depend on the order of the rows or the files."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.catalogue import row_numbers
from mtl.inputs.files import File
from mtl.inputs.ids import TEXT, check_overlap, encode, find, first_true, from_texts, to_texts
from mtl.inputs.numbers import decimal_mark, parse_numbers
from mtl.inputs.records import Records, read_records, read_table
from mtl.inputs.roles import PIN_COLUMNS
from mtl.inputs.sources import Location, locate
from mtl.inputs.times import DAY, parse_times, without_strays
from mtl.model import Pins, Texts, lots_of
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")
HALF_LIVES_THAT_COUNT = 4


def ingest_pins(work: Workspace, source: Location, ids: Texts, *settings: Any) -> Pins:
    return read_pins(source, ids, *settings)


def pins_of_rows(table: Any, count: int, columns: Columns | None = None, board_scope: str | None = None) -> Pins | None:
    """The pins of a table whose `item` holds row numbers below `count`. None if it has no rows."""
    pins = read_pins(locate(table, "pins"), row_numbers(count), columns, board_scope)
    if pins.unknown:
        raise InputError(f"pins: the item of {pins.unknown:,} pins is not a row number from 0 to {count - 1}")
    return pins if len(pins.item) else None


def read_pins(
    location: Location,
    ids: Texts,
    columns: Columns | None = None,
    board_scope: str | None = None,
    window_days: float | None = None,
    half_life_days: float | None = None,
) -> Pins:
    """The distinct pins of known items. Ages count back from the newest pin, not from now."""
    columns, timed = columns or Columns(), bool(window_days or half_life_days)
    records = read_records(location, partial(_read_file, columns=columns, timed=timed), optional=("time",))
    _check_complete(records)
    weights = _weights(location.name, records) if "weight" in records.columns else None
    kept = np.ones(len(records), bool) if weights is None else weights > 0
    if not kept.any():
        log.warning("%s: has no pins", location.name)
        return Pins(np.empty(0, np.int32), np.empty(0, np.int32), None, 0, 0)
    times = _times(records, kept, timed, DAY * (window_days or HALF_LIVES_THAT_COUNT * (half_life_days or 90)))
    if times is not None and window_days:
        kept &= times >= times.max() - window_days * DAY
    if times is not None and half_life_days:
        weights = np.exp2((times - times.max()) / (half_life_days * DAY)) * (1 if weights is None else weights)
    item = _find_items(location.name, records, kept, from_texts(ids))
    unknown = int((kept & (item < 0)).sum())
    kept &= item >= 0
    pair, boards, users, owners = _number_owners(records, kept, board_scope)
    keys, weights, times = _merge_repeats(
        item[kept].astype(np.int64) * len(boards) + pair, *(None if x is None else x[kept] for x in (weights, times))
    )
    item, pair = np.divmod(keys, len(boards))
    return Pins(
        item=item.astype(np.int32),
        board=boards[pair],
        user=None if users is None else users[pair],
        boards=int(boards.max()) + 1,
        users=0 if users is None else int(users.max()) + 1,
        unknown=unknown,
        weight=weights,
        time=times,
        owner_lots=lots_of(to_texts(owners)),
    )


def _weights(name: str, records: Records) -> np.ndarray:
    cells = records.columns["weight"].combine_chunks()
    mark = (
        decimal_mark(name, records.delimiter, pc.unique(cells).cast(TEXT).drop_null()[:1000].to_pylist())
        if records.delimiter
        else "."
    )
    weights = parse_numbers(
        cells, lambda row, cell: f"{records.place(row)}: the weight {cell!r} is not a number", mark
    ).astype(float)
    if len(bad := np.flatnonzero(~(np.abs(weights) <= limits.MAX_MAGNITUDE))):
        raise InputError(f"{records.place(int(bad[0]))}: the weight is missing, or above {limits.MAX_MAGNITUDE:g}")
    return weights


def _times(records: Records, kept: np.ndarray, needed: bool, span: float) -> np.ndarray | None:
    """The time of each kept row. A column that no setting needs may be unreadable."""
    if "time" not in records.columns:
        return None
    rows, times = np.flatnonzero(kept), np.full(len(kept), -np.inf)

    def place(row: int) -> str:
        return records.place(int(rows[row]))

    try:
        times[rows] = without_strays(parse_times(records.columns["time"].filter(kept), place), span, place)
    except InputError as error:
        if needed:
            raise
        log.info("not using the pins' times: %s", error)
        return None
    return times


def _merge_repeats(
    keys: np.ndarray, weights: np.ndarray | None, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The distinct keys in order, each with the sum of its weights and the newest of its times."""
    if weights is None and times is None:
        keys.sort()
        return keys[np.diff(keys, prepend=-1) > 0], None, None
    order = np.argsort(keys) if weights is None else np.lexsort((weights, keys))  # a sum depends on its order
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    if weights is not None:
        weights = np.maximum(np.add.reduceat(weights[order], starts), np.finfo(np.float32).tiny).astype(np.float32)
    return keys[starts], weights, None if times is None else np.maximum.reduceat(times[order], starts)


def _read_file(file: File, columns: Columns, timed: bool) -> Records:
    records = read_table(file, PIN_COLUMNS, columns, required=("time",) if timed else ())
    if not records.columns.keys() & {"board", "user"}:
        raise InputError(f"{file.name}: has no column 'board' or 'user'; name one in input.columns")
    return records


def _check_complete(records: Records) -> None:
    owners = [pc.equal(records.columns[role], "") for role in ("board", "user") if role in records.columns]
    for lacks, what in (
        (pc.equal(records.columns["item"], ""), "item"),
        (pc.and_(owners[0], owners[-1]), "board or user"),
    ):
        if (row := first_true(lacks)) is not None:
            raise InputError(f"{records.place(row)}: the pin has no {what}")


def _find_items(name: str, records: Records, recent: np.ndarray, ids: pa.ChunkedArray) -> np.ndarray:
    wanted = records.columns["item"]
    rows = find(wanted, ids)
    wanted, counted = (wanted, rows) if recent.all() else (wanted.filter(recent), rows[recent])
    check_overlap(name, wanted, counted, ids, "the collection", len(counted))
    if unknown := int((counted < 0).sum()):
        example = wanted[int(counted.argmin())].as_py()
        log.warning("%s: left out %s of %s pins for unknown items, such as %r", name, unknown, len(counted), example)
    return rows


def _ranks(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each value's place among the distinct values (-1 for an empty one), and those values."""
    codes, distinct = encode(column)
    order = pc.sort_indices(distinct).to_numpy()
    ranks = np.full(len(order) + 1, -1, np.int32)
    ranks[order] = np.arange(len(order))
    return ranks[codes], distinct.take(order)


def _number_owners(
    records: Records, kept: np.ndarray, scope: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, pa.Array]:
    """Each kept pin's place among the sorted distinct (board, user) pairs, and each pair's board and user.

    Last come the names of the users or, where there are none, of the boards.
    """
    ranked = {role: _ranks(records.columns[role].filter(kept)) for role in ("board", "user") if role in records.columns}
    ranked = {role: found for role, found in ranked.items() if len(found[1])}
    if len(ranked) == 1:  # without boards, each user is a board
        ((codes, names),) = ranked.values()
        numbers = np.arange(len(names), dtype=np.int32)
        return codes, numbers, numbers if "user" in ranked else None, names
    (board, board_names), (user, user_names) = ranked["board"], ranked["user"]
    # A pin without a board is on its user's own board, and one without a user is by its board's own user.
    board, user = np.where(board < 0, len(board_names) + user, board), np.where(user < 0, len(user_names) + board, user)
    stride = int(user.max()) + 1
    pair, distinct = _ranks(pa.chunked_array([board.astype(np.int64) * stride + user]))
    boards, users = np.divmod(distinct.to_numpy(), stride)
    shared = np.flatnonzero((boards[1:] == boards[:-1]) & (users[1:] < len(user_names)))
    if len(shared) and scope is None:
        at = int(shared[0])
        place = records.place(int(np.flatnonzero(kept)[np.argmax(pair == at + 1)]))
        raise InputError(
            f"{place}: board {board_names[boards[at]].as_py()!r} appears under the users "
            f"{user_names[users[at]].as_py()!r} and {user_names[users[at + 1]].as_py()!r}. Set input.board_scope to "
            '"shared" if that is one board, or to "user" if each has a board of that name'
        )
    boards = np.arange(len(boards)) if scope == "user" else np.unique(boards, return_inverse=True)[1]
    present, users = np.unique(users, return_inverse=True)
    names = pa.concat_arrays([user_names, board_names]).take(present)
    return pair, boards.astype(np.int32), users.astype(np.int32), names
