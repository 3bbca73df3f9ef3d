"""Pools pins by kind: which kinds go with each kind. So an item that never sold gets what its kind goes with."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array, Column, Table
from mtl.pins.boards import BOARDS_PER_USER, WHOLE_BOARD
from mtl.pins.kinds import Kinds
from mtl.pins.records import run_starts
from mtl.runtime.workspace import Workspace

PARTNERS = 32
OVER_BASE_RATE = 1.5  # partners are ordered by their chance less this times their base rate
# What is known of a kind and a partner:
CHANCE = 0  # that a board with the kind also holds the partner, less one standard error
ERROR = 1  # that standard error
BASE_RATE = 2  # the chance that a board with any other kind holds the partner
PARTNER_VALUES = 3
# Columns of a tally for one partner: over all users, and for the user whose boards are being read.
_TOTAL, _SQUARES, _USERS, _CURRENT = range(4)


@dataclass(frozen=True)
class Partners:
    """A row for each kind, with up to `PARTNERS` others. It is its own partner if boards hold it twice."""

    kinds: Table  # int32, padded with -1
    values: Table  # float32: PARTNER_VALUES for each partner, in one row


class _KindBoards(NamedTuple):
    """Boards as sets of kinds. An entry is one kind on one board."""

    board_starts: Array  # where each board's entries start, then their end
    kinds: Array  # of each entry
    is_repeated: Array  # whether the board holds several items of the entry's kind
    kind_starts: Array  # where each kind's entries start in the next three, which are sorted by kind and user
    boards: Array
    users: Array
    weights: Array
    base_rates: Array  # of each kind


def find_partners(work: Workspace, pins: Array, kinds: Kinds, min_users: int) -> Partners:
    """`pins` are `PIN` records, sorted by user and board."""
    keep = work.keeper(32 * len(pins))
    boards = [keep(array) for array in _kind_boards(pins, kinds)]
    count = max(kinds.count, 1)
    with work.runner.large_tasks():
        tables = work.fill(
            partial(_partner_rows, boards, min_users),
            count,
            max(1024, 1 << (count // 4).bit_length()),  # each task reads all of the boards, so there are few
            partners=Column(np.int32, PARTNERS),
            partner_values=Column(np.float32, PARTNERS * PARTNER_VALUES),
        )
    return Partners(*tables)


def _kind_boards(pins: Array, kinds: Kinds) -> _KindBoards:
    starts = run_starts(pins["user"], pins["board"])
    sizes = np.diff(starts)
    pin_boards = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    pin_kinds = kinds.of_items[:][pins["item"]]
    counts = (pin_kinds >= 0) & ((sizes > 1) & (sizes <= WHOLE_BOARD))[pin_boards]
    shape = len(sizes), max(kinds.count, 1)
    places = pin_boards[counts], pin_kinds[counts]
    item_counts = csr_array((np.ones(len(places[0]), np.float32), places), shape=shape)
    weight_sums = csr_array((pins["weight"][counts], places), shape=shape)
    weight_sums.data /= item_counts.data

    # A board counts once however large it is, and one user's boards with a kind count as a few.
    by_kind = weight_sums.T.tocsr()
    entry_kinds = np.repeat(np.arange(shape[1], dtype=np.int32), np.diff(by_kind.indptr))
    users = pins["user"][starts[:-1]][by_kind.indices]
    repeats = np.diff(run_starts(entry_kinds, users))
    user_shares = np.minimum(1, BOARDS_PER_USER / repeats).repeat(repeats)
    weights = by_kind.data * user_shares / sizes[by_kind.indices]

    board_weights = np.bincount(by_kind.indices, weights, len(sizes))
    beside_others = np.bincount(entry_kinds, board_weights[by_kind.indices] - weights, shape[1])
    of_others = weights.sum() - np.bincount(entry_kinds, weights, shape[1])
    return _KindBoards(
        board_starts=item_counts.indptr.astype(np.int32),
        kinds=item_counts.indices.astype(np.int32),
        is_repeated=item_counts.data > 1,
        kind_starts=by_kind.indptr.astype(np.int32),
        boards=by_kind.indices.astype(np.int32),
        users=users,
        weights=weights.astype(np.float32),
        base_rates=(beside_others / np.maximum(of_others, 1e-30)).astype(np.float32),
    )


def _partner_rows(tables: list[Table], min_users: int, rows: slice) -> tuple[Array, Array]:
    boards = _KindBoards(*(np.array(table[:]) for table in tables))
    partners, values = _find_partners(boards, rows.start, rows.stop, min_users)
    return partners, values.reshape(len(partners), -1)


@kernel
def _find_partners(boards: _KindBoards, first_kind: int, last_kind: int, min_users: int) -> tuple[Array, Array]:
    """Return the partners of a range of kinds, and kinds x PARTNERS x PARTNER_VALUES."""
    kind_count = len(boards.base_rates)
    partners = np.full((last_kind - first_kind, PARTNERS), -1, np.int32)
    values = np.zeros((len(partners), PARTNERS, PARTNER_VALUES), np.float32)
    tallies = np.zeros((kind_count, 4))
    met = np.empty(kind_count, np.int32)
    keys = np.empty(kind_count)
    ties = np.empty(kind_count, np.int64)
    scratch = new_scratch(kind_count)
    for row, kind in enumerate(range(first_kind, last_kind)):
        met_count = _tally(boards, kind, tallies, met)
        own_weight = boards.weights[boards.kind_starts[kind] : boards.kind_starts[kind + 1]].sum()
        kept = 0
        for other in met[:met_count]:
            # A standard error is never less than what the keenest user gave, so no one account makes a partner.
            tallies[other, _TOTAL] = (tallies[other, _TOTAL] - np.sqrt(tallies[other, _SQUARES])) / own_weight
            if tallies[other, _USERS] >= min_users and tallies[other, _TOTAL] > boards.base_rates[other]:
                keys[kept] = OVER_BASE_RATE * boards.base_rates[other] - tallies[other, _TOTAL]
                ties[kept] = other
                kept += 1
        sort_smallest(keys, ties, kept, PARTNERS, scratch)
        for place in range(min(kept, PARTNERS)):
            partner = ties[place]
            partners[row, place] = partner
            values[row, place, CHANCE] = tallies[partner, _TOTAL]
            values[row, place, ERROR] = np.sqrt(tallies[partner, _SQUARES]) / own_weight
            values[row, place, BASE_RATE] = boards.base_rates[partner]
        for other in met[:met_count]:
            tallies[other] = 0
    return partners, values


@kernel
def _tally(boards: _KindBoards, kind: int, tallies: Array, met: Array) -> int:
    """Add up one kind's boards, user by user. The kinds on them go into `met`, and their number is returned."""
    met_count = 0
    first = boards.kind_starts[kind]
    stop = boards.kind_starts[kind + 1]
    while first < stop:
        last = first
        while last < stop and boards.users[last] == boards.users[first]:
            board = boards.boards[last]
            for place in range(boards.board_starts[board], boards.board_starts[board + 1]):
                if boards.kinds[place] != kind or boards.is_repeated[place]:
                    tallies[boards.kinds[place], _CURRENT] += boards.weights[last]
            last += 1
        for board in boards.boards[first:last]:
            for other in boards.kinds[boards.board_starts[board] : boards.board_starts[board + 1]]:
                vote = tallies[other, _CURRENT]
                if vote > 0:
                    if tallies[other, _USERS] == 0:
                        met[met_count] = other
                        met_count += 1
                    tallies[other, _TOTAL] += vote
                    tallies[other, _SQUARES] += vote * vote
                    tallies[other, _USERS] += 1
                    tallies[other, _CURRENT] = 0
        first = last
    return met_count
