"""Scores lists by whether they hold the rest of a board that the index has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mtl.evaluation.change import Change, Score
from mtl.evaluation.exam import Boards, Exam, pin_counts
from mtl.evaluation.holdout import HeldOut
from mtl.evaluation.lists import ListsOf
from mtl.model import Array

HEAD_SHARE = 1 / 3  # of all pins, held by the items that tail recall leaves out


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
    systems: dict[str, SystemScores]  # "popular", "content", "co_pins", "kind_best", "lists", "before" and "after"


@dataclass(frozen=True)
class _Recalls:
    """Percentages, for each board that has a query for the measure."""

    usual: Array
    tail: Array
    new: Array


def score_by_pins(exam: Exam, systems: Mapping[str, ListsOf], coverage: dict[str, float], lots: Array) -> PinScores:
    """Score each system's recall. `systems` must have "popular", "before" and "after"."""
    boards = Boards(exam)
    pinned = pin_counts(exam.known, len(lots))
    in_tail = _in_tail(pinned, lots)
    has_tail_mates = boards.mates(in_tail) > 0
    found = {name: lists(boards.queries) for name, lists in systems.items()}

    def recalls_of(lists: Array) -> _Recalls:
        recall = boards.recall(lists)
        return _Recalls(
            usual=boards.percent_by_board(recall, boards.is_usual),
            tail=boards.percent_by_board(boards.recall(lists, in_tail), boards.is_usual & has_tail_mates),
            new=boards.percent_by_board(recall, pinned[boards.queries] == 0),
        )

    recalls = {name: recalls_of(lists) for name, lists in found.items()}
    top = found["after"].shape[1]
    return PinScores(
        basis=exam.basis,
        top=top,
        boards=len(boards),
        queries=len(boards.queries),
        recall=Change.of(recalls["before"].usual, recalls["after"].usual, recalls["popular"].usual),
        coverage=coverage | {"baseline": 100 * (top + 1) / len(lots)},
        held_out=exam.held_out,
        systems={name: _compared(recalls[name], recalls["after"], found[name], len(lots)) for name in found},
    )


def _in_tail(pinned: Array, lots: Array) -> Array:
    """Mark all items but the most pinned."""
    by_popularity = np.lexsort((lots, -pinned))
    in_tail = pinned == 0
    in_tail[by_popularity] |= np.cumsum(pinned[by_popularity]) > HEAD_SHARE * pinned.sum()
    return in_tail


def _compared(theirs: _Recalls, ours: _Recalls, neighbors: Array, count: int) -> SystemScores:
    return SystemScores(
        recall=Score.of(theirs.usual, ours.usual),
        tail=Score.of(theirs.tail, ours.tail) if len(ours.tail) else None,
        new=Score.of(theirs.new, ours.new) if len(ours.new) else None,
        spread=100 * len(np.unique(neighbors[neighbors >= 0])) / count,
    )
