"""A bounded sample of the pairs of items that share a board, drawn alike from the live pins and from today's."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.job.checks.comparison import Matching
from mtl.kernels.lots import mixed, uniform
from mtl.model import Array, Pins, Table, spans
from mtl.runtime.runner import Runner

TASK_PINS = 2**22
ANCHOR_PINS = 2**16  # the boards of so many pins are read
FEW_ANCHORS = 32
MOST_PAIRS = 2**19


class Pairs(NamedTuple):
    """Each time that an anchor shares a board with another item. Items are places in `Matching.shared`."""

    anchor: Array
    other: Array
    weight: Array  # less on a large board, whose many pairs each say little
    board: Array
    content: Array  # a hash of all the board's shared items, which stands in for its name

    @property
    def keys(self) -> Array:
        return self.anchor.astype(np.int64) << 32 | self.other

    def only(self, which: Array) -> "Pairs":
        return Pairs(*(column[which] for column in self))


class PairSample:
    """The pairs of the same anchor items in the live pins and in today's."""

    def __init__(self, matching: Matching, old: Pins, new: Pins, runner: Runner) -> None:
        old_side = _Side(old, matching.shared.old, len(matching.old.ids), runner)
        new_side = _Side(new, matching.shared.new, len(matching.new.ids), runner)
        self.old_pins = old_side.pins_of_items  # how many each shared item has
        anchors = _anchors(np.maximum(self.old_pins, new_side.pins_of_items), matching.draws)
        old_boards = old_side.boards_of(anchors, matching.draws)
        new_boards = new_side.boards_of(anchors, matching.draws)
        # Where boards are large, only some items count as an anchor's company: the same on both sides.
        most = max(old_boards.pair_count, new_boards.pair_count, 1)
        is_company = uniform(mixed(matching.draws, 1)) < MOST_PAIRS / most
        self.old = old_side.pairs(anchors, old_boards, is_company)
        self.new = new_side.pairs(anchors, new_boards, is_company)

    def added_share(self) -> float:
        """Return the least share of today's pairs that the live pins cannot hold. Losing rows leaves it at 0."""
        keys, counts = np.unique(self.new.keys, return_counts=True)
        old_keys = np.sort(self.old.keys)
        held = np.searchsorted(old_keys, keys, side="right") - np.searchsorted(old_keys, keys)
        return float(np.maximum(counts - held, 0).sum() / max(counts.sum(), 1))


class _Boards(NamedTuple):
    """The boards that hold an anchor."""

    numbers: Array  # ascending
    sizes: Array  # in shared items
    contents: Array  # see `Pairs.content`
    of_pins: Array  # the place in `numbers` of each pin of each anchor in turn

    @property
    def pair_count(self) -> int:
        return int(self.sizes[self.of_pins].sum())


class _Side:
    """Reads one version's pins, in tasks. `rows` are the input rows of the shared items, among `count`."""

    def __init__(self, pins: Pins, rows: Array, count: int, runner: Runner) -> None:
        self.pins = pins
        self.rows = rows
        self.count = count
        self.runner = runner
        self.blocks = list(spans(len(pins.item), TASK_PINS))

    @cached_property
    def pins_by_row(self) -> Array:
        counts = np.zeros(self.count, np.int64)
        for first, some in self.runner.map(partial(_count_items, self.pins.item), self.blocks):
            counts[first : first + len(some)] += some
        return counts

    @property
    def pins_of_items(self) -> Array:
        return self.pins_by_row[self.rows]

    def by_row(self, values: Array) -> Array:
        """Return a value of each shared item by input row, and 0 for the other rows."""
        spread = np.zeros(self.count, values.dtype)
        spread[self.rows] = values
        return spread

    def boards_of(self, anchors: Array, draws: Array) -> _Boards:
        counts = self.pins_of_items[anchors]
        ends = self.pins_by_row.cumsum()[self.rows[anchors]]  # the pins are sorted by item
        anchor_pins = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        numbers, of_pins = np.unique(self.pins.board.take(anchor_pins, axis=0), return_inverse=True)
        task = partial(_measure_boards, self.pins, numbers, self.by_row(draws.astype(np.uint32)))
        sizes, contents = np.sum(self.runner.map(task, self.blocks), axis=0)
        return _Boards(numbers, sizes, contents, of_pins)

    def pairs(self, anchors: Array, boards: _Boards, is_company: Array) -> Pairs:
        task = partial(_members, self.pins, boards.numbers, self.by_row(is_company))
        member_boards, member_rows = np.hstack(self.runner.map(task, self.blocks))
        member_items = self.by_row(np.arange(len(self.rows)))[member_rows]
        shape = (len(boards.numbers), len(self.rows))
        members = csr_array((np.ones(len(member_rows), bool), (member_boards, member_items)), shape)

        pin, other = members[boards.of_pins].nonzero()
        anchor = np.repeat(anchors, self.pins_of_items[anchors])[pin]
        board = boards.of_pins[pin]
        weight = 1 / boards.sizes[board]
        return Pairs(anchor, other, weight, board, boards.contents[board]).only(anchor != other)


def _anchors(pin_counts: Array, draws: Array) -> Array:
    """Draw items at random until they have enough pins. One that would fill the sample alone is passed over."""
    pinned = np.flatnonzero(pin_counts)
    if not len(pinned):
        return pinned
    most = max(ANCHOR_PINS / FEW_ANCHORS, float(np.median(pin_counts[pinned])))
    modest = pinned[pin_counts[pinned] <= most]
    drawn = modest[np.argsort(draws[modest])]
    enough = int(np.searchsorted(pin_counts[drawn].cumsum(), ANCHOR_PINS))
    return drawn[: max(FEW_ANCHORS, enough)]


def _count_items(item: Table, rows: slice) -> tuple[int, Array]:
    items = item[rows]
    return int(items[0]), np.bincount(items - items[0])


def _members(pins: Pins, boards: Array, is_wanted_item: Array, rows: slice) -> Array:
    """Return 2 x n: the place in `boards` and the item of each wanted pin in a range."""
    board = pins.board[rows]
    on_board = np.flatnonzero(np.isin(board, boards))
    items = pins.item[rows][on_board]
    return np.array([np.searchsorted(boards, board[on_board]), items])[:, is_wanted_item[items] != 0]


def _measure_boards(pins: Pins, boards: Array, item_hashes: Array, rows: slice) -> Array:
    """Return 2 x boards: how many shared items each has in a range, and the sum of their hashes."""
    places, items = _members(pins, boards, item_hashes, rows)
    sums = np.zeros(len(boards), np.int64)
    np.add.at(sums, places, item_hashes[items].astype(np.int64))
    return np.array([np.bincount(places, minlength=len(boards)), sums])
