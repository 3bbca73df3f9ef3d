"""Draws the boards that score lists, and knows the index's own pins when they are given again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.side import board_matrix
from mtl.evaluation.holdout import draws
from mtl.model import Array, Pins

MAX_BOARDS, MAX_BOARDS_TRIED, QUERIES_PER_BOARD = 2_000, 50_000, 10


@dataclass(frozen=True)
class Trial:
    """A board, and the items of it whose lists should find the others."""

    members: Array
    queries: Array


def draw_trials(pins: Pins, lots: Array, seed: int, seen: Pins | None = None) -> list[Trial]:
    """A sample of the boards that hold at least two items. Pins that repeat those `seen` are never queries."""
    return list(islice(_trials(pins, lots, seed, seen), MAX_BOARDS))


def _trials(pins: Pins, lots: Array, seed: int, seen: Pins | None) -> Iterator[Trial]:
    boards = _boards(pins, len(lots))
    is_useful = np.diff(boards.indptr) > 1
    doubtful = np.zeros(pins.boards, bool)
    if seen is not None:
        contents = boards @ lots
        old_contents = _contents(_boards(seen, len(lots)), lots)
        doubtful = _may_be_old(pins, contents, seen, old_contents)
        # Whole copies go at once; one by one, each would cost as much as its items have pins.
        is_useful &= ~(doubtful & np.isin(contents, old_contents))
        old = board_matrix(seen, len(lots))
        old_sizes = np.bincount(old.indices)
    drawn = draws(np.arange(pins.boards), "boards", seed)
    useful = np.flatnonzero(is_useful)
    for board in useful[np.argsort(drawn[useful])][:MAX_BOARDS_TRIED]:
        members = _row(boards, board)
        fresh = ~_repeated_by_items(old[members], old_sizes) if doubtful[board] else np.ones(len(members), bool)
        if fresh.any():
            order = np.argsort(draws(lots[members[fresh]] ^ drawn[board], "queries", seed))
            yield Trial(members, members[fresh][order[:QUERIES_PER_BOARD]])


def _boards(pins: Pins, count: int) -> csr_array:
    """A row of items for each board."""
    return csr_array((np.ones(len(pins.item), bool), (pins.board[:], pins.item[:])), (pins.boards, count))


def _row(matrix: csr_array, row: int) -> Array:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _may_be_old(pins: Pins, contents: Array, seen: Pins, old_contents: Array) -> Array:
    """Mark the boards that the index may have seen. It keeps no names, so only times can show that one is new."""
    if pins.time is None or seen.time is None:
        return np.ones(pins.boards, bool)
    is_early = np.bincount(pins.board[:], pins.time[:] <= seen.time[:].max()) > 0
    # Times prove nothing if most of the old boards are back under later ones.
    are_restamped = 2 * np.isin(old_contents, contents[~is_early]).sum() > len(old_contents)
    return is_early | are_restamped


def _contents(boards: csr_array, lots: Array) -> Array:
    """The distinct hashes of the boards' sets of items, for sets of two or more."""
    return np.unique((boards @ lots)[np.diff(boards.indptr) > 1])


def _repeated_by_items(old: csr_array, old_sizes: Array) -> Array:
    """Which of a board's items come from an old board that contains it, or that it contains."""
    boards, which, shared = np.unique(old.indices, return_inverse=True, return_counts=True)
    same = (shared > 1) & (shared == np.minimum(old_sizes[boards], old.shape[0]))
    owner = np.repeat(np.arange(old.shape[0]), np.diff(old.indptr))
    return np.bincount(owner, same[which], old.shape[0]) > 0
