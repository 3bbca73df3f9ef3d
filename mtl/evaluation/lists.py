"""Lists by input row: a build's as they are stored, and any as the rules would show them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mtl.index import Index
from mtl.model import Array, Order, spans
from mtl.pipeline.build import Built
from mtl.rules.filters import Rules
from mtl.rules.merging import packed
from mtl.storage.views import InputOrderView

TOP = 10
RULES_DEPTH = 100  # a rival's list is read this far, so that the rules seldom leave it short
BLOCK_ROWS = 2**14
ListsOf = Callable[[Array], Array]  # gives the first neighbours of some input rows, padded with -1


@dataclass(frozen=True)
class SomeLists:
    """The first neighbours of some items: ascending input rows, and a list for each, padded with -1."""

    rows: Array
    neighbors: Array

    @classmethod
    def of(cls, lists: ListsOf, rows: Array) -> "SomeLists":
        return cls(rows, lists(rows))

    def __call__(self, rows: Array) -> Array:
        return self.neighbors[np.searchsorted(self.rows, rows)]


def before_and_after(built: Built) -> tuple[InputOrderView, InputOrderView]:
    """The neighbour search's lists, and the final ones."""
    order, initial = built.ranking.searched[0].order, built.ranking.initial
    return InputOrderView(initial.neighbors, order, True), InputOrderView(built.lists.neighbors, order, True)


def top_of(index: Index) -> int:
    """Return how many of an item's neighbours are scored."""
    return min(TOP, index.neighbors.shape[1] - 1)


def shown_lists(index: Index) -> ListsOf:
    """Return the lists that users get, with the rules applied and short lists refilled."""
    return lambda rows: index.shown(rows, TOP)[0]


def filtered_lists(index: Index, lists: InputOrderView) -> ListsOf:
    """Return stored lists without the item itself and what the index's rules hide."""
    depth = RULES_DEPTH if index.rules else TOP
    return lambda rows: under_rules(index.rules, rows, lists[rows, 1 : depth + 1], top_of(index))


def under_rules(rules: Rules, rows: Array, lists: Array, top: int) -> Array:
    """Keep the first `top` entries of each row's list that the rules allow. An empty place keeps its rank."""
    keep = rules.one_of_a_group(lists, rules.allows(rows, lists)) | (lists < 0)
    return packed(lists, np.zeros(lists.shape, np.float32), keep, top)[0]


def coverage(lists: ListsOf, order: Order) -> float:
    """Return the percentage of items that are in the list of another."""
    seen = np.zeros(len(order.rows), bool)
    for positions in spans(len(seen), BLOCK_ROWS):
        listed = lists(order.rows[positions])
        seen[listed[listed >= 0]] = True
    return float(100 * seen.mean())
