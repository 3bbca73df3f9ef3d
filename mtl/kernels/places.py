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


def take_places(values: Array, places: Array) -> Array:
    """`np.take_along_axis` on rows, several times faster."""
    return np.take(values, places + np.arange(len(values))[:, None] * values.shape[1])


def places_in(lists: Array, wanted: Array, count: int) -> Array:
    """The place of each wanted item in the list of the same row. Items are below `count`."""
    lists, wanted = np.array(lists, np.int32, order="C"), np.array(wanted, np.int32, order="C")
    return _places_in(lists, wanted, np.zeros(count, np.int32))  # NumPy's zeros cost only the pages that are touched


@kernel
def _places_in(lists: Array, wanted: Array, from_end: Array) -> Array:
    size, places = lists.shape[1], np.empty(wanted.shape, np.int32)
    for row in range(len(lists)):
        for place in range(size - 1, -1, -1):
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
