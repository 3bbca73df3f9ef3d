"""Numbers the users and boards of pins in the order of their names, a range of names in each task.

A task cannot know how many names come before its range, so it writes (range << 32) | place, which `Numbering` resolves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.checks import Place
from mtl.inputs.pin_files import UNNAMED
from mtl.inputs.texts import hashes_of
from mtl.model import Array
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece, Split, by_range, gather


@dataclass(frozen=True)
class Numbering:
    counts: Sequence[int]  # in each range
    named: int = 0  # those that stand in for a missing name come after these
    lots: Sequence[Piece] = ()  # of each range's names

    def __len__(self) -> int:
        return sum(self.counts)

    def resolve(self, column: pa.ChunkedArray) -> Array:
        marks = column.to_numpy()
        return marks if len(self.counts) == 1 else np.cumsum([0, *self.counts])[marks >> 32] + (marks & 0xFFFFFFFF)


class Numbered(NamedTuple):
    """Pins with `item` and `pair`, the place of their board and user together. With users, also `board` and `user`."""

    splits: list[Split]
    pairs: Numbering
    boards: Numbering
    users: Numbering | None


def number_users(
    work: Workspace, exchange: Exchange, splits: list[Split], board_bounds: pa.Array
) -> tuple[list[Split], Numbering]:
    """From pins that are split by user to pins that are split by board."""
    done = work.map(partial(_number_users, exchange, board_bounds), enumerate(by_range(splits).values()))
    splits, counts, named, lots = map(list, zip(*done, strict=True))
    return splits, Numbering(counts, sum(named), lots)


def number_boards(
    work: Workspace,
    exchange: Exchange,
    splits: list[Split],
    users: Numbering | None,
    scope: str | None,
    item_bounds: pa.Array,
    place: Place,
) -> Numbered:
    """From pins that are split by board to pins that are split by item."""
    ranges = enumerate(by_range(splits).values())
    if users is None:
        done = work.map(partial(_number_boards, exchange, item_bounds), ranges)
        splits, counts, lots = map(list, zip(*done, strict=True))
        return Numbered(splits, Numbering(counts), Numbering(counts, lots=lots), None)
    task = partial(_number_pairs, exchange, item_bounds, Numbering(users.counts, users.named), scope)
    splits, pairs, boards, shared = map(list, zip(*work.map(task, ranges), strict=True))
    for row, board, one, other in filter(None, shared):
        raise InputError(
            f"{place(row)}: board {board!r} appears under the users {one!r} and {other!r}",
            'set input.board_scope to "shared" if that is one board, or to "user" if each has a board of that name',
        )
    return Numbered(splits, Numbering(pairs), Numbering(boards), users)


def _number_users(
    exchange: Exchange, bounds: pa.Array, share: tuple[int, list[Piece]]
) -> tuple[Split, int, int, Piece]:
    table = gather(share[1])
    ranks, names = _ranks(table["user"])
    table = table.append_column("number", [(share[0] << 32) + ranks])
    named = _is_unnamed(names).false_count
    return exchange.split(table, "board", bounds), len(names), named, _lots(exchange, names)


def _number_boards(exchange: Exchange, bounds: pa.Array, share: tuple[int, list[Piece]]) -> tuple[Split, int, Piece]:
    table = gather(share[1])
    ranks, names = _ranks(table["board"])
    table = table.drop_columns(["board", "row"]).append_column("pair", [(share[0] << 32) + ranks])
    return exchange.split(table, "item", bounds), len(names), _lots(exchange, names)


def _number_pairs(
    exchange: Exchange, bounds: pa.Array, numbering: Numbering, scope: str | None, share: tuple[int, list[Piece]]
) -> tuple[Split, int, int, tuple[int, str, str, str] | None]:
    table, first = gather(share[1]), share[0] << 32
    (board, names), user = _ranks(table["board"]), numbering.resolve(table["number"])
    pair, distinct = _ranks(pa.chunked_array([board * len(numbering) + user]))
    boards, users = np.divmod(distinct.to_numpy(), len(numbering))
    if scope is None and len(shared := np.flatnonzero((boards[1:] == boards[:-1]) & (users[1:] < numbering.named))):
        one, other = (table.filter(pair == at).sort_by("row")[:1].to_pylist()[0] for at in (shared[0], shared[0] + 1))
        return {}, 0, 0, (other["row"], one["board"].decode(), one["user"].decode(), other["user"].decode())
    board, count = (pair, len(distinct)) if scope == "user" else (board, len(names))
    table = table.drop_columns(["board", "user", "number", "row"])
    for name, values in ("pair", first + pair), ("board", first + board), ("user", user.astype(np.int32)):
        table = table.append_column(name, [values])
    return exchange.split(table, "item", bounds), len(distinct), count, None


def _ranks(column: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value's place among the distinct values, and those values."""
    encoded = pc.dictionary_encode(column).combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks[encoded.indices.to_numpy()], encoded.dictionary.take(order)


def _is_unnamed(names: pa.Array) -> pa.Array:
    return pc.greater_equal(names, pa.scalar(UNNAMED, names.type))


def _lots(exchange: Exchange, names: pa.Array) -> Piece:
    if pc.any(unnamed := _is_unnamed(names)).as_py():
        names = pc.if_else(unnamed, pc.binary_replace_slice(names, 0, len(UNNAMED), b""), names)
    return exchange.keep(pa.table({"owner_lots": hashes_of(names)}))
