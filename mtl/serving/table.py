"""Lists as a table, with a row for each item and neighbour."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mtl.inputs.texts import from_texts
from mtl.model import Array, spans
from mtl.rules.merging import empty

if TYPE_CHECKING:
    from mtl.index import Index

PAIRS = pa.schema({"item": pa.string(), "rank": pa.int32(), "neighbor": pa.string(), "score": pa.float32()})
BLOCK_ENTRIES = 1 << 20


def pairs(ids: pa.ChunkedArray, rows: Array, neighbors: Array, scores: Array) -> pa.Table:
    """Ranks count from 1, and padding is left out."""
    real = neighbors >= 0
    owner, place = np.nonzero(real)
    columns = [ids.take(rows[owner]), place + 1, ids.take(neighbors[real]), scores[real]]
    return pa.table(columns, names=PAIRS.names).cast(PAIRS)


def lists_table(index: "Index", top: int) -> pa.Table:
    """In input order. Lists are read in stored order, so that each chunk is read once."""
    count, size = index.neighbors.shape
    (neighbors, scores), ids = empty(count, min(top, size - 1)), from_texts(index.catalogue.ids)
    for positions in spans(count, max(1, BLOCK_ENTRIES // size)):
        rows = index.order.rows[positions]
        neighbors[rows], scores[rows] = index.shown(rows, top)
    blocks = spans(count, max(1, BLOCK_ENTRIES // min(top, size)))
    return pa.concat_tables(pairs(ids, np.arange(b.start, b.stop), neighbors[b], scores[b]) for b in blocks)
