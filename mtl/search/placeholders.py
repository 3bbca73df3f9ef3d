"""Rows that stand in for missing content: zeros among features, and level rows in a matrix."""

import logging
from functools import partial

import numpy as np

from mtl.model import PLACEHOLDER_WIDTH, Array, Column, Table, row_bytes
from mtl.runtime.workspace import Workspace, block_rows

log = logging.getLogger("mtl")


def find_placeholders(hashes: Array, width: int) -> Array:
    """Tell which rows of features are all zero, given what `hash_rows` made of them."""
    found = (hashes == 0) & (width >= PLACEHOLDER_WIDTH)
    if found.all():
        return ~found
    if found.any():
        log.info("%d rows are all zero, such as row %d: they match nothing", found.sum(), found.argmax())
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
