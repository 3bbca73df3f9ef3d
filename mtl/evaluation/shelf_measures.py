"""The measures of whole shelves. docs/evaluation.md defines them.

Each gives a percentage for every board, switch or list that it counts, so that two systems can be compared in pairs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtl.evaluation.exam import Boards, Exam, pin_counts
from mtl.evaluation.holdout import draws
from mtl.evaluation.lists import TOP, ListsOf
from mtl.evaluation.switches import draw_switches
from mtl.model import Array, Pins

MEASURES = ("recall", "own", "rare", "complements", "switch", "commonest", "same_kind", "dead")
RARE_PINS = 5  # an item with no more is rare
DEAD_PINS = 3  # and with no more than this, it does not sell
CONTROL_BOARDS = 5
SAMPLED_LISTS = 5_000
MAX_BEST_SELLERS = 1_000
BEST_SELLERS_ONE_IN = 10
LARGE_KIND = 2 * TOP  # a kind with more items can fill a list with ease
Values = dict[str, Array]  # by measure; one that counts nothing is left out


class HeldOutMeasures:
    """How well lists foresee pins that they have not seen. `rows` are the items whose lists this needs."""

    def __init__(self, exam: Exam, kinds: Array | None, lots: Array, seed: int) -> None:
        self.boards = Boards(exam)
        self.kinds = kinds
        self.is_rare = pin_counts(exam.known, len(lots))[self.boards.queries] <= RARE_PINS
        self.switches = None if kinds is None else draw_switches(exam, kinds, lots, seed)
        asked = self.boards.queries
        self.rows = np.union1d(asked, self.switches.last) if self.switches else np.unique(asked)

    def of(self, lists: ListsOf) -> Values:
        """Return recall, own, rare, complements and switch."""
        boards = self.boards
        values = {"recall": boards.percent_by_board(boards.recall(lists(boards.queries)), boards.is_usual)}
        if len(boards) > 1:
            own = self._beyond_control(boards.recall, lists)
            values["own"] = boards.percent_by_board(own, boards.is_usual)
            values["rare"] = boards.percent_by_board(own, boards.is_usual & self.is_rare)
        if len(boards) > 1 and self.kinds is not None:
            complements = self._beyond_control(partial(boards.other_kinds, kinds=self.kinds), lists)
            values["complements"] = boards.percent_by_board(complements, boards.is_usual)
        if self.switches:
            values["switch"] = 100 * (lists(self.switches.last) == self.switches.following[:, None]).any(axis=1)
        return _counted(values)

    def _beyond_control(self, score: Callable[[Array], Array], lists: ListsOf) -> Array:
        """Score each query's list, less what the lists of other boards' queries score on its board."""
        shifts = range(1, min(CONTROL_BOARDS + 1, len(self.boards)))
        controls = [score(lists(self.boards.queries_of_later_board(shift))) for shift in shifts]
        return score(lists(self.boards.queries)) - np.mean(controls, axis=0)


class MakeUpMeasures:
    """What lists are made of, which needs no hold-out. `rows` are the items whose lists this needs."""

    def __init__(self, pins: Pins | None, kinds: Array | None, lots: Array, seed: int) -> None:
        self.kinds = kinds
        self.lots = lots
        self.pin_counts = pin_counts(pins, len(lots))
        self.sample = np.argsort(draws(lots, "sampled lists", seed))[:SAMPLED_LISTS]
        most_pinned = np.lexsort((lots, -self.pin_counts))[: min(MAX_BEST_SELLERS, len(lots) // BEST_SELLERS_ONE_IN)]
        self.best_sellers = most_pinned[self.pin_counts[most_pinned] > DEAD_PINS]
        self.rows = np.union1d(self.sample, self.best_sellers)

    def of(self, lists: ListsOf) -> Values:
        """Return commonest, same_kind and dead. An empty place is of no kind, and does not sell."""
        commonest, _ = self.commonest_entries(lists, 1)
        values: Values = {"commonest": 100 * np.isin(lists(self.sample), commonest).sum(axis=1)}
        listed = lists(self.best_sellers)
        values["dead"] = _percent_of_places((listed < 0) | (self.pin_counts[listed] <= DEAD_PINS))
        if self.kinds is not None:
            own_kinds = self.kinds[self.sample]
            kind_sizes = np.bincount(self.kinds + 1)[own_kinds + 1]
            rows = self.sample[(own_kinds >= 0) & (kind_sizes > LARGE_KIND)]
            listed = lists(rows)
            values["same_kind"] = _percent_of_places((listed >= 0) & (self.kinds[listed] == self.kinds[rows, None]))
        return _counted(values)

    def commonest_entries(self, lists: ListsOf, count: int) -> tuple[Array, Array]:
        """Return the input rows of the entries that most sampled lists hold, and the percentages of those lists."""
        listed = lists(self.sample)
        entries, times = np.unique(listed[listed >= 0], return_counts=True)
        first = np.lexsort((self.lots[entries], -times))[:count]
        return entries[first], 100 * times[first] / len(self.sample)


def _percent_of_places(marks: Array) -> Array:
    return 100 * marks.sum(axis=1) / max(marks.shape[1], 1)


def _counted(values: Values) -> Values:
    return {name: found for name, found in values.items() if len(found)}
