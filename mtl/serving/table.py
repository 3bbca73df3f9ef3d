"""Lists as a table, with a row for each item and neighbour."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mtl.inputs.texts import from_texts
from mtl.model import Array, spans
from mtl.rules.merging import empty

if TYPE_CHECKING:
    from mtl.index import Index

PAIRS = pa.schema({"item": pa.string(), "rank": pa.int32(), "neighbor": pa.string(), "score": pa.float32()})
SHELVED_PAIRS = PAIRS.append(pa.field("shelf", pa.string()))
BLOCK_ENTRIES = 1 << 20


def shelf_labels(shelves: Sequence["Index"]) -> list[str | None]:
    """What the column `shelf` holds for each of these. The table of a single shelf has no such column."""
    return [one.shelf for one in shelves] if len(shelves) > 1 else [None]


def pairs(ids: pa.ChunkedArray, rows: Array, neighbors: Array, scores: Array, shelf: str | None = None) -> pa.Table:
    """Ranks count from 1, and padding is left out. With a `shelf`, a last column names it."""
    real = neighbors >= 0
    owner, place = np.nonzero(real)
    columns = [ids.take(rows[owner]), place + 1, ids.take(neighbors[real]), scores[real]]
    table = pa.table(columns, names=PAIRS.names).cast(PAIRS)
    return table if shelf is None else table.append_column("shelf", pa.repeat(shelf, len(table)))


def lists_table(shelves: Sequence["Index"], top: int) -> pa.Table:
    """The lists of one shelf after another, each in input order."""
    labelled = zip(shelves, shelf_labels(shelves), strict=True)
    return pa.concat_tables(table for index, label in labelled for table in _tables(index, top, label))


def _tables(index: "Index", top: int, shelf: str | None) -> Iterator[pa.Table]:
    """Lists are read in stored order, so that each chunk is read once."""
    count, size = index.neighbors.shape
    (neighbors, scores), ids = empty(count, min(top, size - 1)), from_texts(index.catalogue.ids)
    for positions in spans(count, max(1, BLOCK_ENTRIES // size)):
        rows = index.order.rows[positions]
        neighbors[rows], scores[rows] = index.shown(rows, top)
    for block in spans(count, max(1, BLOCK_ENTRIES // min(top, size))):
        yield pairs(ids, np.arange(block.start, block.stop), neighbors[block], scores[block], shelf)
