"""A sample split into folds, and what the neighbours of held-out items say about a space."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.distance import MANHATTAN, distances_to_rows
from mtl.kernels.places import ascending
from mtl.model import Array

FOLDS = 3
MAX_QUERIES = 1_000  # in each fold
VOTERS = 25


@dataclass(frozen=True)
class Fold:
    """Held-out items look for neighbours among the known ones, from which alone T is learned."""

    held: Array
    known: Array
    same_label: Array | None  # held x known, bool; likewise
    same_board: Array | None


def folds(count: int, labels: Array | None, boards: csr_array | None, seed: int) -> Iterator[Fold]:
    """Folds that share out each class evenly."""
    order = np.random.default_rng(seed).permutation(count)
    dealt = order if labels is None else order[np.argsort(labels[order], kind="stable")]
    numbers = np.empty(count, np.int64)
    numbers[dealt] = np.arange(count) % FOLDS
    for number in range(min(FOLDS, count) if count > 1 else 0):
        held, known = order[numbers[order] == number][:MAX_QUERIES], order[numbers[order] != number]
        same_label = None if labels is None else (labels[held, None] == labels[known]) & (labels[known] >= 0)
        same_board = None if boards is None else (boards[held] @ boards[known].T).astype(bool).toarray()
        yield Fold(held, known, same_label, same_board)


def gaps_between(a: Array, b: Array, manhattan: bool = False) -> Array:
    """Manhattan or squared Euclidean distances, in float32. Both add up over the parts of a joined row."""
    if manhattan:
        gaps, everyone = np.empty((len(a), len(b))), np.arange(len(b))
        for point, out in zip(a, gaps, strict=True):
            distances_to_rows(point, b, everyone, MANHATTAN, out)
        return gaps.astype(np.float32)
    centre = b.mean(axis=0)
    a, b = a - centre, b - centre
    left = np.column_stack([-2 * a, np.square(a).sum(axis=1), np.ones(len(a), a.dtype)])
    right = np.column_stack([b, np.ones(len(b), b.dtype), np.square(b).sum(axis=1)])
    gaps = (left @ right.T).astype(np.float32, copy=False)
    return np.abs(gaps, out=gaps)


def nearest(gaps: Array, count: int) -> Array:
    """The columns of each row's `count` smallest gaps, nearest first."""
    return ascending(gaps, min(count, gaps.shape[1]))


def vote_score(z: Array, fold: Fold, labels: Array) -> float:
    """How many held-out labels the nearest labelled items vote for. A close vote counts in part, to lower the noise."""
    held, known = fold.held[labels[fold.held] >= 0], fold.known[labels[fold.known] >= 0]
    typical_class = np.median(np.bincount(labels[known])[labels[known]])
    votes = labels[known][nearest(gaps_between(z[held], z[known]), int(np.clip(typical_class / 2, 1, VOTERS)))]
    tallies = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    odds = np.exp(tallies) / tallies  # each voter carries its share of its class's odds
    return float(((odds * (votes == labels[held, None])).sum(axis=1) / odds.sum(axis=1)).sum())


def board_score(z: Array, fold: Fold) -> float:
    """How many of the nearest items share a board with the held-out ones."""
    assert fold.same_board is not None
    found = nearest(gaps_between(z[fold.held], z[fold.known]), VOTERS)
    return float((np.take_along_axis(fold.same_board, found, axis=1) / np.log2(2 + np.arange(found.shape[1]))).sum())
