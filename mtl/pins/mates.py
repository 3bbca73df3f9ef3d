"""An item's mates: those that enough users pinned with it. Lists learn of pairs through this alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.renumber import renumber
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array, Table, spans
from mtl.pins.boards import (
    FOLD,
    IS_BOARD,
    IS_HISTORY,
    MEMBER_BYTES,
    SIZE,
    START,
    STOP,
    USER,
    WHOLE_BOARD,
    Boards,
    Links,
)
from mtl.runtime.delivery import Delivery, deliver
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace, compute_rows

MATES = 64
MAX_VISITS = 2**14  # members of boards read for one item; its first users by hash stand for all
HISTORY_SHARE = 0.3  # what a user's history counts beside a board
SHRINKAGE = 0.2  # of the mean strength: keeps two rare items from looking as close as two proven ones
NO_FOLD = -1
# Sums over the users of an item, or of a pair, to which each adds once: their weight, and that times the best of
# 1 / sqrt(size) over boards, of 10 / (size min(10, size - 1)) over boards, and 1 / sqrt(size) of their history.
WEIGHT, ON_BOARDS, ON_SMALL_BOARDS, IN_HISTORIES = range(4)
SUMS = 4
AFFINITY, PROVEN = SUMS, SUMS + 1  # beside the sums, for a pair
PAIR_VALUES = SUMS + 2
PINS = SUMS  # beside the sums, for an item: the weight of its pins, of which a user gives at most BOARDS_PER_USER
VOUCHERS = PINS + 1  # and, until the items with too few are hidden, its number of users
BOARDS_PER_USER = 10
SUMMED_ROWS = 2**16
_USERS, _LAST_USER, _BEST = SUMS, SUMS + 1, SUMS + 2
_TALLY = _BEST + SUMS


class Totals(NamedTuple):
    min_users: int
    fold: int  # whose users are left out
    items: int
    weight: float
    shrinkage: float


@dataclass(frozen=True)
class Counter:
    """Finds mates among all users, or those outside a fold."""

    boards: Boards
    sums: Table  # of each item; 0 for one that is hidden or has too few users
    totals: Totals
    pools: Table | None = None  # int32: an item's mates must share its number; ~number marks one that is nobody's mate

    @classmethod
    def of(cls, work: Workspace, boards: Boards, sums: Table, min_users: int, fold: int = NO_FOLD) -> "Counter":
        total = np.sum(work.map(partial(_total, sums), spans(len(sums), SUMMED_ROWS)), axis=0)
        shrinkage = SHRINKAGE * (total[ON_BOARDS] + HISTORY_SHARE * total[IN_HISTORIES]) / len(sums)
        return cls(boards, sums, Totals(min_users, fold, len(sums), float(total[WEIGHT]), float(shrinkage)))

    def delivered(self, work: Workspace, block: int) -> Callable[[slice], "Counter"]:
        """For a pass over blocks of items: what each block is to count with."""
        boards = self.boards.delivered(work, block)
        return partial(self._at, boards, deliver(work, [self.sums], partial(_met, boards), len(self.sums), block))

    def _at(self, boards: Callable[[slice], Boards], sums: Delivery, rows: slice) -> "Counter":
        return replace(self, boards=boards(rows), sums=sums.at(rows)[0])

    def mates(self, items: Array) -> tuple[Array, Array]:
        """Each item's mates by affinity, padded with -1, and items x PAIR_VALUES x MATES."""
        if not len(items):
            return np.empty((0, MATES), np.int32), np.empty((0, PAIR_VALUES, MATES), np.float32)
        mates, values = compute_rows(partial(self._mates, items), slice(0, len(items)))
        return mates, values

    def _mates(self, items: Array, part: slice) -> tuple[Array, Array]:
        items = items[part]
        links = self.boards.around(items)
        names, local = renumber(np.concatenate([items, links.members], dtype=np.int32), len(self.sums))
        links = links._replace(members=local[len(items) :])
        require(MEMBER_BYTES * len(local) + 32 * len(names) + 4 * PAIR_VALUES * MATES * len(items))
        pools = np.zeros(len(names), np.int32) if self.pools is None else self.pools.take(names, axis=0)
        return _find_mates(local[: len(items)], links, self.sums.take(names, axis=0), names, pools, self.totals)


def vouched(sums: Array, min_users: int) -> Array:
    """`item_sums` as a `Counter` takes them."""
    return sums[:, :VOUCHERS] * (sums[:, VOUCHERS:] >= min_users)


def _total(sums: Table, rows: slice) -> Array:
    return sums[rows].sum(axis=0, dtype=np.float64)


def _met(boards: Callable[[slice], Boards], rows: slice) -> Array:
    items = np.arange(rows.start, rows.stop, dtype=np.int32)
    return np.concatenate([items, boards(rows).around(items).members])


@kernel
def item_sums(starts: Array, weights: Array, users: Array, sizes: Array, kinds: Array, fold: int) -> Array:
    """Each item's sums, PINS and VOUCHERS over the users outside a fold, from its entries in order.

    An entry's kind is its board's fold, whether that is a board, and whether it is a history, as bits.
    """
    sums, tallies = np.zeros((len(starts) - 1, VOUCHERS + 1), np.float32), np.zeros((1, _TALLY), np.float32)
    for item in range(len(sums)):
        last, turn, repeats = -1, np.float32(0), 0
        tallies[0] = 0
        for entry in range(starts[item], starts[item + 1]):
            if kinds[entry] >> 2 != fold:
                user, is_board = users[entry], kinds[entry] >> 1 & 1
                turn += np.float32(user != last)
                last, repeats = user, repeats * (user == last) + 1
                _add(tallies, 0, turn, weights[entry], _factors(sizes[entry], is_board, kinds[entry] & 1))
                sums[item, PINS] += weights[entry] * is_board * (repeats <= BOARDS_PER_USER)
        for column in range(SUMS):
            sums[item, column] = tallies[0, column]
        sums[item, VOUCHERS] = tallies[0, _USERS]
    return sums


@kernel
def _find_mates(
    items: Array, links: Links, sums: Array, names: Array, pools: Array, totals: Totals
) -> tuple[Array, Array]:
    mates = np.full((len(items), MATES), -1, np.int32)
    values = np.zeros((len(items), PAIR_VALUES, MATES), np.float32)
    capacity = min(MAX_VISITS + WHOLE_BOARD, len(sums)) + 3
    slots, found = np.zeros(len(sums), np.int32), np.empty(capacity, np.int32)
    tallies = np.zeros((capacity, _TALLY), np.float32)
    keys, ties, scratch = np.empty(capacity), np.empty(capacity, np.int64), new_scratch(capacity)
    min_users, shrinkage = np.float32(totals.min_users), totals.shrinkage
    for row, item in enumerate(items):
        if sums[item, WEIGHT] == 0:
            continue
        slots[item], found[1] = 1, item
        count = _tally(links, row, totals.fold, slots, found, tallies)
        own, kept, met, pool = tallies[1], 0, 0.0, max(pools[item], ~pools[item])
        for slot in range(2, count):
            met += tallies[slot, WEIGHT]
            ties[np.uint64(kept)] = slot
            kept += tallies[slot, _USERS] >= min_users
        enough, kept = kept, 0
        for slot in ties[:enough].view(np.uint64):
            other = np.uint32(found[slot])
            keys[np.uint64(kept)] = -_strength(tallies, slot) / np.sqrt(_strength(sums, other) + shrinkage)
            ties[np.uint64(kept)] = pair_lot(names[item], names[other]) << 32 | int(np.int64(slot))
            kept += (sums[other, WEIGHT] > 0) & (pools[other] == pool)
        sort_smallest(keys, ties, kept, MATES, scratch)
        unread = sums[item, WEIGHT] / own[WEIGHT]
        for place in range(min(kept, MATES)):
            slot = ties[place] & 0xFFFFFFFF
            mates[row, place] = names[found[slot]]
            for column in range(SUMS):
                values[row, column, place] = unread * tallies[slot, column]
            values[row, AFFINITY, place] = -unread * keys[place] / np.sqrt(_strength(sums, item) + shrinkage)
            shared = min(tallies[slot, WEIGHT], tallies[slot, _USERS])
            if tallies[slot, _USERS] > 1:
                # The shared pins say how popular the mate is only as far as these boards sweep the collection.
                elsewhere = max(sums[found[slot], WEIGHT] - shared * max(1 - 10 * met / totals.items, 0), 0)
                chance = met * (elsewhere + 1) / (totals.weight + totals.items)
                values[row, PROVEN, place] = _proof(shared, chance, totals.items) * tallies[slot, WEIGHT] / own[WEIGHT]
        for slot in range(1, count):
            slots[found[slot]] = 0
        tallies[:count] = 0
    return mates, values


@kernel
def _tally(links: Links, row: int, fold: int, slots: Array, found: Array, tallies: Array) -> int:
    """Add up one item's boards. Each member gets a slot from 2 on, and the first unused one is returned."""
    count, visits, last, turn = 2, 0, -1, np.float32(0)
    members, weights = links.members, links.weights
    for entry in range(links.starts[row], links.starts[row + 1]):
        facts = links.facts[links.boards[entry]]
        if facts[FOLD] == fold:
            continue
        if facts[USER] != last:
            if visits > MAX_VISITS:
                break
            last, turn = facts[USER], turn + np.float32(1)
        if count > MAX_VISITS:
            break
        factors, own = _factors(facts[SIZE], facts[IS_BOARD], facts[IS_HISTORY]), links.own_weights[entry]
        visits += facts[STOP] - facts[START]
        start, stop = np.uint64(facts[START]), np.uint64(facts[STOP])
        for place in range(start, stop):
            other = np.uint32(members[place])
            found[np.uint64(count)], is_new = other, slots[other] == 0
            slots[other] += is_new * count
            count += is_new
        if facts[IS_BOARD] and facts[IS_HISTORY]:  # the user's only board
            for place in range(start, stop):
                slot, weight = np.uint32(slots[np.uint32(members[place])]), min(own, weights[place])
                tallies[slot, _USERS] += np.float32(1)
                for column in range(SUMS):
                    tallies[slot, column] += weight * factors[column]
        else:
            for place in range(start, stop):
                _add(tallies, np.uint32(slots[np.uint32(members[place])]), turn, min(own, weights[place]), factors)
    return count


@inlined_kernel
def _factors(size: int, is_board: int, is_history: int) -> Any:
    root, small = 1 / np.sqrt(size), 10 / (size * min(10, max(size - 1, 1)))
    on_boards, on_small = np.float32(is_board * root), np.float32(is_board * small)
    return np.float32(1), on_boards, on_small, np.float32(is_history * root)


@inlined_kernel
def _add(tallies: Array, slot: Any, turn: Any, weight: Any, factors: Any) -> None:
    """Raise what the user of this turn gives to each sum, so that only their best board counts."""
    again = np.float32(tallies[slot, _LAST_USER] == turn)
    tallies[slot, _LAST_USER] = turn
    tallies[slot, _USERS] += np.float32(1) - again
    for column in range(SUMS):
        before = tallies[slot, _BEST + column] * again
        best = max(before, weight * factors[column])
        tallies[slot, _BEST + column] = best
        tallies[slot, column] += best - before


@inlined_kernel
def _strength(sums: Array, row: Any) -> float:
    return sums[row, ON_BOARDS] + HISTORY_SHARE * sums[row, IN_HISTORIES]


@inlined_kernel
def _proof(shared: float, chance: float, items: int) -> float:
    """From 0, where chance would bring one of so many items as often, to 1. It is Poisson's likelihood ratio."""
    if shared <= chance:
        return 0.0
    return min(max((shared * np.log(shared / chance) - shared + chance - np.log(items) - 1) / 2, 0.0), 1.0)


@inlined_kernel
def pair_lot(item: Any, other: Any) -> int:
    """31 scrambled bits for a pair. Ties by one item alone would point a whole board at the same ten."""
    bits = ((np.uint64(item) << np.uint64(32)) | np.uint64(other)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(bits >> np.uint64(33)))
