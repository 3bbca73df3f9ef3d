"""Draws the boards that score lists, and knows the index's own pins when they are given again."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from mtl.embedding.side import board_matrix
from mtl.evaluation.holdout import draws, owners_of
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
    boards, repeats = _boards(pins, len(lots)), np.zeros(len(pins.item), bool)
    doubtful = np.zeros(pins.boards, bool)
    if seen is not None:
        repeats = _repeated_by_name(pins, seen, lots)
        doubtful = _names_cannot_tell(pins, repeats, seen, lots)
        # Whole copies go at once; one by one, each would cost as much as its items have pins.
        is_copy = doubtful & np.isin(boards @ lots, _contents(_boards(seen, len(lots)), lots))
        repeats |= is_copy[pins.board[:]]
        old = board_matrix(seen, len(lots))
        old_sizes = np.bincount(old.indices)
    repeated = _boards(pins, len(lots), repeats)
    drawn = draws(np.arange(pins.boards), "boards", seed)
    useful = np.flatnonzero(np.diff(boards.indptr) > np.maximum(np.diff(repeated.indptr), 1))
    for board in useful[np.argsort(drawn[useful])][:MAX_BOARDS_TRIED]:
        members = _row(boards, board)
        fresh = ~np.isin(members, _row(repeated, board))
        if doubtful[board]:
            fresh &= ~_repeated_by_items(old[members], old_sizes)
        if fresh.any():
            order = np.argsort(draws(lots[members[fresh]] ^ drawn[board], "queries", seed))
            yield Trial(members, members[fresh][order[:QUERIES_PER_BOARD]])


def _boards(pins: Pins, count: int, chosen: Array | slice = slice(None)) -> csr_array:
    """A row of items for each board."""
    board, item = pins.board[:][chosen], pins.item[:][chosen]
    return csr_array((np.ones(len(item), bool), (board, item)), (pins.boards, count))


def _row(matrix: csr_array, row: int) -> Array:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _same_kind_of_owner(pins: Pins, seen: Pins) -> bool:
    return pins.owner_lots is not None and seen.owner_lots is not None and (pins.user is None) == (seen.user is None)


def _repeated_by_name(pins: Pins, seen: Pins, lots: Array) -> Array:
    """The pins whose owner had pinned that item before, unless times show that this is another occasion."""
    if not _same_kind_of_owner(pins, seen):
        return np.zeros(len(pins.item), bool)
    old, given = _keys(seen, lots), _keys(pins, lots)
    order = np.argsort(old) if seen.time is None else np.lexsort((seen.time[:], old))
    newest = order[np.searchsorted(old[order], given, side="right") - 1]
    repeats = old[newest] == given
    if pins.time is None or seen.time is None:
        return repeats
    # An item pinned again on an old board would be asked for board mates that the index has seen it with.
    is_old = np.bincount(pins.board[:], repeats & (pins.time[:] <= seen.time[:][newest])) > 0
    return repeats & is_old[pins.board[:]]


def _keys(pins: Pins, lots: Array) -> Array:
    assert pins.owner_lots is not None
    return draws(pins.owner_lots[:], "owners", 0)[owners_of(pins)] ^ lots[pins.item[:]]


def _names_cannot_tell(pins: Pins, repeats: Array, seen: Pins, lots: Array) -> Array:
    """The boards that may be old under another name: all of them, if most of the old ones are there to the item."""
    old, given = _contents(_boards(seen, len(lots)), lots), _contents(_boards(pins, len(lots), ~repeats), lots)
    if 2 * np.isin(old, given).sum() > len(old):
        return np.ones(pins.boards, bool)
    if _same_kind_of_owner(pins, seen):
        return np.zeros(pins.boards, bool)
    if pins.time is None or seen.time is None:
        return np.ones(pins.boards, bool)
    return np.bincount(pins.board[:], pins.time[:] <= seen.time[:].max()) > 0


def _contents(boards: csr_array, lots: Array) -> Array:
    """The distinct hashes of the boards' sets of items, for sets of two or more."""
    return np.unique((boards @ lots)[np.diff(boards.indptr) > 1])


def _repeated_by_items(old: csr_array, old_sizes: Array) -> Array:
    """Which of a board's items come from an old board that contains it, or that it contains."""
    boards, which, shared = np.unique(old.indices, return_inverse=True, return_counts=True)
    same = (shared > 1) & (shared == np.minimum(old_sizes[boards], old.shape[0]))
    owner = np.repeat(np.arange(old.shape[0]), np.diff(old.indptr))
    return np.bincount(owner, same[which], old.shape[0]) > 0
