"""Groups pins by the names of their users and boards, a range of names in each task, and then drops the names.

The numbers given here follow the names, and last only until `anonymous.renumber` has replaced them.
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
from mtl.inputs.anonymous import Owners, Places, Renumbered, describe_owners, describe_places, renumber
from mtl.inputs.checks import Place
from mtl.inputs.pin_files import UNNAMED
from mtl.model import Array
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange, Piece, Split, by_range, gather


@dataclass(frozen=True)
class Numbering:
    counts: Sequence[int]  # in each range
    named: int = 0  # those that stand in for a missing name come after these

    def __len__(self) -> int:
        return sum(self.counts)

    def resolve(self, marks: Array) -> Array:
        return marks if len(self.counts) == 1 else np.cumsum([0, *self.counts])[marks >> 32] + (marks & 0xFFFFFFFF)


class Users(NamedTuple):
    numbering: Numbering
    described: Sequence[Piece]  # each range's `Owners`


class Numbered(NamedTuple):
    """Pins with `item` and `place`, which stands for their board and user together."""

    splits: list[Split]
    places: Numbering
    renumbered: Renumbered


class _BoardRange(NamedTuple):
    """What a task made of one range of boards."""

    split: Split
    places: Piece  # their `Places`
    place_count: int
    board_count: int
    owners: Piece | None = None  # the boards as `Owners`, where pins have no users


class _SharedBoard(NamedTuple):
    row: int
    board: str
    users: tuple[str, str]


def number_users(
    work: Workspace, exchange: Exchange, splits: list[Split], board_bounds: pa.Array
) -> tuple[list[Split], Users]:
    """From pins that are split by user to pins that are split by board."""
    done = work.map(partial(_number_users, exchange, board_bounds), enumerate(by_range(splits).values()))
    splits, counts, named, described = map(list, zip(*done, strict=True))
    return splits, Users(Numbering(counts, sum(named)), described)


def number_boards(
    work: Workspace,
    exchange: Exchange,
    splits: list[Split],
    users: Users | None,
    scope: str | None,
    item_bounds: pa.Array,
    place: Place,
) -> Numbered:
    """From pins that are split by board to pins that are split by item."""
    shares = enumerate(by_range(splits).values())
    if users is None:
        ranges = work.map(partial(_number_boards, exchange, item_bounds), shares)
    else:
        ranges = []
        for found in work.map(partial(_number_places, exchange, item_bounds, users.numbering, scope), shares):
            if isinstance(found, _SharedBoard):
                raise _shared_board_error(found, place)
            ranges.append(found)

    places = Places(*_columns([one.places for one in ranges]))
    boards = Numbering([one.board_count for one in ranges]).resolve(places.board)
    places = places._replace(board=boards, owner=places.owner if users else boards)
    owners = Owners(*_columns(users.described if users else [one.owners for one in ranges]))
    renumbered = renumber(owners, places, users.numbering.named if users else len(boards))
    return Numbered([one.split for one in ranges], Numbering([one.place_count for one in ranges]), renumbered)


def _shared_board_error(shared: _SharedBoard, place: Place) -> InputError:
    one, other = shared.users
    return InputError(
        f"{place(shared.row)}: board {shared.board!r} appears under the users {one!r} and {other!r}",
        'set input.board_scope to "shared" if that is one board, or to "user" if each has a board of that name',
    )


def _columns(pieces: Sequence[Piece]) -> list[Array]:
    return [column.to_numpy() for column in gather(pieces).columns]


def _number_users(
    exchange: Exchange, bounds: pa.Array, share: tuple[int, list[Piece]]
) -> tuple[Split, int, int, Piece]:
    table = gather(share[1])
    ranks, names = _ranks(table["user"])
    table = table.append_column("number", [(share[0] << 32) + ranks])
    named = pc.less(names, pa.scalar(UNNAMED, names.type)).true_count
    described = exchange.keep(describe_owners(table, ranks, len(names)))
    return exchange.split(table, "board", bounds), len(names), named, described


def _number_boards(exchange: Exchange, bounds: pa.Array, share: tuple[int, list[Piece]]) -> _BoardRange:
    table = gather(share[1])
    first = share[0] << 32
    ranks, names = _ranks(table["board"])
    boards = first + np.arange(len(names))
    return _BoardRange(
        split=_split_by_item(exchange, table, first + ranks, bounds),
        places=exchange.keep(describe_places(table, ranks, boards, owners=boards)),
        place_count=len(names),
        board_count=len(names),
        owners=exchange.keep(describe_owners(table, ranks, len(names))),
    )


def _number_places(
    exchange: Exchange, bounds: pa.Array, numbering: Numbering, scope: str | None, share: tuple[int, list[Piece]]
) -> _BoardRange | _SharedBoard:
    table = gather(share[1])
    first = share[0] << 32
    board_ranks, _ = _ranks(table["board"])
    keys = board_ranks * len(numbering) + numbering.resolve(table["number"].to_numpy())
    ranks, distinct = _ranks(pa.chunked_array([keys]))
    boards, users = np.divmod(distinct.to_numpy(), len(numbering))
    if scope is None and len(shared := np.flatnonzero((boards[1:] == boards[:-1]) & (users[1:] < numbering.named))):
        one, other = (table.filter(ranks == at).sort_by("row")[:1].to_pylist()[0] for at in (shared[0], shared[0] + 1))
        return _SharedBoard(other["row"], one["board"].decode(), (one["user"].decode(), other["user"].decode()))
    if scope == "user":
        boards = np.arange(len(distinct))
    return _BoardRange(
        split=_split_by_item(exchange, table, first + ranks, bounds),
        places=exchange.keep(describe_places(table, ranks, first + boards, users)),
        place_count=len(distinct),
        board_count=int(boards[-1]) + 1,
    )


def _split_by_item(exchange: Exchange, table: pa.Table, places: Array, bounds: pa.Array) -> Split:
    nameless = table.select([name for name in ("item", "weight", "time") if name in table.column_names])
    return exchange.split(nameless.append_column("place", [places]), "item", bounds)


def _ranks(column: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value's place among the distinct values, and those values."""
    encoded = pc.dictionary_encode(column).combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks[encoded.indices.to_numpy()], encoded.dictionary.take(order)
