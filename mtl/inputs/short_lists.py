"""Ranked lists that are padded with -1, as a search library leaves them when it finds too few neighbours."""

import numpy as np

from mtl.errors import InputError
from mtl.model import Array, Table, spans

NEAREST_ASKED = 8
ROWS_AT_ONCE = 256


def check_padding(name: str, lengths: Array) -> int:
    """The length that all lists are brought to."""
    if 2 * (empty := int((lengths == 1).sum())) > len(lengths):
        raise InputError(f"{name}: {empty:,} of {len(lengths):,} lists hold nothing but -1")
    return int(lengths.max())


def complete_lists(lists: Table, width: int, rows: slice) -> tuple[Array, Array]:
    """Lists of full length, and how many entries of each are related to its item.

    A short list goes on with the lists of its nearest items. If those run out, unrelated items fill it.
    """
    full = lists[rows][:, :width].copy()
    related, short = np.full(len(full), width, np.int32), np.flatnonzero(full[:, -1] < 0)
    for some in (short[piece] for piece in spans(len(short), ROWS_AT_ONCE)):
        nearest = full[some, :NEAREST_ASKED]
        theirs = lists.take(np.where(nearest < 0, nearest[:, :1], nearest).ravel(), axis=0)
        for row, found in zip(some.tolist(), theirs.reshape(len(some), -1), strict=True):
            entries = dict.fromkeys(found[found >= 0].tolist())
            related[row] = min(len(entries), width)
            if len(entries) < width:  # each list draws its own, so that no item becomes a hub
                entries |= dict.fromkeys(
                    np.random.default_rng(rows.start + row).choice(len(lists), width, False).tolist()
                )
            full[row] = list(entries)[:width]
    return full, related
