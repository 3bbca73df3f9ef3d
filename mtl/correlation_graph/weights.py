"""The best entries of each row of W, summed over all thresholds in one pass."""

from typing import NamedTuple

import numpy as np

from mtl.correlation_graph.hierarchy import merge_level
from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest, thin
from mtl.model import Array


class Edges(NamedTuple):
    offsets: Array
    ends: Array
    levels: Array


class Hierarchy(NamedTuple):
    """Components, as hierarchy.py lays them out, and what each column of W is divided by."""

    places: Array
    leaves: Array
    minima: Array
    enclosing: Array
    links: Array
    best: Array
    newcomers: Array
    divisors: Array


@kernel
def best_of_rows(
    lists: Array,
    incoming: Edges,
    outgoing: Edges,
    anchors: Array,
    hierarchy: Hierarchy,
    input_rows: Array,
    worth: Array,
    direct: bool,
    fixed: int,
) -> tuple[Array, Array]:
    """Each row's final list and its W.

    `lists` are the initial lists, and `incoming` names rows of `outgoing`. Each row shares the components of the item
    `anchors[row, 0]` up to level `anchors[row, 1]`: its own and all of them, for a stored item. With `direct`, an edge
    also adds to its own entry of W. The first `fixed` entries of a list stay in place: 1 where that is the item itself.
    """
    places, leaves, minima, enclosing, links, best, newcomers, divisors = hierarchy
    count, size, top = len(places), lists.shape[1], len(worth) - 1
    neighbors, scores = np.empty(lists.shape, np.int32), np.empty(lists.shape, np.float32)
    weights, offsets, ends = worth[outgoing.levels], outgoing.offsets, outgoing.ends
    # A sum starts at 1, so that 0 means "not a candidate".
    sums, touched = np.zeros(count, np.int64), np.empty(count + 1, np.int32)
    values, tags, scratch = np.empty(count), np.empty(count, np.int64), new_scratch(count)
    free, free_values, free_tags = size - fixed, values[fixed:], tags[fixed:]
    for row in range(len(lists)):
        for place in range(size):
            touched[place], sums[lists[row, place]] = lists[row, place], 1
        seen = np.uint64(size)
        for edge in range(incoming.offsets[row], incoming.offsets[row + 1]):
            source, cap = incoming.ends[edge], worth[incoming.levels[edge]]
            times = 2 if direct and ends[offsets[source]] == lists[row, 0] else 1
            for out in range(np.uint64(offsets[source]), np.uint64(offsets[source + 1])):
                item = np.uint32(ends[out])
                before = sums[item]
                touched[seen] = item
                seen += np.uint64(before == 0)
                sums[item] = max(before, 1) + times * min(cap, weights[out])

        # Small components are walked along the leaves; the large ones wait until there is a bound to stop them.
        anchor, cap = anchors[row, 0], anchors[row, 1]
        own, component = places[anchor], enclosing[anchor]
        floor = links[component, 1] if component >= 0 else 0
        for step in (-1, 1):
            leaf = own + step
            while 0 <= leaf < count and minima[min(leaf, leaf - step), 0] > floor:
                item = leaves[leaf]
                touched[seen] = item
                seen += np.uint64(sums[item] == 0)
                sums[item] = max(sums[item], 1)
                leaf += step
        for place in range(np.int64(seen)):
            item = np.uint32(touched[place])
            shared = worth[np.uint64(min(cap, merge_level(minima, own, places[item], top)))]
            values[place] = -(sums[item] - 1 + shared) / divisors[item]
            tags[place] = np.int64(place if place < size else size + input_rows[item]) << 32 | item
        kept, bound = 0, -np.inf
        if free:
            kept, bound = thin(free_values, free_tags, np.int64(seen) - fixed, free, scratch)
        child = -1
        while component >= 0:
            shared = worth[min(cap, links[component, 1])]
            for place in range(size):
                member = best[component, place] if child < 0 else newcomers[child, place]
                item = np.uint32(member)
                if member < 0 or -shared / divisors[item] > bound:
                    break
                if sums[item] == 0:
                    touched[seen], sums[item] = item, 1
                    seen += np.uint64(1)
                    free_values[kept] = -shared / divisors[item]
                    free_tags[kept] = np.int64(size + input_rows[item]) << 32 | item
                    kept += 1
            if kept > size + size // 2:
                kept, bound = thin(free_values, free_tags, kept, free, scratch)
            child, component = component, links[component, 0]

        if free and kept > size + size // 8:
            kept, _ = thin(free_values, free_tags, kept, free, scratch)
        sort_smallest(free_values, free_tags, kept, free, scratch)
        for place in range(size):
            neighbors[row, place], scores[row, place] = tags[place] & 0xFFFFFFFF, -values[place]
        for place in range(np.int64(seen)):
            sums[np.uint32(touched[place])] = 0
    return neighbors, scores
