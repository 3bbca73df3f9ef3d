"""Rows that stand in for missing content: zeros, or one vector that far too many items share."""

import logging
from functools import partial

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import PLACEHOLDER_WIDTH, Array, Column, Table, row_bytes
from mtl.runtime.workspace import Workspace, block_rows

SHARE, FEWEST, ALWAYS = 0.01, 30, 500  # copies that make a placeholder: a share of the items, within these bounds
UNUSUAL = 10  # times the copies that a typical item has
log = logging.getLogger("mtl")


def find_placeholders(work: Workspace, features: Table) -> Array:
    count, width = features.shape
    if width < PLACEHOLDER_WIDTH:
        return np.zeros(count, bool)
    block = block_rows(count, row_bytes(features))
    hashes = work.fill(partial(_hash_rows, features), count, block, hashes=Column(np.uint64))[0][:]
    _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    copies = sizes[groups]
    found = (hashes == 0) | (copies >= max(np.clip(SHARE * count, FEWEST, ALWAYS), UNUSUAL * np.quantile(copies, 0.25)))
    if found.all():
        return ~found
    if found.any():
        log.info(
            "%d rows are all zero or one placeholder, such as row %d: they match nothing", found.sum(), found.argmax()
        )
    return found


def placeholders_in_matrix(work: Workspace, distances: Table) -> Array:
    """The items that are equally far from all others."""
    count = len(distances)
    if count <= PLACEHOLDER_WIDTH:
        return np.zeros(count, bool)
    block = block_rows(count, row_bytes(distances))
    found = work.fill(partial(_level_rows, distances), count, block, level=Column(bool))[0][:]
    return found & ~found.all()


def _level_rows(distances: Table, rows: slice) -> tuple[Array]:
    values = distances[rows]
    return ((values == values.max(axis=1, keepdims=True)).sum(axis=1) >= values.shape[1] - 1,)


def with_placeholders(neighbors: Array, distances: Array, own: Array, real: int, count: int) -> tuple[Array, Array]:
    """Mend lists that were searched among the first `real` of `count` positions, where `own` are the queries'.

    Placeholders end a list only where too few others exist. Their own lists are arbitrary runs of items.
    """
    size, absent = neighbors.shape[1], count - real
    neighbors[:, real:], distances[:, real:] = np.arange(real, size), np.inf
    hollow, steps = own >= real, np.arange(size - 1)
    turn = own[hollow, None].astype(np.int64) - real
    others = real + (turn + 1 + steps - real) % max(absent, 1)
    neighbors[hollow, 0], distances[hollow, 0] = own[hollow], 0
    neighbors[hollow, 1:] = np.where(steps < real, (turn * real // max(absent, 1) + steps) % real, others)
    distances[hollow, 1:] = np.inf
    return neighbors, distances


def _hash_rows(features: Table, rows: slice) -> tuple[Array]:
    values = np.add(features[rows], 0, order="C")  # -0.0 becomes 0.0
    return (_hashes(values.view(np.uint32)),)


@kernel
def _hashes(words: Array) -> Array:
    """64 bits for each row, and 0 for a row of zeros."""
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        bits = np.uint64(0)
        for word in words[row]:
            bits = (bits ^ (bits >> np.uint64(29)) ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = bits
    return hashes
