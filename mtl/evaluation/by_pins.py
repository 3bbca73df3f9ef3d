"""Scores lists by whether they hold the rest of a board that the index has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from mtl.evaluation.change import Change
from mtl.evaluation.lists import ListView
from mtl.model import Array, Pins

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TOP = 10
MAX_BOARDS, MAX_BOARDS_TRIED, QUERIES_PER_BOARD = 2_000, 50_000, 10


@dataclass(frozen=True)
class Trial:
    """A board, and the items of it whose lists should find the others."""

    members: Array
    queries: Array


@dataclass(frozen=True)
class PinScores:
    basis: str  # which pins scored which lists, in a sentence
    top: int
    boards: int
    queries: int
    recall: Change  # a board counts once; its baseline recommends the most-pinned items to everyone
    coverage: dict[str, float]  # the percentage of items in any list: "before", "after" and "baseline"


def draw_trials(pins: Pins, count: int, seed: int, seen: Pins | None = None) -> list[Trial]:
    """A sample of the boards that hold at least two items. Pins that repeat those `seen` are never queries."""
    return list(islice(_trials(pins, count, np.random.default_rng(seed), seen), MAX_BOARDS))


def score_by_pins(lists: tuple[ListView, ListView], trials: list[Trial], known: Pins | None, basis: str) -> PinScores:
    """Recall among the first ten neighbours. The baseline's popularity comes from the `known` pins."""
    count, top = len(lists[0]), min(TOP, lists[0].depth - 1)
    queries = np.concatenate([trial.queries for trial in trials])
    pinned = np.bincount(known.item[:], minlength=count) if known else np.zeros(count, int)
    popular = np.argsort(-pinned, kind="stable")[: top + 1]
    # Each query skips itself, and otherwise the last of these.
    for_everyone = popular[np.argsort(popular == queries[:, None], axis=1, kind="stable")[:, :top]]
    found = [*(view.of(queries, top + 1)[:, 1:] for view in lists), for_everyone]
    recall = Change.of(*(_recalls(trials, neighbors) for neighbors in found))
    coverage = {"before": lists[0].coverage(top), "after": lists[1].coverage(top), "baseline": 100 * (top + 1) / count}
    return PinScores(basis, top, len(trials), len(queries), recall, coverage)


def _recalls(trials: list[Trial], neighbors: Array) -> Array:
    """For each board, the hits as a percentage of the most that its queries' lists could hold."""
    by_trial = np.split(neighbors, np.cumsum([len(trial.queries) for trial in trials])[:-1])
    hits = [np.isin(found, trial.members).sum(axis=1).mean() for trial, found in zip(trials, by_trial, strict=True)]
    return 100 * np.array(hits) / np.clip([len(trial.members) - 1 for trial in trials], 1, max(neighbors.shape[1], 1))


def _trials(pins: Pins, count: int, rng: np.random.Generator, seen: Pins | None) -> Iterator[Trial]:
    from mtl.embedding.side import board_matrix

    boards = board_matrix(pins, count).T.tocsr()
    old = board_matrix(seen, count) if seen else None
    old_sizes = np.bincount(old.indices) if old is not None else None
    for board in rng.permutation(np.flatnonzero(np.diff(boards.indptr) > 1))[:MAX_BOARDS_TRIED]:
        fresh = members = boards.indices[boards.indptr[board] : boards.indptr[board + 1]]
        if old is not None and old_sizes is not None:
            fresh = members[~_repeated(old[members], old_sizes)]
        if len(fresh):
            yield Trial(members, rng.choice(fresh, min(len(fresh), QUERIES_PER_BOARD), replace=False))


def _repeated(old: "csr_array", old_sizes: Array) -> Array:
    """Which of a board's items come from an old board that contains it, or that it contains.

    An index keeps no board names, so this is how a board is recognised after it has grown or been cut short.
    """
    boards, which, shared = np.unique(old.indices, return_inverse=True, return_counts=True)
    same = (shared > 1) & (shared == np.minimum(old_sizes[boards], old.shape[0]))
    owner = np.repeat(np.arange(old.shape[0]), np.diff(old.indptr))
    return np.bincount(owner, same[which], old.shape[0]) > 0
