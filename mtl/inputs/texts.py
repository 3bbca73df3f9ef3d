"""Between `Texts` and Arrow's columns."""

import numpy as np
import pyarrow as pa

from mtl.model import Array, Texts, lots_of, spans
from mtl.storage.views import picked

TEXT = pa.large_string()
SLICE_ROWS = 1 << 16
SLICE_BYTES = 1 << 19


def to_texts(column: pa.Array | pa.ChunkedArray) -> Texts:
    array = pa.concat_arrays([pa.array([], TEXT), *pa.chunked_array(column.cast(TEXT)).chunks])
    offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1)
    return Texts(np.frombuffer(array.buffers()[2] or b"", np.uint8, offsets[-1]), offsets)


def from_texts(texts: Texts) -> pa.ChunkedArray:
    buffers = (pa.py_buffer(np.ascontiguousarray(table[:])) for table in (texts.offsets, texts.data))
    return pa.chunked_array([pa.LargeStringArray.from_buffers(len(texts), *buffers)])


def texts_between(texts: Texts, start: int, stop: int) -> pa.ChunkedArray:
    offsets = texts.offsets[start : stop + 1]
    return from_texts(Texts(texts.data[int(offsets[0]) : int(offsets[-1])], offsets - offsets[0]))


def texts_at(texts: Texts, rows: Array) -> pa.ChunkedArray:
    """Some ascending rows, from only the pages that hold them."""
    starts = picked(texts.offsets, rows)
    offsets, chunks = np.append(0, np.cumsum(picked(texts.offsets, rows + 1) - starts)), []
    for some in spans(len(rows), max(1, SLICE_BYTES * len(rows) // max(1, int(offsets[-1])))):
        own = offsets[some.start : some.stop + 1] - offsets[some.start]
        places = np.repeat(starts[some] - own[:-1], np.diff(own)) + np.arange(own[-1])
        chunks += from_texts(Texts(picked(texts.data, places), own)).chunks
    return pa.chunked_array([pa.chunked_array(chunks, TEXT).combine_chunks()])


def hashes_of(column: pa.Array | pa.ChunkedArray) -> Array:
    """`lots_of`, without a second copy of all the text."""
    slices = (to_texts(column[rows]) for rows in spans(len(column), SLICE_ROWS))
    return np.concatenate([np.empty(0, np.uint64), *map(lots_of, slices)])
