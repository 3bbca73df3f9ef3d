"""Learns the ranking from the collection itself: lists made without some users are held against their boards."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.jit import kernel
from mtl.kernels.lots import mixed, uniform
from mtl.kernels.ranges import starts_of
from mtl.kernels.renumber import renumber
from mtl.model import Array, Column, Lists, Nearest, Table, spans
from mtl.pins.boards import FOLD, IS_BOARD, PART, SIZE, START, USER, Boards
from mtl.pins.mates import BOARDS_PER_USER, SUMMED_ROWS, SUMS, VOUCHERS, Counter, vouched
from mtl.pins.network import Examples, Network, fit
from mtl.pins.signals import (
    CANDIDATES,
    DISTANCE_RANK,
    FROM_SUMS,
    MATE,
    NEARBY_USERS,
    SIGNALS,
    THEIRS,
    TRAITS,
    USERS,
    Queries,
    Surroundings,
    describe,
    new_space,
    second_steps,
    surround,
    take_logs,
)
from mtl.runtime.halo import take_ranges
from mtl.runtime.workspace import Workspace, compute_rows

HELD_PINS, QUERIES, PAIRS = 400_000, 6000, 100_000  # over all folds
LARGEST_BOARD = 8192  # that is held out
NEW_SHARE = 0.1  # of the items lose their pins in a fold, and stand for new ones
UNPINNED_SHARE = 0.5  # what a miss by an item without pins counts: it may be unwanted, or just new
TOP = 10
MARGIN, DOUBTED, TRUSTED = 1.1, 2.0, 4.0  # times chance; and standard errors above that, for a trust of 0 and of 1


@dataclass(frozen=True)
class Content:
    """What the ranking knows without pins, and each item's traits. All are in stored order."""

    lists: Lists
    initial: Nearest
    lots: Table  # uint32
    traits: Table
    nearest: Table  # the start of the initial lists


@dataclass(frozen=True)
class Fold:
    counter: Counter
    traits: Table
    is_pinned: Table  # by someone outside the fold
    items: Array  # on the held boards
    held: csr_array  # boards x those items: the weights of their pins
    weights: Array  # of each board, as one of its pairs
    users: Array
    queries: Array
    chances: Array  # with which they were drawn
    pairs: int  # to draw


def learn(work: Workspace, counter: Counter, sums: list[Table], content: Content, seed: int) -> tuple[Network, float]:
    """The network, and how far it is trusted, from 0 to 1. `sums` are `item_sums` without each fold."""
    folds = [_fold(work, counter, own, content, number, len(sums)) for number, own in enumerate(sums)]
    with work.runner.large_tasks():
        found = work.map(partial(_examples, content), [fold for fold in folds if len(fold.queries)])
    if not (trust := _trust(*np.hstack([np.zeros((2, 1)), *(each for _, each in found)]))):
        return Network.untrained(), 0.0
    return fit(Examples(*map(np.concatenate, zip(*(each for each, _ in found), strict=True))), seed), trust


def _trust(hits: Array, chances: Array) -> float:
    """From each held-out user's hits by the plainest lists, and what chance would give them."""
    excess = hits - MARGIN * chances
    errors = excess.sum() / max(np.linalg.norm(excess), 1e-30)
    # Where hits are rare, a few users hold most of them, and their spread overstates what chance can do.
    errors *= np.clip(np.log(max(hits.sum(), 1e-30) / max(chances.sum(), 1e-30)), 1, 2)
    return float(np.clip((errors - DOUBTED) / (TRUSTED - DOUBTED), 0, 1))


def _fold(work: Workspace, whole: Counter, sums: Table, content: Content, number: int, folds: int) -> Fold:
    min_users, columns = (
        whole.totals.min_users,
        (Column(np.float32, SUMS + 1), Column(np.float32, TRAITS), Column(bool)),
    )
    named = dict(zip((f"{name}{number}" for name in ("sums", "traits", "pinned")), columns, strict=True))
    task = partial(_without_fold, sums, content, min_users, number)
    sums, traits, is_pinned = work.fill(task, len(sums), SUMMED_ROWS, **named)

    facts = _held_boards(whole.boards, number, HELD_PINS // folds)
    members, pinned = (
        take_ranges(table, facts[:, START].copy(), facts[:, SIZE].copy())
        for table in (whole.boards.members, whole.boards.weights)
    )
    items, members = renumber(members, len(sums))
    # An item that only these users pinned is not scored: guessing that from its lack of pins would pay.
    pinned *= is_pinned.take(items, axis=0)[members]
    held = csr_array((pinned, members, starts_of(facts[:, SIZE])), shape=(len(facts), len(items)))
    held.eliminate_zeros()
    sizes, owners = np.diff(held.indptr), np.unique(facts[:, USER], return_inverse=True)[1]
    weights = np.minimum(1, BOARDS_PER_USER / np.bincount(owners))[owners] * (sizes > 1) / np.maximum(sizes, 1)

    asked, lots = weights @ held, mixed(content.lots.take(items, axis=0), number)
    chances = np.minimum(asked * (QUERIES / folds / max(asked.sum(), 1e-30)), 1)
    drawn = np.flatnonzero(uniform(mixed(lots, 0)) < chances)
    counter, weights = Counter.of(work, whole.boards, sums, min_users, number), weights / np.clip(sizes - 1, 1, TOP)
    return Fold(counter, traits, is_pinned, items, held, weights, owners, items[drawn], chances[drawn], PAIRS // folds)


def _without_fold(of_fold: Table, content: Content, min_users: int, number: int, rows: slice) -> tuple[Array, ...]:
    found, traits = of_fold[rows], content.traits[rows].copy()
    sums = vouched(found, min_users) * (uniform(mixed(content.lots[rows], number)) >= NEW_SHARE)[:, None]
    traits[:, :NEARBY_USERS] = sums[:, FROM_SUMS]
    return sums, traits, found[:, VOUCHERS] > 0


def _held_boards(boards: Boards, fold: int, most: int) -> Array:
    """The facts of a fold's first boards, up to so many pins."""
    held, last = np.empty((0, boards.facts.shape[1]), np.int64), -1
    for rows in spans(len(boards.facts), SUMMED_ROWS):
        facts = boards.facts[rows]
        facts = facts[(facts[:, FOLD] == fold) & (facts[:, PART] == 0)]
        facts = facts[(facts[:, SIZE] > 1) & (facts[:, SIZE] <= LARGEST_BOARD)]
        # A history follows its user's boards, and stands in where none of them holds a pair.
        users = np.r_[last, facts[:, USER]]
        held, last = np.vstack([held, facts[(facts[:, IS_BOARD] > 0) | (np.diff(users) != 0)]]), users[-1]
        if held[:, SIZE].sum() > most:
            break
    return held[held[:, SIZE].cumsum() <= most]


def _examples(content: Content, fold: Fold) -> tuple[Examples, Array]:
    """A sample of the fold's pairs; and for each user, the hits of the plainest lists and those of chance."""
    candidates, logs = compute_rows(partial(_describe_queries, content, fold), slice(0, len(fold.queries)))
    is_real, held = candidates >= 0, fold.held
    by_item = held[:, np.searchsorted(fold.items, fold.queries)].T.tocsr()
    places = np.searchsorted(fold.items, candidates)  # all that are on no held board share one more
    places = np.where(is_real, np.where(np.append(fold.items, -1)[places] == candidates, places, len(fold.items)), -1)
    is_plain = is_real & (_is_among_first(logs[:, MATE]) | _is_among_first(logs[:, DISTANCE_RANK]))
    votes = is_plain * np.exp(-logs[:, THEIRS + USERS] / 2)  # a hit on a best-seller says little
    popularity = np.bincount(held.indices, minlength=held.shape[1] + 1) / held.nnz
    arrays = [(m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data) for m in (by_item, held)]
    hits, by_board = _hold_against(places, votes, *arrays, fold.weights, popularity, 1 / fold.chances)
    is_pinned = fold.is_pinned.take(np.maximum(candidates, 0), axis=0)
    trials = (by_item @ fold.weights / fold.chances)[:, None] * np.where(is_pinned, 1, UNPINNED_SHARE)

    # Half of the draw follows the hits, and half the pairs that could reach a list.
    likely = trials * is_real * np.where(is_plain, 5, 1)
    chances = np.minimum((hits / max(hits.sum(), 1e-30) + likely / max(likely.sum(), 1e-30)) * fold.pairs / 2, 1)
    own = mixed(content.lots.take(fold.queries, axis=0), fold.counter.totals.fold)
    lots = mixed(own[:, None], content.lots.take(np.maximum(candidates, 0), axis=0))
    rows, columns = drawn = np.nonzero(uniform(lots) < chances)
    weighted = (values[drawn] / chances[drawn] for values in (hits, trials))
    examples = Examples(logs[rows, :, columns], next(weighted), next(weighted), lots[drawn])
    return examples, np.array([np.bincount(fold.users, each) for each in by_board])


def _is_among_first(values: Array) -> Array:
    return values > np.partition(values, -TOP - 1, axis=1)[:, -TOP - 1, None]


def _describe_queries(content: Content, fold: Fold, part: slice) -> tuple[Array, Array]:
    items = fold.queries[part]
    own = *fold.counter.mates(items), fold.traits.take(items, axis=0)
    queries = Queries.stored(items, content.lists, content.initial, *own)
    steps_of = partial(_second_steps, fold.counter)
    return _describe_all(surround(queries, steps_of, content.nearest, content.lots, fold.traits))


def _second_steps(counter: Counter, items: Array) -> tuple[Array, Array]:
    parts = [second_steps(*counter.mates(part)) for part in np.array_split(items, len(items) // 4096 + 1)]
    return np.concatenate([mates for mates, _ in parts]), np.concatenate([shares for _, shares in parts])


@kernel
def _describe_all(around: Surroundings) -> tuple[Array, Array]:
    count, space = len(around.steps), new_space(around)
    candidates = np.full((count, CANDIDATES), -1, np.int32)
    logs = np.full((count, SIGNALS, CANDIDATES), -100, np.float32)
    for row in range(count):
        size = describe(around, row, space)
        take_logs(space.signals, size, logs[row])
        for column in range(size):
            candidates[row, column] = around.names[space.candidates[column]]
    return candidates, logs


@kernel
def _hold_against(
    candidates: Array,
    votes: Array,
    by_query: tuple[Array, Array, Array],
    by_board: tuple[Array, Array, Array],
    weights: Array,
    popularity: Array,
    scales: Array,
) -> tuple[Array, Array]:
    """Each candidate's hits; and each board's hits by their votes, and what their popularity would bring."""
    (query_starts, boards, own), (starts, members, theirs) = by_query, by_board
    hits, plain = np.zeros(candidates.shape), np.zeros((2, len(weights)))
    columns = np.zeros(len(popularity), np.int32)
    for row in range(len(candidates)):
        listed = candidates[row][candidates[row] >= 0]
        chance = 0.0
        for column, item in enumerate(listed):
            columns[item] = column + 1
            chance += votes[row, column] * popularity[item]
        for entry in range(query_starts[row], query_starts[row + 1]):
            board = boards[entry]
            plain[1, board] += weights[board] * chance * (starts[board + 1] - starts[board] - 1)
            for place in range(starts[board], starts[board + 1]):
                found = columns[members[place]] - 1
                if found >= 0:
                    hits[row, found] += weights[board] * scales[row] * min(own[entry], theirs[place])
                    plain[0, board] += weights[board] * votes[row, found]
        for item in listed:
            columns[item] = 0
    return hits, plain
