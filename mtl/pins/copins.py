"""Scores the items that share a pile (a board, or all of one user's pins) with each query, beside its content list."""

from typing import Any

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array

MIN_WINDOW = 32
LENDERS = 5


@kernel
def blend_lists(
    neighbors: Array,
    scores: Array,
    by_rank: Array,
    reserved: Array,
    piles: tuple[Array, ...],
    rows: Array,
    visits: int,
    lent: float,
) -> None:
    """Re-rank content lists in place, and write their scores. `piles` are the tables of mtl.pins.stage.Piles.

    A list reads about `visits` members of its item's piles, and as many of its best neighbours' piles, whose
    evidence counts `lent` in all. The first neighbours that `reserved` marks stay among the first.
    """
    size, top, item_starts = neighbors.shape[1], reserved.shape[1], piles[0]
    totals = np.zeros(len(rows), np.float32)
    capacity = size + 2 * visits + (LENDERS + 1) * MIN_WINDOW
    found, values, ties = np.empty(capacity + 1, np.int32), np.empty(capacity), np.empty(capacity, np.int64)
    scratch, waiting = new_scratch(capacity), np.empty(top, np.int64)
    for q in range(len(neighbors)):
        item = neighbors[q, 0]
        scores[q] = by_rank
        if item_starts[item] == item_starts[item + 1] or size == 1:
            continue
        for rank in range(size):
            found[rank] = neighbors[q, rank]
            totals[found[rank]] = by_rank[rank]
        count = _add_evidence(totals, found, size, piles, item, 1.0, visits)
        lenders = min(LENDERS, size - 1)
        kept = _candidates(totals, found[:count], by_rank[lenders], rows, values, ties)
        sort_smallest(values, ties, kept, lenders, scratch)
        for tie in ties[:lenders]:
            count = _add_evidence(totals, found, count, piles, np.int32(tie), lent / lenders, visits // lenders)
        held = 0
        for rank in range(1, top + 1):
            if reserved[q, rank - 1]:
                waiting[held], totals[found[rank]] = rank, 0
                held += 1
        kept = _candidates(totals, found[:count], by_rank[-1], rows, values, ties)
        for other in found[:count]:
            totals[other] = 0
        sort_smallest(values, ties, kept, size - 1 - held, scratch)
        taken = back = 0
        for rank in range(1, size):
            best = -values[taken] if taken < size - 1 - held else 0.0
            if back < held and (by_rank[waiting[back]] >= best or rank + held - back > top):
                neighbors[q, rank], scores[q, rank] = found[waiting[back]], max(by_rank[waiting[back]], best)
                back += 1
            else:
                neighbors[q, rank], scores[q, rank] = ties[taken] & 0xFFFFFFFF, best
                taken += 1
        scores[q, 0] = max(scores[q, 0], scores[q, 1])


@kernel
def _add_evidence(
    totals: Array, found: Array, count: int, piles: tuple[Array, ...], item: Any, share: float, visits: int
) -> int:
    """Add to the totals of the item's pile mates, smallest pile first. Returns how many items are now `found`."""
    item_starts, own, pile_starts, members, weights, kinds, scales = piles
    last = item_starts[item + 1]
    for entry in range(item_starts[item], last):
        if visits <= 0:
            break
        pile = own[entry]
        others = _window(members[pile_starts[pile] : pile_starts[pile + 1]], item, visits // (last - entry))
        visits -= len(others)
        scale = scales[kinds[pile]]
        weight = np.float32(share) * weights[pile] * scale[item]
        for other in others:
            found[count] = other
            count += totals[other] == 0
            totals[other] += weight * scale[other]
    return count


@kernel
def _candidates(totals: Array, found: Array, least: float, rows: Array, values: Array, ties: Array) -> int:
    """Prepare for sorting those that reach `least`, as enough of the content list do. The query is `found[0]`."""
    kept = 0
    for other in found[1:]:
        if totals[other] >= least:
            values[kept], ties[kept] = -totals[other], (_lot(rows[found[0]], rows[other]) << 32) | other
            kept += 1
    return kept


@kernel
def _window(members: Array, item: int, share: int) -> Array:
    """All members, or as many as the share allows of those stored nearest to the item."""
    width = max(share, MIN_WINDOW)
    if len(members) <= width:
        return members
    start = min(max(int(np.searchsorted(members, item)) - width // 2, 0), len(members) - width)
    return members[start : start + width]


@kernel
def _lot(row: int, other: int) -> int:
    """31 scrambled bits for a pair. Breaking ties by row alone would point a whole board at its first ten items."""
    bits = ((np.uint64(row) << np.uint64(32)) | np.uint64(other)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(bits >> np.uint64(33)))


@kernel
def neighbors_within(pile_starts: Array, members: Array, first: Array) -> Array:
    """For each pile, how often one member is among the `first` neighbours of another."""
    counts, inside = np.zeros(len(pile_starts) - 1), np.zeros(len(first), np.uint8)
    for pile in range(len(counts)):
        own, count = members[pile_starts[pile] : pile_starts[pile + 1]], 0
        for item in own:
            inside[item] = 1
        for item in own:
            for other in first[item]:
                count += inside[other]
        for item in own:
            inside[item] = 0
        counts[pile] = count
    return counts
