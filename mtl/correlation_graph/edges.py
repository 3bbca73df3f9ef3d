"""The correlation graph's edges, row by row: `targets[offsets[row]:offsets[row + 1]]`, with their levels."""

import numpy as np

from mtl.correlation_graph.hierarchy import merge_level
from mtl.kernels.jit import kernel
from mtl.model import Array


@kernel
def present_edges(neighbors: Array, levels: Array) -> tuple[Array, Array]:
    """The list entries that pass a threshold."""
    targets, kept, count = np.empty(levels.size + 1, np.int32), np.empty(levels.size + 1, np.uint16), np.uint64(0)
    for row in range(len(levels)):
        for place in range(levels.shape[1]):
            targets[count], kept[count] = neighbors[row, place], levels[row, place]
            count += np.uint64(levels[row, place] > 0)
    return targets[:count], kept[:count]


@kernel
def adjacency_mass(offsets: Array, targets: Array, levels: Array, worth: Array, count: int) -> Array:
    """What these rows' edges add to each column of the `udlf` variant's W."""
    mass, weights = np.zeros(count, np.int64), np.empty(np.diff(offsets).max(), np.int64)
    for row in range(len(offsets) - 1):
        first, degree = offsets[row], offsets[row + 1] - offsets[row]
        for edge in range(degree):
            weights[edge] = worth[levels[first + edge]]
        for edge in range(degree):
            added = own = weights[edge]
            for other in range(degree):
                added += min(own, weights[other])
            mass[targets[first + edge]] += added
    return mass


@kernel
def edges_within(offsets: Array, targets: Array, levels: Array, first_row: int) -> Array:
    """Rows (source, target, level), counted from `first_row`, of the edges that stay among these rows."""
    edges, count, rows = np.empty((len(targets) + 1, 3), np.int32), 0, len(offsets) - 1
    for row in range(rows):
        for edge in range(offsets[row], offsets[row + 1]):
            target = targets[edge] - first_row
            edges[count, 0], edges[count, 1], edges[count, 2] = row, target, levels[edge]
            count += (target >= 0) & (target < rows)
    return edges[:count]


@kernel
def essential_edges(
    offsets: Array, targets: Array, levels: Array, first_row: int, places: Array, minima: Array, top: int, count: int
) -> Array:
    """The edges that these rows' own components (`places`, `minima`) do not make redundant.

    An edge is redundant if its ends are merged at its level, or if its source is then merged with the source of an edge
    that is kept, has the same target and is as strong.
    """
    edges, kept, rows = np.empty((len(targets), 3), np.int32), 0, len(offsets) - 1
    latest = np.zeros(count, np.int32)
    for row in np.argsort(places):
        for edge in range(offsets[row], offsets[row + 1]):
            target, level = targets[edge], levels[edge]
            if (
                0 <= target - first_row < rows
                and merge_level(minima, places[row], places[target - first_row], top) >= level
            ):
                continue
            rival = latest[target] - 1
            if rival >= 0:
                merged = merge_level(minima, places[row], places[edges[rival, 0] - first_row], top)
                if merged >= level and edges[rival, 2] >= level:
                    continue
                if merged >= edges[rival, 2]:
                    edges[rival, 0], edges[rival, 2] = row + first_row, level
                    continue
            edges[kept, 0], edges[kept, 1], edges[kept, 2] = row + first_row, target, level
            kept += 1
            latest[target] = kept
    return edges[:kept].copy()


@kernel
def rows_reaching(offsets: Array, targets: Array, levels: Array, start: int, stop: int) -> tuple[Array, Array, Array]:
    """The degrees, targets and levels of the rows that have an edge into `start` to `stop`."""
    degrees, kept_targets, kept_levels = np.empty(len(offsets), np.int64), np.empty_like(targets), np.empty_like(levels)
    rows = edges = 0
    for row in range(len(offsets) - 1):
        own, own_levels, reaches = targets[offsets[row] : offsets[row + 1]], levels[offsets[row] :], False
        for edge in range(len(own)):
            reaches |= (own[edge] >= start) & (own[edge] < stop)
        if reaches:
            for edge in range(len(own)):
                kept_targets[np.uint64(edges + edge)], kept_levels[np.uint64(edges + edge)] = (
                    own[edge],
                    own_levels[edge],
                )
            degrees[rows] = len(own)
            rows, edges = rows + 1, edges + len(own)
    return degrees[:rows].copy(), kept_targets[:edges].copy(), kept_levels[:edges].copy()


@kernel
def in_edges(offsets: Array, targets: Array, levels: Array, start: int, stop: int) -> tuple[Array, Array, Array]:
    """Offsets, source rows and levels of the edges into each of `start` to `stop`."""
    found, count, starts = np.empty((len(targets) + 1, 3), np.int32), 0, np.zeros(stop - start + 2, np.int64)
    for row in range(len(offsets) - 1):
        for edge in range(offsets[row], offsets[row + 1]):
            target = targets[np.uint64(edge)]
            found[count, 0], found[count, 1], found[count, 2] = target - start, row, levels[np.uint64(edge)]
            count += (target >= start) & (target < stop)
    for edge in range(count):
        starts[found[edge, 0] + 2] += 1
    starts = np.cumsum(starts)
    sources, source_levels = np.empty(count, np.int32), np.empty(count, np.uint16)
    for edge in range(count):
        place = starts[found[edge, 0] + 1]
        sources[place], source_levels[place] = found[edge, 1], found[edge, 2]
        starts[found[edge, 0] + 1] += 1
    return starts[:-1], sources, source_levels
