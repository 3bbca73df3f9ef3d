"""Finds an item's mates: the items that enough users pinned with it. Lists learn of pairs through this alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.renumber import renumber
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array, Table
from mtl.pins.boards import (
    IS_BOARD,
    IS_HISTORY,
    MEMBER_BYTES,
    SIZE,
    START,
    STOP,
    USER,
    WHOLE_BOARD,
    Boards,
    LocalBoards,
)
from mtl.pins.votes import IN_HISTORIES, ON_BOARDS, ON_SMALL_BOARDS, PAIR_SUMS, WEIGHT, small_board_factor
from mtl.runtime.delivery import Delivery, deliver
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace, compute_rows

MATES = 64
MAX_VISITS = 2**15  # members of boards that are read for one item; its first users by hash stand for all
HISTORY_SHARE = 0.3  # what a user's history counts beside a board
SHRINKAGE = 0.2  # of the mean strength: it keeps two rare items from looking as close as two proven ones

# What is known of an item and a mate. The first three are sums over the users who pinned both.
SHARED_WEIGHT, SHARED_SMALL_BOARDS, SHARED_HISTORIES = range(3)
AFFINITY = 3
NAMED_AFFINITY = 4  # the part of the affinity that is not owed to guests; only it leads on to other items
PROVEN = 5  # the share of the item's users who pinned both, as far as chance cannot explain it
PAIR_VALUES = 6

# Columns of a tally: the sums, then these, and then what the last user has added to each sum.
_USERS, _NAMED_USERS, _LAST_USER = range(PAIR_SUMS, PAIR_SUMS + 3)
_LAST_VOTE = PAIR_SUMS + 3
_TALLY = _LAST_VOTE + PAIR_SUMS
_OWN_SLOT, _FIRST_SLOT = 1, 2  # slot 0 marks an item that has not been met


class Mates(NamedTuple):
    items: Array  # items x MATES, by descending affinity, padded with -1
    values: Array  # items x PAIR_VALUES x MATES


class Totals(NamedTuple):
    """What the kernel needs to know of the whole collection."""

    min_users: int
    first_guest: int
    items: int
    weight: float
    shrinkage: float


@dataclass(frozen=True)
class Counter:
    """Counts the users who pinned pairs of items."""

    boards: Boards
    sums: Table  # items x PAIR_SUMS; 0 for an item with too few users
    min_users: int
    weight: float  # of all votes
    shrinkage: float
    first_guest: int = 2**31
    pools: Table | None = None  # int32: an item's mates must share its number; ~number marks one that is nobody's mate

    def delivered(self, work: Workspace, block: int) -> Callable[[slice], "Counter"]:
        """Prepare a pass over blocks of items. The result gives each block's `Counter`."""
        boards = self.boards.delivered(work, block)
        sums = deliver(work, [self.sums], partial(_items_met, boards), len(self.sums), block)
        return partial(self._for_block, boards, sums)

    def _for_block(self, boards: Callable[[slice], Boards], sums: Delivery, rows: slice) -> "Counter":
        [own_sums] = sums.at(rows)
        return replace(self, boards=boards(rows), sums=own_sums)

    def mates(self, items: Array) -> Mates:
        if not len(items):
            return no_mates(0)
        return Mates(*compute_rows(partial(self._mates, items), slice(0, len(items))))

    def _mates(self, asked: Array, part: slice) -> tuple[Array, Array]:
        items = asked[part]
        boards = self.boards.around(items)
        positions, local = renumber(np.concatenate([items, boards.members], dtype=np.int32), len(self.sums))
        require(MEMBER_BYTES * len(local) + 32 * len(positions) + 4 * PAIR_VALUES * MATES * len(items))
        boards = boards._replace(members=local[len(items) :])
        sums = self.sums.take(positions, axis=0)
        pools = np.zeros(len(positions), np.int32) if self.pools is None else self.pools.take(positions, axis=0)
        totals = Totals(self.min_users, self.first_guest, len(self.sums), float(self.weight), float(self.shrinkage))
        found = no_mates(len(items))
        _find_mates(local[: len(items)], boards, sums, positions, pools, totals, found)
        return found


def no_mates(count: int) -> Mates:
    return Mates(np.full((count, MATES), -1, np.int32), np.zeros((count, PAIR_VALUES, MATES), np.float32))


def shrinkage_of(mean_sums: Array) -> float:
    """Return what is added to each item's strength, given the mean of the items' sums."""
    return float(SHRINKAGE * (mean_sums[ON_BOARDS] + HISTORY_SHARE * mean_sums[IN_HISTORIES]))


def _items_met(boards: Callable[[slice], Boards], rows: slice) -> Array:
    items = np.arange(rows.start, rows.stop, dtype=np.int32)
    return np.concatenate([items, boards(rows).around(items).members])


@kernel
def _find_mates(
    items: Array, boards: LocalBoards, sums: Array, positions: Array, pools: Array, totals: Totals, found: Mates
) -> None:
    """Fill `found`. Items have local numbers, which index `sums`, `positions` and `pools`."""
    capacity = min(MAX_VISITS + WHOLE_BOARD, len(sums)) + _FIRST_SLOT + 1
    slots = np.zeros(len(sums), np.int32)
    slot_items = np.empty(capacity, np.int32)
    tallies = np.zeros((capacity, _TALLY), np.float32)
    keys = np.empty(capacity)
    ties = np.empty(capacity, np.int64)
    scratch = new_scratch(capacity)
    min_users = np.float32(totals.min_users)
    for row, item in enumerate(items):
        if sums[item, WEIGHT] == 0:
            continue
        slots[item] = _OWN_SLOT
        slot_items[_OWN_SLOT] = item
        used_slots = _tally(boards, row, totals.first_guest, slots, slot_items, tallies)

        # These two loops write every entry and advance past the good ones, which spares a branch.
        met_weight = 0.0
        shared_count = 0
        for slot in range(_FIRST_SLOT, used_slots):
            met_weight += tallies[slot, WEIGHT]
            ties[np.uint64(shared_count)] = slot
            shared_count += tallies[slot, _USERS] >= min_users
        pool = max(pools[item], ~pools[item])
        kept = 0
        for slot in ties[:shared_count].view(np.uint64):
            other = np.uint32(slot_items[slot])
            keys[np.uint64(kept)] = -_strength(tallies, slot) / np.sqrt(_strength(sums, other) + totals.shrinkage)
            ties[np.uint64(kept)] = _pair_hash(positions[item], positions[other]) << 32 | int(np.int64(slot))
            kept += (sums[other, WEIGHT] > 0) & (pools[other] == pool)
        sort_smallest(keys, ties, kept, MATES, scratch)

        scale = sums[item, WEIGHT] / tallies[_OWN_SLOT, WEIGHT]  # makes up for the users that were not read
        own_root = np.sqrt(_strength(sums, item) + totals.shrinkage)
        values = found.values[row]
        for place in range(min(kept, MATES)):
            slot = ties[place] & 0xFFFFFFFF
            tally = tallies[slot]
            other = slot_items[slot]
            found.items[row, place] = positions[other]
            values[SHARED_WEIGHT, place] = scale * tally[WEIGHT]
            values[SHARED_SMALL_BOARDS, place] = scale * tally[ON_SMALL_BOARDS]
            values[SHARED_HISTORIES, place] = scale * tally[IN_HISTORIES]
            values[AFFINITY, place] = -scale * keys[place] / own_root
            if tally[_NAMED_USERS] >= min_users:
                values[NAMED_AFFINITY, place] = values[AFFINITY, place] * tally[_NAMED_USERS] / tally[_USERS]
            if tally[_USERS] > 1:
                proof = _proof(min(tally[WEIGHT], tally[_USERS]), sums[other, WEIGHT], met_weight, totals)
                values[PROVEN, place] = proof * tally[WEIGHT] / tallies[_OWN_SLOT, WEIGHT]

        for slot in range(_OWN_SLOT, used_slots):
            slots[slot_items[slot]] = 0
        tallies[:used_slots] = 0


@kernel
def _tally(boards: LocalBoards, row: int, first_guest: int, slots: Array, slot_items: Array, tallies: Array) -> int:
    """Add up one item's boards. Each member gets a slot in `tallies`, and the first unused slot is returned."""
    members = boards.members
    weights = boards.weights
    used_slots = _FIRST_SLOT
    visits = 0
    last_user = -1
    user_count = np.float32(0)
    for entry in range(boards.starts[row], boards.starts[row + 1]):
        facts = boards.facts[boards.boards[entry]]
        if facts[USER] != last_user:
            if visits > MAX_VISITS:
                break
            last_user = facts[USER]
            user_count += np.float32(1)
        if used_slots > MAX_VISITS:
            break
        visits += facts[STOP] - facts[START]
        start = np.uint64(facts[START])
        stop = np.uint64(facts[STOP])
        for place in range(start, stop):
            other = np.uint32(members[place])
            is_new = slots[other] == 0
            slot_items[np.uint64(used_slots)] = other
            slots[other] += is_new * used_slots
            used_slots += is_new

        factors = _factors(facts[SIZE], facts[IS_BOARD], facts[IS_HISTORY])
        own_weight = boards.own_weights[entry]
        is_named = np.float32(facts[USER] < first_guest)
        if facts[IS_BOARD] and facts[IS_HISTORY]:  # no other board of this user holds these pairs
            for place in range(start, stop):
                slot = np.uint32(slots[np.uint32(members[place])])
                _add_vote(tallies, slot, is_named, min(own_weight, weights[place]), factors)
        else:
            for place in range(start, stop):
                slot = np.uint32(slots[np.uint32(members[place])])
                _raise_vote(tallies, slot, user_count, is_named, min(own_weight, weights[place]), factors)
    return used_slots


@inlined_kernel
def _factors(size: int, is_board: int, is_history: int) -> Any:
    """Return what a pair on this board adds to each of the sums, for each unit of its weight."""
    on_boards = np.float32(is_board / np.sqrt(size))
    on_small_boards = np.float32(is_board * small_board_factor(size))
    in_histories = np.float32(is_history / np.sqrt(size))
    return np.float32(1), on_boards, on_small_boards, in_histories


@inlined_kernel
def _add_vote(tallies: Array, slot: Any, is_named: Any, weight: Any, factors: Any) -> None:
    tallies[slot, _USERS] += np.float32(1)
    tallies[slot, _NAMED_USERS] += is_named
    for column in range(PAIR_SUMS):
        tallies[slot, column] += weight * factors[column]


@inlined_kernel
def _raise_vote(tallies: Array, slot: Any, user: Any, is_named: Any, weight: Any, factors: Any) -> None:
    """Raise what this user gives to each sum, so that only their best board counts."""
    has_voted = np.float32(tallies[slot, _LAST_USER] == user)
    tallies[slot, _LAST_USER] = user
    tallies[slot, _USERS] += np.float32(1) - has_voted
    tallies[slot, _NAMED_USERS] += (np.float32(1) - has_voted) * is_named
    for column in range(PAIR_SUMS):
        before = tallies[slot, _LAST_VOTE + column] * has_voted
        best = max(before, weight * factors[column])
        tallies[slot, _LAST_VOTE + column] = best
        tallies[slot, column] += best - before


@inlined_kernel
def _strength(sums: Array, row: Any) -> float:
    return sums[row, ON_BOARDS] + HISTORY_SHARE * sums[row, IN_HISTORIES]


@inlined_kernel
def _proof(shared: float, mate_weight: float, met_weight: float, totals: Totals) -> float:
    """Return 0 where chance would bring some item of the collection as often as this mate, and up to 1 beyond that.

    It is Poisson's likelihood ratio. `met_weight` is that of all the votes on the item's boards.
    """
    # The shared pins say how popular the mate is only as far as these boards sweep the collection.
    elsewhere = max(mate_weight - shared * max(1 - 10 * met_weight / totals.items, 0), 0)
    expected = met_weight * (elsewhere + 1) / (totals.weight + totals.items)
    if shared <= expected:
        return 0.0
    log_ratio = shared * np.log(shared / expected) - shared + expected
    return min(max((log_ratio - np.log(totals.items) - 1) / 2, 0.0), 1.0)


@inlined_kernel
def _pair_hash(item: Any, other: Any) -> int:
    """Return 31 scrambled bits for a pair. Ties by one item alone would point a whole board at the same ten."""
    bits = ((np.uint64(item) << np.uint64(32)) | np.uint64(other)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(bits >> np.uint64(33)))
