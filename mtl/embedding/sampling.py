"""Seeded samples in which items still meet their classmates and the others on their boards."""

import numpy as np
from scipy.sparse import csr_array

from mtl.model import Array

_MATES = 12


def sample_rows(count: int, size: int, labels: Array | None, boards: csr_array | None, seed: int) -> Array:
    """At most `size` rows, ascending: by class if labels are given, by board if boards are, and half each for both."""
    rng = np.random.default_rng(seed)
    rows = np.empty(0, np.int64)
    if boards is not None:
        if count <= size:
            return np.arange(count)
        rows = _by_board(boards, size if labels is None else size // 2, rng)
    if labels is not None:
        others = np.setdiff1d(np.flatnonzero(labels >= 0), rows, assume_unique=True)
        rows = np.union1d(rows, others[_by_class(labels[others], size - len(rows), rng)])
    return rows if len(rows) else np.sort(rng.choice(count, min(size, count), replace=False))


def _by_class(labels: Array, size: int, rng: np.random.Generator) -> Array:
    """Classes in proportion; where that would leave each too few items, fewer classes."""
    if len(labels) <= size:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    quotas = np.minimum(sizes, np.maximum(sizes * size // len(labels), min(_MATES, size // 2)))
    shuffled = rng.permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    kept = ranks < quotas[labels[order]]
    chosen, turns = order[kept], rng.permutation(len(sizes))[labels[order[kept]]]
    return chosen[np.lexsort((turns, ranks[kept] // min(_MATES, size // 2)))[:size]]


def _by_board(boards: csr_array, size: int, rng: np.random.Generator) -> Array:
    """A dozen items from each of some boards, and more of each where the boards run out."""
    sizes = np.bincount(boards.indices, minlength=boards.shape[1])
    shared = np.flatnonzero(sizes > 1)
    members = boards[:, rng.permutation(shared)[:size]].tocsc()
    sizes = np.diff(members.indptr)
    turns = np.repeat(np.arange(len(sizes)), sizes)
    items = members.indices[np.argsort(turns + rng.random(len(turns)) / 2, kind="stable")]
    ranks = np.arange(len(items)) - np.repeat(members.indptr[:-1], sizes)
    items = items[np.argsort(ranks // _MATES, kind="stable")]
    return np.sort(items[np.sort(np.unique(items, return_index=True)[1])[:size]])
