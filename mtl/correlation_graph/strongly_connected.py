"""The strongly connected components at every threshold at once.

An edge of level l exists at the first l thresholds. Components only merge as the threshold falls, so they form a
tree, and the *merge level* of two items is the number of thresholds at which they share a component.
"""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array


@kernel
def merges(edges: Array, count: int, top: int) -> Array:
    """A forest of rows (a, b, merge level), by falling level, from edges (source, target, level) below `count`.

    It halves the range of levels: edges within a component at the middle level decide the upper half, and the others,
    with those components contracted, the lower. `edges` is overwritten.
    """
    leader, forest, made = np.arange(count).astype(np.int32), np.empty((count, 3), np.int32), 0
    local, roots = np.full(count, -1, np.int32), np.empty(count, np.int32)
    spare = np.empty((len(edges) + 1, 3), np.int32)
    pending = [(0, top, 0, len(edges))]
    while pending:
        low, high, start, stop = pending.pop()
        if high == 0 or start == stop:
            continue
        if low == high:
            for edge in range(start, stop):
                a, b = find(leader, edges[edge, 0]), find(leader, edges[edge, 1])
                if a != b:
                    leader[max(a, b)] = min(a, b)
                    forest[made, 0], forest[made, 1], forest[made, 2] = a, b, low
                    made += 1
            continue
        middle, nodes, size = (low + high + 1) // 2, 0, 0
        for edge in range(start, stop):
            for end in range(2):
                root = find(leader, edges[edge, end])
                if local[root] < 0:
                    local[root], roots[nodes] = nodes, root
                    nodes += 1
                spare[size, end] = local[root]
            spare[size, 2] = edges[edge, 2]
            size += spare[size, 0] != spare[size, 1]
        component = _strong_components(spare[:size], nodes, middle)
        upper, lower = start, stop
        for edge in range(size):
            a, b, level = spare[edge, 0], spare[edge, 1], spare[edge, 2]
            inside = component[a] == component[b]
            place = upper if inside else lower - 1
            edges[place, 0], edges[place, 1], edges[place, 2] = roots[a], roots[b], level
            upper += inside & (level >= middle)
            lower -= not inside
        for node in range(nodes):
            local[roots[node]] = -1
        pending.append((low, middle - 1, lower, stop))
        pending.append((middle, high, start, upper))
    return forest[:made]


@kernel
def find(leader: Array, item: int) -> int:
    """The root of an item in a union-find forest."""
    while leader[np.uint32(item)] != item:
        leader[np.uint32(item)] = leader[np.uint32(leader[np.uint32(item)])]
        item = leader[np.uint32(item)]
    return item


@kernel
def _strong_components(edges: Array, count: int, level: int) -> Array:
    """A label per node, by Tarjan's search over the edges of at least `level`."""
    starts = np.zeros(count + 2, np.int64)
    for edge in range(len(edges)):
        starts[np.uint32(edges[edge, 0] + 2)] += edges[edge, 2] >= level
    for node in range(count):
        starts[node + 2] += starts[node + 1]
    targets = np.empty(starts[-1] + 1, np.int32)
    for edge in range(len(edges)):
        slot, present = np.uint32(edges[edge, 0] + 1), edges[edge, 2] >= level
        targets[np.uint64(starts[slot] if present else len(targets) - 1)] = edges[edge, 1]
        starts[slot] += present
    # `reached` is 0 before a visit, then the lowest stack place reached, then a label above `count`.
    reached, stack = np.zeros(count, np.int64), np.empty(count + 1, np.int32)
    path, cursors = np.empty(count, np.int32), np.empty(count, np.int64)
    for first in range(count):
        if reached[first]:
            continue
        depth, height = 0, 1
        path[0], cursors[0], stack[1], reached[first] = first, starts[first], first, 1
        while depth >= 0:
            node, cursor = path[depth], cursors[depth]
            lowest, end = reached[node], starts[node + 1]
            while cursor < end and reached[np.uint32(targets[cursor])]:
                lowest = min(lowest, reached[np.uint32(targets[cursor])])
                cursor += 1
            reached[node], cursors[depth] = lowest, cursor
            if cursor < end:
                target, depth, height = targets[cursor], depth + 1, height + 1
                path[depth], cursors[depth], stack[height], reached[target] = target, starts[target], target, height
                continue
            depth -= 1
            if stack[lowest] == node:
                for place in range(lowest, height + 1):
                    reached[stack[place]] = count + 1 + node
                height = lowest - 1
    return reached
