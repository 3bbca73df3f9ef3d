"""Pins as numbers that do not depend on the order of the rows or the files."""

import logging
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.ids import check_overlap, encode, find, first_true, from_texts
from mtl.inputs.records import Records, read_records, read_table
from mtl.inputs.roles import PIN_COLUMNS
from mtl.inputs.sources import File, Location
from mtl.inputs.times import parse_times
from mtl.model import Pins, Texts

log = logging.getLogger("mtl")


def read_pins(
    location: Location,
    ids: Texts,
    columns: Columns | None = None,
    board_scope: str | None = None,
    window_days: float | None = None,
) -> Pins:
    """The distinct pins of known items. The window counts back from the newest pin, not from now."""
    roles = tuple(role for role in PIN_COLUMNS if window_days or role != "time")
    records = read_records(location, partial(_read_file, roles=roles, columns=columns or Columns()))
    if not len(records):
        log.warning("%s: has no pins", location.name)
        return Pins(np.empty(0, np.int32), np.empty(0, np.int32), None, 0, 0)
    kept = np.ones(len(records), bool)
    if window_days:
        times = parse_times(records.columns["time"], records.place)
        kept = times >= times.max() - window_days * 86400
    item = _find_items(location.name, records, kept, from_texts(ids))
    unknown = int((kept & (item < 0)).sum())
    kept &= item >= 0
    pair, boards, users = _number_owners(records, kept, board_scope)
    keys = item[kept].astype(np.int64) * len(boards) + pair
    keys.sort()
    item, pair = np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(len(boards), 1))
    return Pins(
        item=item.astype(np.int32),
        board=boards[pair],
        user=None if users is None else users[pair],
        boards=int(boards.max(initial=-1)) + 1,
        users=0 if users is None else int(users.max()) + 1,
        unknown=unknown,
    )


def _read_file(file: File, roles: tuple[str, ...], columns: Columns) -> Records:
    records = read_table(file, roles, columns)
    owners = [pc.equal(records.columns[role], "") for role in ("board", "user") if role in records.columns]
    if not owners:
        raise InputError(f"{file.name}: has no column 'board' or 'user'; name one in input.columns")
    for lacks, what in (
        (pc.equal(records.columns["item"], ""), "item"),
        (pc.and_(owners[0], owners[-1]), "board or user"),
    ):
        if (row := first_true(lacks)) is not None:
            raise InputError(f"{records.place(row)}: the pin has no {what}")
    if file.format != "parquet" and not file.compressed and len(records):
        with file.open() as stream:
            stream.seek(file.size - 1)
            if stream.read(1) not in b"\r\n":
                log.warning("%s: the last line has no ending; the file may be half-copied", file.name)
    return records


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
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each kept pin's place among the sorted distinct (board, user) pairs, and each pair's board and user."""
    ranked = {role: _ranks(records.columns[role].filter(kept)) for role in ("board", "user") if role in records.columns}
    ranked = {role: found for role, found in ranked.items() if len(found[1])}
    if len(ranked) == 1:  # without boards, each user is a board
        ((codes, names),) = ranked.values()
        numbers = np.arange(len(names), dtype=np.int32)
        return codes, numbers, numbers if "user" in ranked else None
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
    return pair, boards.astype(np.int32), np.unique(users, return_inverse=True)[1].astype(np.int32)
