"""The tree of components, laid out so that a merge level takes constant time."""

import numpy as np

from mtl.correlation_graph.strongly_connected import find
from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.lanes import leading_zeros
from mtl.model import Array


@kernel
def tree(forest: Array, count: int, top: int) -> tuple[Array, Array, Array]:
    """Each node's parent (-1 for none), level and size. Items are the first nodes, and parents follow children."""
    nodes = count + len(forest)
    parent, level, size = np.full(nodes, -1, np.int32), np.full(nodes, top, np.int32), np.ones(nodes, np.int32)
    leader = np.arange(nodes).astype(np.int32)
    for node in range(count, nodes):
        a, b = find(leader, forest[node - count, 0]), find(leader, forest[node - count, 1])
        parent[a] = parent[b] = leader[a] = leader[b] = node
        level[node], size[node] = forest[node - count, 2], size[a] + size[b]
    return parent, level, size


@kernel
def leaf_order(parent: Array, level: Array, size: Array, count: int) -> tuple[Array, Array]:
    """Each item's place in an order where components are ranges, and a range-minimum table for `merge_level`.

    `minima[place, power]` is the lowest merge level among 2^power consecutive pairs of leaves from `place` on.
    """
    powers = 1
    while 1 << powers < count:
        powers += 1
    minima = np.zeros((count, powers), np.uint16)
    start, filled, free = np.empty(len(parent), np.int32), np.zeros(len(parent), np.int32), 0
    for node in range(len(parent) - 1, -1, -1):
        above = parent[node]
        if above < 0:
            start[node], free = free, free + size[node]
            continue
        start[node] = start[above] + filled[above]
        if filled[above]:
            minima[start[node] - 1, 0] = level[above]
        filled[above] += size[node]
    for place in range(count - 1, -1, -1):
        for power in range(1, powers):
            if place + (1 << power) < count:
                minima[place, power] = min(minima[place, power - 1], minima[place + (1 << power - 1), power - 1])
    return start[:count].copy(), minima


@inlined_kernel
def merge_level(minima: Array, a: int, b: int, top: int) -> int:
    """The merge level of the leaves at two places."""
    low, high = np.int64(min(a, b)), np.int64(max(a, b))
    if low == high:
        return top
    power = 63 - leading_zeros(high - low)
    return min(minima[np.uint64(low), np.uint64(power)], minima[np.uint64(high - (1 << power)), np.uint64(power)])


@kernel
def component_mass(parent: Array, level: Array, size: Array, count: int, worth: Array) -> Array:
    """What components add to each column of W. `worth[l]` is the sum of the first l thresholds."""
    mass = np.empty(len(parent), np.int64)
    for node in range(len(parent) - 1, -1, -1):
        above = parent[node]
        inherited, counted = (mass[above], worth[level[above]]) if above >= 0 else (0, 0)
        mass[node] = inherited + size[node] * (worth[level[node]] - counted)
    return mass[:count]


@kernel
def large_components(
    parent: Array, level: Array, size: Array, preferred: Array, keep: int
) -> tuple[Array, Array, Array, Array]:
    """The components of more than `keep` items, which are too large to walk for every row.

    Returns each item's smallest one (-1 for none), each one's (parent, level), its first `keep` members in the
    order of `preferred`, and those of its parent's that are not its own, followed by -1.
    """
    enclosing, links, made = np.empty(len(parent), np.int32), np.empty((len(parent), 2), np.int32), 0
    for node in range(len(parent) - 1, -1, -1):
        above = parent[node]
        enclosing[node] = enclosing[above] if above >= 0 else -1
        if size[node] > keep and (above < 0 or level[above] < level[node]):
            links[made, 0], links[made, 1], enclosing[node] = enclosing[node], level[node], made
            made += 1
    best, through, filled = np.empty((made, keep), np.int32), np.empty((made, keep), np.int32), np.zeros(made, np.int32)
    for item in preferred:
        child, component = -1, enclosing[item]
        while component >= 0 and filled[component] < keep:
            best[component, filled[component]], through[component, filled[component]] = item, child
            filled[component] += 1
            child, component = component, links[component, 0]
    newcomers = np.full((made, keep), -1, np.int32)
    for child in range(made):
        component, found = links[child, 0], 0
        for place in range(keep if component >= 0 else 0):
            if through[component, place] != child:
                newcomers[child, found] = best[component, place]
                found += 1
    return enclosing[: len(preferred)].copy(), links[:made].copy(), best, newcomers
