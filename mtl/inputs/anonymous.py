"""Numbers users and boards, and draws their lots, by what they pinned. Names only say which pins belong together.

So the same pins under any other names give the same arrays, and no name leads to a row of an index. A hash of the name
would lead there, and so would any order or sample that followed the names or their hashes.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mtl.kernels.lots import mixed
from mtl.model import Array, inverse

FIRST_ITEMS = 3  # so many draws from an owner's first items make its lot
LARGEST = np.iinfo(np.uint64).max


class Owners(NamedTuple):
    """Users or, where there are none, boards. Each field is a uint64 hash for each of them."""

    first_items: Array  # of a few of its earliest items, which later pins seldom change
    first_visit: Array  # of those, and of when they were pinned
    all_items: Array


class Places(NamedTuple):
    """A place is one user's part of one board. Each field has a value for each place."""

    board: Array
    owner: Array
    content: Array  # uint64: a hash of its items, weights and times
    latest: Array  # the time of its newest pin, or 0


class Renumbered(NamedTuple):
    places: Array  # int32: the new number of each place, in order of board and then of owner
    boards: Array  # int32: the board of each place, by its new number
    owners: Array  # int32: likewise
    lots: Array  # uint64: of each owner, by its new number


def describe_owners(pins: pa.Table, owners: Array, count: int) -> pa.Table:
    """Return the columns of `Owners`. `owners` holds a number below `count` for each pin."""
    item_hashes = pins["item_hash"].to_numpy()
    times = _times(pins)
    earliest = np.full(count, np.inf)
    np.minimum.at(earliest, owners, times)
    first_pins = np.flatnonzero(times == earliest[owners])

    first_items = np.zeros(count, np.uint64)
    for draw in range(FIRST_ITEMS):
        least = np.full(count, LARGEST)
        np.minimum.at(least, owners[first_pins], mixed(item_hashes[first_pins], draw))
        first_items = mixed(first_items, least)
    first_visit = mixed(first_items, earliest.view(np.uint64))
    return pa.table(Owners(first_items, first_visit, _item_sets(pins, owners, count))._asdict())


def describe_places(pins: pa.Table, places: Array, boards: Array, owners: Array) -> pa.Table:
    """Return the columns of `Places`, given each pin's place and each place's board and owner."""
    latest = np.full(len(boards), -np.inf)
    np.maximum.at(latest, places, _times(pins))
    content = mixed(_item_sets(pins, places, len(boards)), latest.view(np.uint64))
    if "weight" in pins.column_names:
        weighted = mixed(pins["item_hash"].to_numpy(), pins["weight"].to_numpy().view(np.uint64))
        content += _sums(places, weighted, len(boards))
    if "time" in pins.column_names:
        timed = mixed(pins["item_hash"].to_numpy(), _times(pins).view(np.uint64))
        content += _sums_of_distinct(places, timed.astype(np.uint32), len(boards))
    return pa.table(Places(boards, owners, content, latest)._asdict())


def renumber(owners: Owners, places: Places, named: int) -> Renumbered:
    """Order owners by their lots, and boards by time. Owners from `named` on are guests, and stay last."""
    board_count = int(places.board.max()) + 1
    board_contents = _sums(places.board, places.content, board_count)
    details = _sums(places.owner, mixed(places.content, board_contents[places.board]), len(owners.all_items))
    is_guest = np.arange(len(details)) >= named
    lots = _lots(owners, mixed(details, is_guest))
    owner_order = np.lexsort((lots, is_guest))

    latest = np.full(board_count, -np.inf)
    np.maximum.at(latest, places.board, places.latest)
    board_hashes = _sums(places.board, mixed(places.content, lots[places.owner]), board_count)
    board_order = np.lexsort((board_hashes, latest))

    new_boards = inverse(board_order)[places.board]
    new_owners = inverse(owner_order)[places.owner]
    place_order = np.argsort(new_boards.astype(np.int64) << 32 | new_owners)
    return Renumbered(inverse(place_order), new_boards[place_order], new_owners[place_order], lots[owner_order])


def _lots(owners: Owners, details: Array) -> Array:
    """Give each owner a hash that no other has, from as little as tells it apart, so that more pins move few lots."""
    # Times come second, because some feeds stamp all pins anew each day.
    lots = np.where(_is_repeated(owners.first_items), owners.first_visit, owners.first_items)
    alike = np.flatnonzero(_is_repeated(lots))
    alike = alike[np.lexsort((details[alike], owners.all_items[alike]))]

    # Owners of the very same items are counted off, or a fold or a sample would hold all or none of them.
    item_sets = owners.all_items[alike]
    turns = np.arange(len(alike)) - np.searchsorted(item_sets, item_sets)
    lots[alike] = mixed(item_sets, turns)
    return lots


def _is_repeated(hashes: Array) -> Array:
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[which] > 1


def _times(pins: pa.Table) -> Array:
    return pins["time"].to_numpy() if "time" in pins.column_names else np.zeros(len(pins))


def _item_sets(pins: pa.Table, groups: Array, count: int) -> Array:
    return _sums_of_distinct(groups, pins["item_hash"].to_numpy(), count)


def _sums_of_distinct(groups: Array, hashes: Array, count: int) -> Array:
    """Hash each group's set of uint32 `hashes`. A row that is repeated changes nothing."""
    keys = np.sort(groups << 32 | hashes)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return _sums(keys >> 32, mixed(keys & 0xFFFFFFFF, 0), count)


def _sums(groups: Array, hashes: Array, count: int) -> Array:
    """Add up each group's uint64 `hashes`, which gives a hash that their order does not change."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, groups, hashes)
    return sums
