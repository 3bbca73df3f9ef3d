"""The lists that a shop could make without mtl."""

from dataclasses import dataclass

import numpy as np

from mtl.embedding.side import board_matrix
from mtl.evaluation.exam import pin_counts
from mtl.evaluation.lists import RULES_DEPTH, SomeLists, under_rules
from mtl.evaluation.other_lists import OtherLists
from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array, Pins
from mtl.rules.filters import Rules
from mtl.rules.pools import drawn_on, pool_numbers
from mtl.storage.views import InputOrderView

MAX_PINS_COUNTED = 500_000  # for one query; beyond it, every second or third of its boards is counted, and so on


@dataclass(frozen=True)
class Baselines:
    """The index's rivals, which obey its rules."""

    content: InputOrderView  # the neighbours by the descriptors as they were given
    other: OtherLists | None
    rules: Rules
    lots: Array
    top: int

    def lists(self, rows: Array, pins: Pins | None, kinds: Array | None) -> dict[str, SomeLists]:
        """Make each rival's lists for some ascending input rows, learning from `pins` alone."""
        by_popularity = np.lexsort((self.lots, -pin_counts(pins, len(self.lots))))
        pools = pool_numbers(self.rules, np.arange(len(self.lots))).astype(np.int64)
        own_pools = drawn_on(pools[rows])
        alike = self.content[rows, 1 : RULES_DEPTH + 1]
        found = {"popular": most_popular(by_popularity, pools, own_pools), "content": alike}
        if pins:
            found["co_pins"] = most_co_pinned(pins, self.lots, rows, alike, alike.shape[1]) if self.top else alike
        if pins and kinds is not None:
            found["kind_best"] = most_popular(by_popularity, (pools << 32) + kinds, (own_pools << 32) + kinds[rows])
        if self.other:
            found["lists"] = self.other.of(rows, RULES_DEPTH)
        return {name: SomeLists(rows, under_rules(self.rules, rows, deep, self.top)) for name, deep in found.items()}


def most_popular(by_popularity: Array, keys: Array, wanted: Array) -> Array:
    """List the most-pinned items that have each `wanted` key, padded with -1. `keys` has one for every item."""
    order = by_popularity[np.argsort(keys[by_popularity], kind="stable")]
    places = np.searchsorted(keys[order], wanted)[:, None] + np.arange(RULES_DEPTH)
    ends = np.searchsorted(keys[order], wanted, side="right")[:, None]
    return np.where(places < ends, order.take(places, mode="clip"), -1)


def most_co_pinned(pins: Pins, lots: Array, queries: Array, content: Array, top: int) -> Array:
    """The items that share most boards with each query. Its row of `content` breaks ties and fills the list up."""
    by_item = board_matrix(pins, len(lots))
    by_board = by_item.T.tocsr()
    tables = (part.astype(np.int64) for matrix in (by_item, by_board) for part in (matrix.indptr, matrix.indices))
    lists = (np.ascontiguousarray(rows, np.int64) for rows in (queries, content))
    return _most_shared(*tables, *lists, lots / 2.0**65, top, MAX_PINS_COUNTED)


@kernel
def _most_shared(
    item_starts: Array,
    boards: Array,
    board_starts: Array,
    items: Array,
    queries: Array,
    content: Array,
    ties: Array,
    top: int,
    budget: int,
) -> Array:
    """A score is the number of shared boards plus a fraction: above a half by content, and below it by `ties`."""
    count, depth = len(ties), content.shape[1]
    scores, keys, places, scratch = np.zeros(count), np.empty(count), np.empty(count, np.int64), new_scratch(count)
    lists = np.empty((len(queries), top), np.int32)
    for row, query in enumerate(queries):
        own, cost = boards[item_starts[query] : item_starts[query + 1]], 0
        for board in own:
            cost += board_starts[board + 1] - board_starts[board]
        scores[query] = 1  # so that it is never listed
        for place in range(depth):
            places[place], scores[content[row, place]] = content[row, place], 1 - (place + 1) / (2 * depth + 2)
        found = depth
        for board in own[:: 1 + cost // budget]:
            for item in items[board_starts[board] : board_starts[board + 1]]:
                if scores[item] == 0:
                    places[found], scores[item] = item, ties[item]
                    found += 1
                scores[item] += 1
        for place in range(found):
            keys[place], scores[places[place]] = -scores[places[place]], 0
        scores[query] = 0
        sort_smallest(keys, places, found, top, scratch)
        for place in range(top):
            lists[row, place] = places[place]
    return lists
