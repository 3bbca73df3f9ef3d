"""Judges features, matrices and ranked lists: an item's values may change, if it keeps its neighbours.

A sample of items, the probes, is measured against a pool that also holds their nearest neighbours. Each pair of a probe
and one of its old nearest should still be close today. A whole new model keeps most of these pairs. Slipped rows keep
only those of two untouched items, and half a new model only those within each half.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.inputs.collection import KINDS
from mtl.job.checks.comparison import Comparison
from mtl.job.checks.finding import ALLOW_CHANGE, Finding
from mtl.kernels.lots import mixed
from mtl.model import Array, Measure, Space, Table, row_bytes, spans
from mtl.runtime.workspace import block_rows

PROBES = 512
NEAREST = 5  # of each probe
POOL_BYTES = 2**26
MATRIX_ROWS = 32  # that are held at once
FEW_ITEMS = 30  # fewer have no neighbourhoods to speak of
MOST_DRIFT = 0.25  # a neighbour is lost if it falls behind this share of the pool, as three in four do by chance
MOST_LOST = 1 / 6  # of the pairs
MOST_MOVED = 0.05  # of the items, that may hold what was another item's vector
MOST_COPIES = 0.02  # a vector that fills more of the pool is a placeholder


class Pool(NamedTuple):
    """Some shared items, the probes first."""

    places: Array  # in `Comparison.shared`
    old_rows: Array
    new_rows: Array
    probes: int


def judge(comparison: Comparison) -> Iterator[Finding]:
    """Each of today's descriptors must follow on one of the live version's, for as long as any of those is left."""
    old_spaces = list(comparison.live.spaces)
    files = [(key, number) for key in KINDS for number in range(len(comparison.today.sources.get(key, ())))]
    changed = []
    for file, new in zip(files, comparison.today.spaces, strict=True):
        same = [old for old in old_spaces if comparison.is_unchanged(old.values, new.values)]
        if same:
            old_spaces = [old for old in old_spaces if old is not same[0]]
        else:
            changed.append((file, new))
    if not old_spaces or not changed or len(comparison.shared.old) < FEW_ITEMS:
        return

    pool = _pool(comparison)
    findings = []
    for (key, number), new in changed:
        causes = []
        for old in old_spaces:
            causes.append(_lost_neighbours(comparison, pool, old, new) or _moved_rows(comparison, pool, old, new))
            if not causes[-1]:
                old_spaces = [other for other in old_spaces if other is not old]
                break
        if causes and all(causes):
            findings.append(comparison.finding(key, causes[0], ALLOW_CHANGE, number=number))
    if old_spaces:  # where each has its successor, the others are new
        yield from findings


def _pool(comparison: Comparison) -> Pool:
    """In a large collection, a random sample alone would hold no near pairs, so the live lists add to it."""
    live = comparison.live
    shared = comparison.shared
    spaces = (*live.spaces, *comparison.today.spaces)
    widest = max((row_bytes(space.values) for space in spaces if space.has_features), default=1)
    probes = comparison.sample(min(PROBES, max(FEW_ITEMS, POOL_BYTES // (widest * (1 + NEAREST)))))
    initial = live.view(live.built.ranking.initial.neighbors, holds_positions=True)
    nearest_rows = initial[shared.old[probes], : 1 + NEAREST]
    nearest = np.flatnonzero(np.isin(shared.old, nearest_rows))
    places = np.concatenate([probes, np.setdiff1d(nearest, probes)])
    return Pool(places, shared.old[places], shared.new[places], len(probes))


def _lost_neighbours(comparison: Comparison, pool: Pool, old: Space, new: Space) -> str:
    # One metric measures both sides, so that a change of metric neither hides nor feigns a change of content.
    metric = new.metric if new.has_features else old.metric
    before = _distances(old, metric, pool.old_rows, pool.probes)
    after = _distances(new, metric, pool.new_rows, pool.probes)
    if old.has_features:  # an item that had no content had no neighbours either
        is_placeholder = _placeholders(old.values.take(pool.old_rows, axis=0))
        before[:, is_placeholder] = np.inf
        before[is_placeholder[: pool.probes]] = np.inf
    np.fill_diagonal(before, np.inf)
    np.fill_diagonal(after, np.inf)

    nearest = np.argpartition(before, NEAREST, axis=1)[:, :NEAREST]
    old_ranks = _ranks(before, nearest)
    is_pair = old_ranks < 1 - MOST_DRIFT
    is_lost = _ranks(after, nearest) - old_ranks > MOST_DRIFT
    if is_lost.sum() <= MOST_LOST * max(is_pair.sum(), FEW_ITEMS):
        return ""
    worst = np.argsort(-is_lost.sum(axis=1), kind="stable")
    return (
        f"{is_lost.sum() / is_pair.sum():.0%} of the pairs of nearest neighbours are now far apart, as when rows no "
        f"longer match their ids or two models are mixed. Items lost theirs{comparison.such_as(pool.places[worst])}"
    )


def _distances(space: Space, metric: Measure, rows: Array, probes: int) -> Array:
    """Return probes x rows numbers that order the rows by their distance from each of the first `probes`."""
    if space.metric == "precomputed":
        blocks = spans(probes, MATRIX_ROWS)
        return np.concatenate([space.values.take(rows[block], axis=0)[:, rows] for block in blocks], dtype=float)
    if space.metric == "lists":
        return _places_in_lists(space.values.take(rows[:probes], axis=0), rows)
    points = space.values.take(rows, axis=0).astype(float)
    if metric == "cosine":
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        points /= np.where(lengths > 0, lengths, 1)
    is_blank = ~points.any(axis=1)
    points -= points.mean(axis=0)
    distances = np.square(points).sum(axis=1) - 2 * points[:probes] @ points.T
    distances[:, is_blank] = np.inf  # the origin is close to all, and like none
    return distances


def _places_in_lists(lists: Array, rows: Array) -> Array:
    """Return where each of `rows` stands in each list, or infinity."""
    order = np.argsort(rows)
    columns = order[np.searchsorted(rows, lists, sorter=order).clip(max=len(rows) - 1)]
    owners, places = np.nonzero(rows[columns] == lists)
    found = np.full((len(lists), len(rows)), np.inf)
    found[owners, columns[owners, places]] = places
    return found


def _ranks(distances: Array, columns: Array) -> Array:
    """Return the share of each row that is as near as each of its given columns, or nearer."""
    chosen = np.take_along_axis(distances, columns, axis=1)
    return (distances[:, None, :] <= chosen[:, :, None]).mean(axis=2)


def _placeholders(vectors: Array) -> Array:
    _, which, copies = np.unique(_row_hashes(vectors), return_inverse=True, return_counts=True)
    return ~vectors.any(axis=1) | (copies[which] > max(MOST_COPIES * len(vectors), 2 * NEAREST))


def _moved_rows(comparison: Comparison, pool: Pool, old: Space, new: Space) -> str:
    """In a sorted file, a row that slips lands on a similar item. It is then found by its exact values."""
    if not (old.has_features and new.has_features and old.values.shape[1] == new.values.shape[1]):
        return ""
    old_hashes = _row_hashes(old.values.take(pool.old_rows[: pool.probes], axis=0))
    new_hashes = _row_hashes(new.values.take(pool.new_rows[: pool.probes], axis=0))
    is_moved = old_hashes != new_hashes
    allowed = MOST_MOVED * max(pool.probes, 2 * FEW_ITEMS)
    # The item holds another's old vector, and its own old vector is now another's.
    for table, hashes in ((old.values, new_hashes), (new.values, old_hashes)):
        if is_moved.sum() > allowed:
            blocks = spans(len(table), block_rows(len(table), row_bytes(table)))
            is_moved &= np.any(comparison.runner.map(partial(_holds, table, hashes), blocks), axis=0)
    if is_moved.sum() <= allowed:
        return ""
    examples = comparison.such_as(pool.places[: pool.probes][is_moved])
    return f"{is_moved.mean():.0%} of the rows no longer match their ids, and hold another item's vector{examples}"


def _holds(table: Table, hashes: Array, rows: slice) -> Array:
    return np.isin(hashes, _row_hashes(table[rows]))


def _row_hashes(vectors: Array) -> Array:
    bits = np.ascontiguousarray(vectors, np.float32).view(np.uint32)
    return bits @ mixed(np.arange(bits.shape[1]), 0)
