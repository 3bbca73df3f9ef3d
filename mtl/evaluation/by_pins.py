"""Scores lists by whether they hold the rest of a board that the index has not seen."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mtl.evaluation.baselines import most_co_pinned, most_popular
from mtl.evaluation.change import Change, Score
from mtl.evaluation.holdout import HeldOut
from mtl.evaluation.lists import coverage
from mtl.evaluation.other_lists import OtherLists
from mtl.evaluation.trials import Trial
from mtl.model import Array, Pins
from mtl.storage.views import InputOrderView

TOP = 10
CONTENT_DEPTH = 100  # so many neighbours by content break the co-pin baseline's ties
HEAD_SHARE = 1 / 3  # of all pins, held by the items that tail recall leaves out


@dataclass(frozen=True)
class Exam:
    """The boards that score lists, and the pins that those lists were allowed to learn from."""

    held_out: HeldOut | Literal["given"]
    basis: str
    trials: list[Trial]
    known: Pins | None
    made_new: Array  # for each item, whether its pins were taken away for this


@dataclass(frozen=True)
class SystemScores:
    """One way to make lists. A score is None where no query counts for it."""

    recall: Score
    tail: Score | None  # recall without the most-pinned items
    new: Score | None  # recall for queries without pins
    spread: float  # the percentage of items that are in the queries' lists


@dataclass(frozen=True)
class PinScores:
    basis: str  # which pins scored which lists, in a sentence
    top: int
    boards: int
    queries: int
    recall: Change  # a board counts once; its baseline recommends the most-pinned items to everyone
    coverage: dict[str, float]  # the percentage of items in any list: "before", "after" and "baseline"
    held_out: HeldOut | Literal["given"]
    systems: dict[str, SystemScores]  # "popular", "content", "co_pins", "lists", "before" and "after"


def score_by_pins(
    exam: Exam,
    lists: tuple[InputOrderView, InputOrderView],
    content: InputOrderView,
    other: OtherLists | None,
    lots: Array,
) -> PinScores:
    """Recall among the first ten neighbours, for the lists before and after and for their rivals."""
    count, top, trials = len(lots), min(TOP, lists[0].shape[1] - 1), exam.trials
    queries, places = np.unique(np.concatenate([trial.queries for trial in trials]), return_inverse=True)
    pinned = np.bincount(exam.known.item[:], minlength=count) if exam.known else np.zeros(count, int)
    by_popularity, is_head = np.lexsort((lots, -pinned)), np.zeros(count, bool)
    is_head[by_popularity] = np.cumsum(pinned[by_popularity]) <= HEAD_SHARE * pinned.sum()
    alike = content[queries, 1 : CONTENT_DEPTH + 1]
    found = {"popular": most_popular(by_popularity, queries, top), "content": alike[:, :top]}
    if exam.known:
        found["co_pins"] = most_co_pinned(exam.known, lots, queries, alike, top) if top else alike
    if other:
        found["lists"] = other.of(queries, top)
    found |= {name: view[queries, 1 : top + 1] for name, view in zip(("before", "after"), lists, strict=True)}
    judge = _Judge(exam, is_head & (pinned > 0), pinned == 0, top)
    recalls = {name: judge.recalls(neighbors[places]) for name, neighbors in found.items()}
    systems = {name: _compared(recalls[name], recalls["after"], found[name], count) for name in found}
    recall = Change.of(*(recalls[name][0] for name in ("before", "after", "popular")))
    covered = {"before": coverage(lists[0], top), "after": coverage(lists[1], top), "baseline": 100 * (top + 1) / count}
    return PinScores(exam.basis, top, len(trials), len(places), recall, covered, exam.held_out, systems)


def _compared(theirs: list[Array], ours: list[Array], neighbors: Array, count: int) -> SystemScores:
    tail, new = (Score.of(a, b) if len(a) else None for a, b in zip(theirs[1:], ours[1:], strict=True))
    return SystemScores(
        Score.of(theirs[0], ours[0]), tail, new, 100 * len(np.unique(neighbors[neighbors >= 0])) / count
    )


class _Judge:
    """Holds a row for each query of each trial."""

    def __init__(self, exam: Exam, is_head: Array, is_new: Array, top: int) -> None:
        trials, self.is_head, self.top = exam.trials, is_head, max(top, 1)
        queries = np.concatenate([trial.queries for trial in trials])
        self.trial = np.repeat(np.arange(len(trials)), [len(trial.queries) for trial in trials])
        self.pairs = np.sort(np.concatenate([self._pair(number, one.members) for number, one in enumerate(trials)]))
        self.mates = np.array([len(trial.members) - 1 for trial in trials])[self.trial]
        self.tail_mates = (
            np.array([(~is_head[trial.members]).sum() for trial in trials])[self.trial] - ~is_head[queries]
        )
        self.is_usual, self.is_new = ~exam.made_new[queries], is_new[queries]

    def recalls(self, neighbors: Array) -> list[Array]:
        """Recall, tail recall and new items' recall, for each board that has a query for it."""
        pairs = self._pair(self.trial[:, None], neighbors)
        hits = self.pairs.take(np.searchsorted(self.pairs, pairs), mode="clip") == pairs
        recall = hits.sum(axis=1) / np.minimum(self.mates, self.top)
        tail = (hits & ~self.is_head[neighbors]).sum(axis=1) / np.clip(self.tail_mates, 1, self.top)
        return [
            self._by_board(recall, self.is_usual),
            self._by_board(tail, self.is_usual & (self.tail_mates > 0)),
            self._by_board(recall, self.is_new),
        ]

    def _pair(self, trial: Array | int, items: Array) -> Array:
        return trial * (len(self.is_head) + 1) + items.astype(np.int64)  # -1 is on no board

    def _by_board(self, values: Array, counted: Array) -> Array:
        sums, counts = np.bincount(self.trial, values * counted), np.bincount(self.trial, counted)
        return 100 * sums[counts > 0] / counts[counts > 0]
