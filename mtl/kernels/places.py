"""Where items stand in ranked lists. An absent item stands just past the end."""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array


@kernel
def ascending(values: Array, keep: int) -> Array:
    """The places of the `keep` smallest float64 values of each row, in order. Equal values keep their order."""
    count = values.shape[1]
    keys, places, scratch = np.empty(count), np.empty(count, np.int64), new_scratch(count)
    order = np.empty((len(values), keep), np.int32)
    for row in range(len(values)):
        for place in range(count):
            keys[place], places[place] = values[row, place], place
        sort_smallest(keys, places, count, keep, scratch)
        for place in range(keep):
            order[row, place] = places[place]
    return order


@kernel
def places_in(lists: Array, wanted: Array, count: int) -> Array:
    """The place of each wanted item in the list of the same row. Items are below `count`."""
    size = lists.shape[1]
    from_end, places = np.zeros(count, np.int32), np.empty(wanted.shape, np.int32)
    for row in range(len(lists)):
        for place in range(size):
            from_end[lists[row, place]] = size - place
        for place in range(wanted.shape[1]):
            places[row, place] = size - from_end[wanted[row, place]]
        for place in range(size):
            from_end[lists[row, place]] = 0
    return places


@kernel
def places_back(first: int, others: Array, lists: Array) -> Array:
    """The place of item `first + row` in each list that `others` names for it."""
    depth, places = lists.shape[1], np.empty(others.shape, np.int32)
    for row in range(len(others)):
        item = np.int32(first + row)
        for column in range(others.shape[1]):
            other, found = lists[others[row, column]], np.int32(depth)
            for place in range(depth):  # no early exit, so that it is vectorised
                found = min(found, np.int32(place) if other[place] == item else np.int32(depth))
            places[row, column] = found
    return places


@kernel
def shared_neighbors(own: Array, others: Array, lists: Array, count: int) -> Array:
    """At k - 1: how many of its first k each row of `own` shares with the lists of those k, in all, but its own."""
    depth = own.shape[1]
    from_end, shared = np.zeros(count, np.int32), np.zeros((len(own), depth + 1), np.int64)
    for row in range(len(own)):
        for place in range(depth):
            from_end[own[row, place]] = depth - place
        for place in range(1, depth):
            other = lists[others[row, place]]
            for entry in range(depth):
                shared[row, max(place, entry, depth - from_end[other[entry]])] += 1
        for place in range(depth):
            from_end[own[row, place]] = 0
            shared[row, place + 1] += shared[row, place]
    return shared


@kernel
def places_by_value(values: Array, others: Array, distances: Array) -> Array:
    """The place that each value would take in the row of `distances` that `others` names, after its first."""
    places = np.ones(others.shape, np.int32)
    for row in range(len(others)):
        for column in range(others.shape[1]):
            other, nearer = distances[others[row, column]], 0
            for place in range(1, len(other)):
                nearer += other[place] < values[row, column]
            places[row, column] += nearer
    return places
