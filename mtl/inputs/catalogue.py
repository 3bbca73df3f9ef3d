"""The stages of a catalogue that need no table."""

import numpy as np

from mtl.model import Array, Catalogue, Table, Texts
from mtl.runtime.workspace import Workspace


def merge_pairs(work: Workspace, some: Table | None, others: Table) -> Table:
    return others[:] if some is None else np.union1d(some[:], others[:])


def number_items(work: Workspace, count: int) -> Catalogue:
    padded = _digits(count)
    return Catalogue(_texts(padded), np.argsort(padded, kind="stable").astype(np.int32))


def row_numbers(count: int) -> Texts:
    """The ids "0", "1" and so on."""
    return _texts(_digits(count))


def _texts(padded: Array) -> Texts:
    data = padded.view(np.uint8)
    return Texts(data[data != 0], np.concatenate([[0], np.cumsum(np.strings.str_len(padded))], dtype=np.int64))


def _digits(count: int) -> Array:
    return np.arange(count).astype(f"S{len(str(count))}")
