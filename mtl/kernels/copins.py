"""Scores the items that share a pile (a board, or all of one user's pins) with each query, beside its content list."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.tables import Array

MIN_WINDOW = 32


@kernel
def blend_lists(
    neighbors: Array,
    scores: Array,
    by_rank: Array,
    reserved: Array,
    item_starts: Array,
    piles: Array,
    pile_starts: Array,
    members: Array,
    weights: Array,
    kinds: Array,
    scales: Array,
    rows: Array,
    visits: int,
) -> None:
    """Re-rank content lists in place, and write their scores.

    List q's piles are `piles[item_starts[q]:item_starts[q + 1]]`, smallest first; a pile's `members` are sorted. A
    shared pile adds its weight times both items' `scales` for its kind. A list reads about `visits` members.
    The first neighbours that `reserved` marks stay among the first.
    """
    size, top = neighbors.shape[1], reserved.shape[1]
    totals = np.zeros(len(rows), np.float32)
    capacity = size + visits + MIN_WINDOW
    found, values, ties = np.empty(capacity + 1, np.int32), np.empty(capacity), np.empty(capacity, np.int64)
    scratch, waiting = new_scratch(capacity), np.empty(top, np.int64)
    for q in range(len(neighbors)):
        item, first, last = neighbors[q, 0], item_starts[q], item_starts[q + 1]
        scores[q] = by_rank
        if first == last:
            continue
        for rank in range(size):
            found[rank] = neighbors[q, rank]
            totals[neighbors[q, rank]] = by_rank[rank]
        count, left = size, visits
        for entry in range(first, last):
            if left <= 0:
                break
            pile = piles[entry]
            others = _window(members[pile_starts[pile] : pile_starts[pile + 1]], item, left // (last - entry))
            left -= len(others)
            scale = scales[kinds[pile]]
            weight = weights[pile] * scale[item]
            for other in others:
                found[count] = other
                count += totals[other] == 0
                totals[other] += weight * scale[other]
        totals[item] = 0
        held = kept = 0
        for rank in range(1, top + 1):
            if reserved[q, rank - 1]:
                waiting[held], totals[found[rank]] = rank, 0
                held += 1
        for other in found[1:count]:
            total, totals[other] = totals[other], 0
            if total >= by_rank[-1]:  # the content list alone has enough that score this much
                values[kept], ties[kept] = -total, (_lot(rows[item], rows[other]) << 32) | other
                kept += 1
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
        if size > 1:
            scores[q, 0] = max(scores[q, 0], scores[q, 1])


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
