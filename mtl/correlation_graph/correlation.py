"""How strongly each item's neighbourhood agrees with those of the items in its list.

`lists` holds rows of `heads`, the first being the list's own item. A head is an item's first k neighbours, itself
first, and `head_distances` are its distances to them, padded to `padded_width`.
 Each kernel gives a strength per list entry, NaN if undefined.
"""

import numpy as np

from mtl.kernels.distance import TILE_ROWS, distances_to_panels, distances_to_rows, pack
from mtl.kernels.jit import kernel
from mtl.kernels.lanes import LANES, load, multiply_add, spread, total, where_at_least
from mtl.model import Array

RBO_PERSISTENCE = 0.95
_ROUNDING = 1e-11  # a strength that equals a threshold passes it, however its sums were rounded
_SHARED = -1.0  # in place of a distance: this item is in both heads, and counts once


@kernel
def padded_width(k: int) -> int:
    """Room for the item itself and whole lanes of the others."""
    return 1 + (k + LANES - 2) // LANES * LANES


@kernel
def pearson_of_features(lists: Array, heads: Array, head_distances: Array, points: Array, metric: int) -> Array:
    size, k = lists.shape[1], heads.shape[1]
    strengths = np.empty(lists.shape)
    theirs, mine = _blocks(size, k)
    panels = np.zeros((padded_width(k) // LANES, points.shape[1], LANES))
    members, in_order = np.empty((size, points.shape[1])), np.arange(size).astype(np.int32)
    named, last, reach = np.empty(size * k, np.uint32), np.full(len(points), -1, np.int32), np.empty(len(points))
    for row in range(len(lists)):
        listed, own = lists[row], heads[lists[row, 0]]
        for place in range(size):
            other = np.uint64(listed[place])
            for depth in range(k):
                named[np.uint64(place * k + depth)] = heads[other, depth]
            member = np.uint32(heads[other, 0])
            for column in range(points.shape[1]):
                members[place, column] = points[member, column]
        _distances_to_named(members[0], points, named, metric, last, reach)
        for item in own:
            reach[item] = _SHARED
        for place in range(size):
            for depth in range(k):
                mine[place, depth] = reach[named[np.uint64(place * k + depth)]]
        pack(members, in_order[1:k], panels)
        distances_to_panels(members, in_order, panels, metric, theirs, 1)
        for place in range(size):
            theirs[place, 0] = mine[place, 0] if place >= k else head_distances[listed[0], place]
        for place in range(k):
            theirs[place, place] = 0  # even for a zero row under cosine
        _pearson(listed, head_distances, k, theirs, mine, strengths[row])
    return strengths


@kernel
def _distances_to_named(point: Array, points: Array, named: Array, metric: int, last: Array, reach: Array) -> None:
    """Set `reach[item]` for each item in `named`, computing each once."""
    wanted, count = np.empty(len(named) + 1, np.int32), np.uint64(0)
    for entry in range(len(named)):
        last[named[entry]] = entry
    if len(points) < len(named):  # walk whichever is shorter
        for item in range(len(points)):
            wanted[count] = item
            count += np.uint64(last[item] >= 0)
        last[:] = -1
    else:
        for entry in range(len(named)):
            wanted[count] = named[entry]
            count += np.uint64(last[named[entry]] == entry)
    found = np.empty(np.int64(count))
    distances_to_rows(point, points, wanted[:count], metric, found)
    for place in range(len(found)):
        reach[np.uint32(wanted[place])] = found[place]


@kernel
def pearson_of_matrix(lists: Array, heads: Array, head_distances: Array, matrix: Array) -> Array:
    """`matrix` has the same rows as `heads`, and heads name its columns."""
    size, k = lists.shape[1], heads.shape[1]
    strengths = np.empty(lists.shape)
    theirs, mine = _blocks(size, k)
    reach = np.empty(matrix.shape[1])
    for row in range(len(lists)):
        listed, own = lists[row], heads[lists[row, 0]]
        distances = matrix[listed[0]]
        for item in range(len(reach)):
            reach[item] = distances[item]
        for item in own:
            reach[item] = _SHARED
        for place in range(size):
            other = np.uint64(listed[place])
            for depth in range(k):
                theirs[place, depth] = matrix[other, np.uint32(own[depth])]
                mine[place, depth] = reach[np.uint32(heads[other, depth])]
        _pearson(listed, head_distances, k, theirs, mine, strengths[row])
    return strengths


@kernel
def pearson_of_ranks(lists: Array, ranked: Array, k: int, count: int) -> Array:
    """`ranked` holds whole lists, of items below `count`. A distance is a place in a list, or its length if absent."""
    size = lists.shape[1]
    strengths = np.empty(lists.shape)
    theirs, mine = _blocks(size, k)
    head_distances, same_head = np.arange(padded_width(k)).astype(np.float64).reshape(1, -1), np.zeros(size, np.int32)
    own_place = np.full(count, size, np.int32)
    places = np.empty(k + 1)
    for row in range(len(lists)):
        own = ranked[lists[row, 0]]
        for place in range(size):
            own_place[own[place]] = place
        for place in range(size):
            other = np.uint64(lists[row, place])
            places[:] = size
            for depth in range(size):
                places[np.uint32(min(own_place[np.uint32(ranked[other, depth])], k))] = depth
            for depth in range(k):
                known = own_place[np.uint32(ranked[other, depth])]
                theirs[place, depth], mine[place, depth] = places[depth], _SHARED if known < k else known
        _pearson(same_head, head_distances, k, theirs, mine, strengths[row])
        for item in own:
            own_place[item] = size
    return strengths


@kernel
def rank_biased_overlap(lists: Array, heads: Array, count: int) -> Array:
    k = heads.shape[1]
    # What one item adds if it is in both lists from each depth on.
    worth = np.zeros(k + 1)
    for depth in range(k, 0, -1):
        worth[depth - 1] = worth[depth] + (1 - RBO_PERSISTENCE) * RBO_PERSISTENCE ** (depth - 1) / depth
    strengths, own_place = np.empty(lists.shape), np.full(count, k, np.int32)
    for row in range(len(lists)):
        own = heads[lists[row, 0]]
        for place in range(k):
            own_place[own[place]] = place
        for place in range(lists.shape[1]):
            other, overlap = np.uint64(lists[row, place]), 0.0
            for depth in range(k):
                overlap += worth[np.uint32(max(depth, own_place[np.uint32(heads[other, depth])]))]
            strengths[row, place] = overlap
        for item in own:
            own_place[item] = k
    return strengths


@kernel
def edge_levels(strengths: Array, first: float, step: float, count: int) -> Array:
    """How many of `count` evenly spaced thresholds each strength passes. An item's edge to itself passes all."""
    levels = np.empty_like(strengths, np.uint16)
    for row in range(len(levels)):
        for place in range(strengths.shape[1]):
            passed = (strengths[row, place] + _ROUNDING - first) / step + 1
            levels[row, place] = np.int32(min(passed, count) if passed >= 1 else 0.0)
        levels[row, 0] = count
    return levels


@kernel
def _blocks(size: int, k: int) -> tuple[Array, Array]:
    """For a list entry j: j's distances to q's head, and q's distances to j's head. Padded to whole tiles."""
    shape = (size + TILE_ROWS, padded_width(k))
    return np.zeros(shape), np.full(shape, _SHARED)


@kernel
def _pearson(listed: Array, head_distances: Array, k: int, theirs: Array, mine: Array, strengths: Array) -> None:
    """Sums over q's head, then over the rest of j's. One pass is safe: each side holds a 0 or its least value."""
    size, width = len(listed), mine.shape[1]
    own = head_distances[listed[0]].copy()
    own[k:] = _SHARED
    zero, one, sums = spread(0.0, own), spread(1.0, own), np.empty((6, size))
    for place in range(size):
        n = sx = sy = sxx = syy = sxy = zero
        for depth in range(1, width, LANES):
            offset = place * width + depth
            others = load(head_distances, listed[place] * width + depth)
            for x, y in ((load(own, depth), load(theirs, offset)), (load(mine, offset), others)):
                a, b = where_at_least(x, zero, x), where_at_least(x, zero, y)
                n, sx, sy = n + where_at_least(x, zero, one), sx + a, sy + b
                sxx, syy, sxy = multiply_add(a, a, sxx), multiply_add(b, b, syy), multiply_add(a, b, sxy)
        x0, y0, fresh = own[0], theirs[place, 0], mine[place, 0] >= 0
        x1, y1 = fresh * mine[place, 0], fresh * head_distances[np.uint32(listed[place]), 0]
        sums[0, place], sums[1, place], sums[2, place] = total(n) + 1 + fresh, total(sx) + x0 + x1, total(sy) + y0 + y1
        sums[3, place], sums[4, place] = total(sxx) + x0 * x0 + x1 * x1, total(syy) + y0 * y0 + y1 * y1
        sums[5, place] = total(sxy) + x0 * y0 + x1 * y1
    for place in range(size):
        count, sum_x, sum_y = sums[0, place], sums[1, place], sums[2, place]
        x_spread, y_spread = count * sums[3, place] - sum_x * sum_x, count * sums[4, place] - sum_y * sum_y
        r = (count * sums[5, place] - sum_x * sum_y) / (np.sqrt(x_spread) * np.sqrt(y_spread))
        defined = (x_spread > _ROUNDING * sum_x * sum_x) & (y_spread > _ROUNDING * sum_y * sum_y)
        strengths[place] = (r + 1) / 2 if defined else np.nan
