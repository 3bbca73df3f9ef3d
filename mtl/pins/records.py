"""Pins as NumPy records, which is how they travel between tasks."""

import numpy as np

from mtl.model import Array

PIN = np.dtype(
    [
        ("item", np.int32),
        ("board", np.int32),
        ("user", np.int32),  # where pins name no users, each board is its own user
        ("weight", np.float32),
        ("age", np.float32),  # in half-lives of recency, before the newest pin
        ("item_hash", np.uint32),
        ("user_hash", np.uint64),
    ]
)


def sorted_by_user(records: Array) -> Array:
    """Sort records by the user's hash, then by board, and then by item."""
    user_ranks = np.unique(records["user_hash"], return_inverse=True)[1]
    board_keys = user_ranks << 32 | records["board"]
    board_ranks = np.unique(board_keys, return_inverse=True)[1]
    return taken(records, np.argsort(board_ranks << 32 | records["item"], kind="stable"))


def as_matrix(records: Array) -> Array:
    """View records as rows of int32, which a table can hold and NumPy copies several times faster."""
    return records.view(np.int32).reshape(len(records), records.dtype.itemsize // 4)


def taken(records: Array, rows: Array) -> Array:
    """Return `records[rows]`."""
    return as_records(as_matrix(records).take(rows, axis=0), records.dtype)


def selected(records: Array, mask: Array) -> Array:
    """Return `records[mask]`."""
    return taken(records, np.flatnonzero(mask))


def as_records(matrix: Array, dtype: np.dtype) -> Array:
    """Undo `as_matrix`."""
    return matrix.view(dtype)[:, 0]


def run_starts(*columns: Array) -> Array:
    """Return the rows at which any of the columns changes, and then their length."""
    is_first = np.zeros(len(columns[0]) + 1, bool)
    is_first[[0, -1]] = True
    for column in columns:
        is_first[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)
