"""Running shortlists of each query's nearest candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.distance import TILE_ROWS, pack, tile
from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.lanes import LANES, at_most, lane_count, lowest_bit, spread, store
from mtl.kernels.select import new_scratch, sort_smallest, thin
from mtl.model import Array

_PANEL_BYTES = 2**15  # stays in the first-level cache while the queries pass


class Shortlists(NamedTuple):
    values: Array
    tags: Array  # (tie-breaker << 32) | position
    counts: Array
    bounds: Array  # nothing farther can make the list
    size: int

    @staticmethod
    def capacity(size: int) -> int:
        return size + size // 2 + 4 * LANES

    @classmethod
    def empty(cls, queries: int, size: int) -> "Shortlists":
        shape = (queries, cls.capacity(size))
        return cls(
            np.empty(shape), np.empty(shape, np.int64), np.zeros(queries, np.int64), np.full(queries, np.inf), size
        )

    @classmethod
    def merged(cls, parts: Sequence["Shortlists"]) -> "Shortlists":
        """One from those that the same queries made of different candidates."""
        if len(parts) == 1:
            return parts[0]
        lists = cls.empty(len(parts[0].counts), parts[0].size)
        for part in parts:
            _absorb(lists, part)
        return lists


@kernel
def _absorb(lists: Shortlists, part: Shortlists) -> None:
    values, tags = np.empty(2 * lists.values.shape[1]), np.empty(2 * lists.values.shape[1], np.int64)
    scratch = new_scratch(len(values))
    for query in range(len(lists.counts)):
        count = 0
        for source in (lists, part):
            for entry in range(source.counts[query]):
                values[count], tags[count] = source.values[query, entry], source.tags[query, entry]
                count += 1
        sort_smallest(values, tags, count, lists.size, scratch)
        lists.counts[query] = min(count, lists.size)
        for entry in range(lists.counts[query]):
            lists.values[query, entry], lists.tags[query, entry] = values[entry], tags[entry]


@kernel
def scan(queries: Array, chosen: Array, points: Array, tags: Array, metric: int, lists: Shortlists) -> None:
    """Offer all of `points` to the shortlists of the chosen queries, in the queries' type of float."""
    values, kept, counts, bounds, size = lists
    width, capacity, lanes = points.shape[1], values.shape[1], lane_count(queries)
    panels = np.zeros((max(1, _PANEL_BYTES // (8 * LANES * width)), width, lanes), queries.dtype)
    scratch, found = new_scratch(capacity), np.empty(TILE_ROWS * lanes, queries.dtype)
    for start in range(0, len(points), len(panels) * lanes):
        stop = min(start + len(panels) * lanes, len(points))
        pack(points, np.arange(start, stop).astype(np.int32), panels)
        for first in range(0, len(chosen), TILE_ROWS):
            for offset in range(start, stop, lanes):
                a, b, c, d = tile(queries, chosen, first, panels, (offset - start) // lanes, metric)
                real = (1 << min(lanes, stop - offset)) - 1
                passed = (
                    _note(a, 0, chosen, first, bounds, found) & real,
                    _note(b, 1, chosen, first, bounds, found) & real,
                    _note(c, 2, chosen, first, bounds, found) & real,
                    _note(d, 3, chosen, first, bounds, found) & real,
                )
                if not passed[0] | passed[1] | passed[2] | passed[3]:
                    continue
                for member in range(min(TILE_ROWS, len(chosen) - first)):
                    query, bits = np.uint64(chosen[first + member]), passed[member]
                    count = counts[query]
                    while bits:
                        lane = lowest_bit(bits)
                        values[query, np.uint64(count)] = found[np.uint64(member * lanes + lane)]
                        kept[query, np.uint64(count)] = tags[np.uint64(offset + lane)]
                        count += 1
                        bits &= bits - 1
                    if count > capacity - lanes:
                        count, bounds[query] = thin(values[query], kept[query], count, size, scratch)
                    counts[query] = count


@inlined_kernel
def _note(distances: Any, member: int, chosen: Array, first: int, bounds: Array, found: Array) -> int:
    store(found, member * lane_count(found), distances)
    return at_most(distances, spread(bounds[np.uint64(chosen[min(first + member, len(chosen) - 1)])], found))


@kernel
def finish(values: Array, tags: Array, counts: Array, own: Array, size: int) -> tuple[Array, Array]:
    """Sorted positions and distances, which overwrite `values`. A query whose `own` position is not -1 comes first."""
    neighbors, distances = np.zeros((len(own), size), np.int32), np.empty(size)
    scratch = new_scratch(values.shape[1])
    for query in range(len(own)):
        count, _ = thin(values[query], tags[query], counts[query], size, scratch) if counts[query] else (0, 0.0)
        sort_smallest(values[query], tags[query], count, size, scratch)
        neighbors[query, 0], place, distances[:] = own[query], int(own[query] >= 0), 0
        for entry in range(min(size, counts[query])):
            position = tags[query, entry] & 0xFFFFFFFF
            if position != own[query] and place < size:
                neighbors[query, place], distances[place] = position, values[query, entry]
                place += 1
        for place in range(size):
            values[query, place] = distances[place]
    return neighbors, values[:, :size]
