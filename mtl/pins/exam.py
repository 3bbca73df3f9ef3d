"""Turns held-out pins into an exam: boards to predict, and a sample of their items as queries."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.lots import mixed, uniform
from mtl.kernels.ranges import starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Table
from mtl.pins.boards import BOARDS_PER_USER
from mtl.pins.holdout import HoldOut, OnePeriod
from mtl.pins.records import run_starts, selected, sorted_by_user
from mtl.pins.votes import TOP

LARGEST_BOARD = 8192


@dataclass(frozen=True)
class Exam:
    """A query should find the answers on its boards.

    The answers are a board's held-out pins. Where a period is held out, its earlier pins are queries too.
    """

    items: Array  # the ascending positions that the columns stand for
    askers: csr_array  # boards x items: the weights of the pins that may be queries
    answers: csr_array  # likewise
    weights: Array  # of each board, as one of its pairs
    users: Array  # of each board, numbered from 0
    queries: Array  # positions
    draw_chances: Array  # with which they were drawn


def set_exam(sample: Array, hold_out: HoldOut, hashes: Table, query_count: int) -> Exam:
    """`sample` holds `PIN` records, sorted by user and board."""
    if isinstance(hold_out, OnePeriod):
        pins = selected(sample, sample["age"] > hold_out.youngest)
    else:
        pins = selected(sample, hold_out.is_held(sample))
    pins = _with_histories_for_boards(pins)
    is_held = hold_out.is_held(pins)

    # Boards by kind may hold an item several times. It is an answer if any of those pins is held out.
    firsts = run_starts(pins["user"], pins["board"], pins["item"])[:-1]
    is_held = np.logical_or.reduceat(is_held, firsts) if len(firsts) else is_held
    pin_weights = np.maximum.reduceat(pins["weight"], firsts) if len(firsts) else pins["weight"]
    starts = run_starts(pins["user"][firsts], pins["board"][firsts])
    sizes = np.diff(starts)
    answer_counts = np.diff(np.r_[0, is_held.cumsum()][starts])
    counts = (sizes > 1) & (sizes <= LARGEST_BOARD) & (answer_counts > 0)
    on_counted = counts.repeat(sizes)
    items, columns = renumber(pins["item"][firsts[on_counted]], len(hashes))
    sizes = sizes[counts]
    askers = csr_array((pin_weights[on_counted], columns, starts_of(sizes)), shape=(len(sizes), len(items)))
    answers = askers.copy()
    answers.data *= is_held[on_counted]
    answers.eliminate_zeros()

    # A board counts once, whatever its size, and one user's boards count as a few.
    users = np.unique(pins["user"][firsts[starts[:-1][counts]]], return_inverse=True)[1]
    board_weights = np.minimum(1, BOARDS_PER_USER / np.bincount(users)[users]) / sizes
    demand = board_weights @ askers
    draw_chances = np.minimum(demand * (query_count / max(demand.sum(), 1e-30)), 1)
    drawn = uniform(mixed(mixed(hashes.take(items, axis=0), hold_out.fold), 0)) < draw_chances
    pair_weights = board_weights / np.clip(np.minimum(sizes - 1, answer_counts[counts]), 1, TOP)
    return Exam(items, askers, answers, pair_weights, users, items[drawn], draw_chances[drawn])


def _with_histories_for_boards(pins: Array) -> Array:
    """Merge the boards of each user who has no board with a pair, so that their history stands in."""
    user_starts = run_starts(pins["user"])
    board_starts = run_starts(pins["user"], pins["board"])
    pin_counts = np.diff(user_starts)
    board_counts = np.diff(np.searchsorted(board_starts, user_starts))
    is_merged = (pin_counts == board_counts) & (pin_counts > 1)
    if not is_merged.any():
        return pins
    pins["board"][is_merged.repeat(pin_counts)] = 0
    return sorted_by_user(pins)
