"""Learns the ranking from the collection itself: candidates found without some pins are held against those pins."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mtl.kernels.jit import kernel
from mtl.kernels.lots import mixed, uniform
from mtl.model import Array, spans
from mtl.pins.evidence import Content, Evidence, Forgetting, gather_evidence
from mtl.pins.exam import Exam, set_exam
from mtl.pins.holdout import HoldOut, SomeUsers, choose_hold_outs
from mtl.pins.mates import Counter
from mtl.pins.network import Examples, Network, fit
from mtl.pins.reader import PinReader
from mtl.pins.signals import DISTANCE_RANK, KIND_CHANCE, MATE, SAME_KIND, THEIRS, describe, new_description, take_logs
from mtl.pins.surroundings import Queries, Quotas, SecondSteps, Sources, Surroundings, surround
from mtl.pins.traits import USERS
from mtl.pins.votes import TOP
from mtl.runtime.workspace import Workspace, compute_rows

QUERIES = 6000  # over all folds
PAIRS = 100_000  # likewise
TASK_QUERIES = 1500
NEW_SHARE = 0.1  # of the items lose their pins in a fold of users, and stand for new ones
PLAIN_BOOST = 5  # a pair that could reach a list is drawn so much more often
MARGIN = 1.1  # times chance
DOUBTED, TRUSTED = 2.0, 4.0  # standard errors above that margin, for a trust of 0 and of 1


class Learned(NamedTuple):
    network: Network
    trust: float  # from 0, where the pins predict nothing, to 1


@dataclass(frozen=True)
class Fold:
    hold_out: HoldOut
    evidence: Evidence
    exam: Exam
    within_kinds: bool  # whether only items of the query's kind can be answers
    pairs_per_query: float  # to draw as examples


class Marks(NamedTuple):
    """How some queries' candidates did in an exam."""

    examples: Examples
    plain_hits: Array  # for each user: how often the plainest candidates were on their boards
    expected_hits: Array  # and how often they would be by their popularity alone


class Rows(NamedTuple):
    """A sparse matrix, as a kernel takes it."""

    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: csr_array) -> "Rows":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


def learn(
    work: Workspace, reader: PinReader, sample: Array, content: Content, quotas: Quotas, min_users: int
) -> Learned:
    """`sample` holds the `PIN` records of some of the reader's users, sorted by user and board."""
    hold_outs = choose_hold_outs(sample, len(reader.pins.item), reader.timeline)
    tasks: list[tuple[Fold, slice]] = []
    for hold_out in hold_outs:
        known = hold_out.known(sample)
        if len(known) in (0, len(sample)):
            continue
        forgetting = Forgetting(content.hashes, hold_out.fold, NEW_SHARE) if isinstance(hold_out, SomeUsers) else None
        evidence = gather_evidence(work, replace(reader, hold_out=hold_out), known, content, min_users, forgetting)
        exam = set_exam(sample, hold_out, content.hashes, QUERIES // len(hold_outs))
        pairs_per_query = PAIRS / len(hold_outs) / max(len(exam.queries), 1)
        fold = Fold(hold_out, evidence, exam, reader.kinds is not None, pairs_per_query)
        tasks += [(fold, part) for part in spans(len(exam.queries), TASK_QUERIES)]
    with work.runner.large_tasks():
        marks = work.map(partial(_mark, content, quotas), tasks)

    # A user's hits are summed over the tasks of their fold.
    by_fold: dict[int, Array] = {}
    for (fold, _), one in zip(tasks, marks, strict=True):
        number = fold.hold_out.fold
        by_fold[number] = by_fold.get(number, 0) + np.array([one.plain_hits, one.expected_hits])
    hits, expected_hits = np.hstack([np.zeros((2, 1)), *by_fold.values()])
    trust = _trust(hits, expected_hits)
    if not trust:
        return Learned(Network.untrained(), 0.0)
    columns = zip(*(one.examples for one in marks), strict=True)
    return Learned(fit(Examples(*map(np.concatenate, columns)), reader.seed), trust)


def _trust(hits: Array, expected_hits: Array) -> float:
    """Tell how clearly the held-out users' hits exceed what popularity alone would give them."""
    excess = hits - MARGIN * expected_hits
    standard_errors = excess.sum() / max(np.linalg.norm(excess), 1e-30)
    # Where hits are rare, a few users hold most of them, and their spread overstates what chance can do.
    lift = max(hits.sum(), 1e-30) / max(expected_hits.sum(), 1e-30)
    standard_errors *= np.clip(np.log(lift), 1, 2)
    return float(np.clip((standard_errors - DOUBTED) / (TRUSTED - DOUBTED), 0, 1))


def _mark(content: Content, quotas: Quotas, task: tuple[Fold, slice]) -> Marks:
    fold, part = task
    exam = fold.exam
    queries = exam.queries[part]
    candidates, logs = compute_rows(partial(_describe_queries, content, fold.evidence, quotas, exam.queries), part)
    is_real = candidates >= 0
    if fold.within_kinds:
        is_real &= logs[:, SAME_KIND] > 0
    is_plain = _is_among_first(logs[:, MATE]) | _is_among_first(logs[:, DISTANCE_RANK])
    is_plain = is_real & (is_plain | _is_among_first(logs[:, KIND_CHANCE]))

    # All candidates that are on no held-out board share one more column.
    columns = np.searchsorted(exam.items, candidates)
    columns[np.append(exam.items, -1)[columns] != candidates] = len(exam.items)
    columns[~is_real] = -1
    boards = exam.askers[:, np.searchsorted(exam.items, queries)].T.tocsr()
    popularity = np.bincount(exam.answers.indices, minlength=len(exam.items) + 1) / exam.answers.nnz
    votes = is_plain * np.exp(-logs[:, THEIRS + USERS] / 2)  # a hit on a best-seller says little
    hits, plain_hits, expected_hits = _hold_against(
        columns, votes, Rows.of(boards), Rows.of(exam.answers), exam.weights, popularity
    )
    hits /= exam.draw_chances[part, None]
    trials = (boards @ exam.weights / exam.draw_chances[part])[:, None] * is_real

    # Half of the draw follows the hits, and half the pairs that could reach a list.
    likely = trials * np.where(is_plain, PLAIN_BOOST, 1)
    shares = (hits / max(hits.sum(), 1e-30) + likely / max(likely.sum(), 1e-30)) / 2
    draw_chances = np.minimum(shares * fold.pairs_per_query * len(queries), 1)
    query_hashes = mixed(content.hashes.take(queries, axis=0), fold.hold_out.fold)
    pair_hashes = mixed(query_hashes[:, None], content.hashes.take(np.maximum(candidates, 0), axis=0))
    drawn = uniform(pair_hashes) < draw_chances
    examples = Examples(
        logs=logs.transpose(0, 2, 1)[drawn],
        hits=hits[drawn] / draw_chances[drawn],
        trials=trials[drawn] / draw_chances[drawn],
        hashes=pair_hashes[drawn],
    )
    return Marks(examples, np.bincount(exam.users, plain_hits), np.bincount(exam.users, expected_hits))


def _is_among_first(values: Array) -> Array:
    return values > np.partition(values, -TOP - 1, axis=1)[:, -TOP - 1, None]


def _describe_queries(
    content: Content, evidence: Evidence, quotas: Quotas, positions: Array, part: slice
) -> tuple[Array, Array]:
    items = positions[part]
    queries = Queries.stored(items, content.lists, content.initial, evidence.counter.mates(items), evidence.knowledge)
    sources = Sources(evidence.knowledge, partial(_second_steps, evidence.counter), content.nearest.neighbors, quotas)
    return _describe_all(surround(queries, sources))


def _second_steps(counter: Counter, items: Array) -> SecondSteps:
    parts = [SecondSteps.of(counter.mates(part)) for part in np.array_split(items, len(items) // 4096 + 1)]
    return SecondSteps(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _describe_all(around: Surroundings) -> tuple[Array, Array]:
    """Return queries x candidates, padded with -1, and the logarithms of their signals, queries x signals x those."""
    query_count = len(around.first_steps)
    found = new_description(around)
    signal_count, width = found.signals.shape
    candidates = np.full((query_count, width), -1, np.int32)
    logs = np.full((query_count, signal_count, width), -100, np.float32)
    for row in range(query_count):
        count = describe(around, row, found)
        take_logs(found.signals, count, logs[row])
        for column in range(count):
            candidates[row, column] = around.positions[found.candidates[column]]
    return candidates, logs


@kernel
def _hold_against(
    candidates: Array, votes: Array, boards: Rows, answers: Rows, board_weights: Array, popularity: Array
) -> tuple[Array, Array, Array]:
    """Return each candidate's hits; and for each board, its hits by the votes, and those that popularity explains.

    `boards` has a row for each query, and `answers` one for each board.
    """
    hits = np.zeros(candidates.shape)
    plain_hits = np.zeros(len(board_weights))
    expected_hits = np.zeros(len(board_weights))
    places = np.full(len(popularity) + 1, -1, np.int32)  # of each item among the candidates; the last takes padding
    for row in range(len(candidates)):
        expected = 0.0
        for place, item in enumerate(candidates[row]):
            places[item] = place
            expected += votes[row, place] * popularity[item]
        for entry in range(boards.starts[row], boards.starts[row + 1]):
            board = boards.columns[entry]
            weight = board_weights[board]
            expected_hits[board] += weight * expected * (answers.starts[board + 1] - answers.starts[board])
            for answer in range(answers.starts[board], answers.starts[board + 1]):
                place = places[answers.columns[answer]]
                if place >= 0:
                    hits[row, place] += weight * min(boards.values[entry], answers.values[answer])
                    plain_hits[board] += weight * votes[row, place]
        for item in candidates[row]:
            places[item] = -1
    return hits, plain_hits, expected_hits
