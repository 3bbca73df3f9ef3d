"""Puts a table's rows in another order, reading each a few times at any size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtl.model import Array, Column, Order, Table, row_bytes
from mtl.runtime.workspace import Workspace, block_rows

DIRECT_BYTES = 2**25  # a table of this size stays in any worker's cache
FAN_IN = 128  # ranges that a block reads in one round: about a page each


def shuffle(
    work: Workspace,
    name: str,
    table: Table,
    rows: Array,
    convert: Callable[[Array], Array] = np.asarray,
    column: Column | None = None,
) -> Table:
    """`convert(table[rows])`, by a merge sort through the workspace, so that it resumes and no worker holds it.

    The first round sorts within blocks, and each later one merges `FAN_IN` sorted runs.
    """
    own, block = Column(table.dtype, *table.shape[1:]), block_rows(len(rows), row_bytes(table))
    run = block
    while not isinstance(table, np.ndarray) and len(rows) * own.row_bytes > DIRECT_BYTES and run < len(table):
        by_run = np.argsort(rows // run, kind="stable")
        [table] = _take(work, "sorted", table, rows[by_run], np.asarray, own, block)
        rows, run = Order.of(by_run).positions[:], run * FAN_IN
    return _take(work, name, table, rows, convert, column or own, block)[0]


def _take(
    work: Workspace, name: str, table: Table, rows: Array, convert: Callable[[Array], Array], column: Column, block: int
) -> tuple[Table, ...]:
    return work.fill(partial(_block, table, work.put("wanted", rows), convert), len(rows), block, **{name: column})


def _block(table: Table, wanted: Table, convert: Callable[[Array], Array], rows: slice) -> tuple[Array]:
    return (convert(table.take(wanted[rows], axis=0)),)
