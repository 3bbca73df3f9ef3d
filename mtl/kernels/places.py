"""Where items stand in ranked lists. An absent item stands just past the end."""

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.lanes import prefetch_row
from mtl.kernels.renumber import within_slots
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
    (lists, wanted), count, _ = within_slots(count, *(np.array(one, np.int32, order="C") for one in (lists, wanted)))
    return _places_in(lists, wanted, np.zeros(count + 1, np.int32))  # the last slot is that of a gap, -1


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
def places_back(first: int, others: Array, lists: Array, low: int, places: Array) -> None:
    """Note the place of item `first + row` in each list that `others` names for it. `lists` are those from `low` on."""
    depth, chosen = lists.shape[1], np.empty(others.shape[1] + 1, np.int32)
    for row in range(len(others)):
        item, count = np.int32(first + row), among(others[row], low, len(lists), chosen)
        for turn in range(count):
            prefetch_row(lists, others[row, chosen[min(turn + 2, count - 1)]] - low)
            other, found = lists[others[row, chosen[turn]] - low], np.int32(depth)
            for place in range(depth):  # no early exit, so that it is vectorised
                found = min(found, np.int32(place) if other[place] == item else np.int32(depth))
            places[row, chosen[turn]] = found


@inlined_kernel
def among(numbers: Array, low: int, size: int, chosen: Array) -> int:
    """Put the places of the numbers from `low` up to `low + size` into `chosen`, and count them."""
    count = 0
    for place in range(len(numbers)):
        chosen[np.uint64(count)] = place
        count += bool(np.uint32(numbers[place] - low) < np.uint32(size))
    return count
