"""Between `Texts` and Arrow's columns."""

import numpy as np
import pyarrow as pa

from mtl.model import Array, Texts, lots_of, spans

TEXT = pa.large_string()
SLICE_ROWS = 1 << 16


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


def hashes_of(column: pa.Array | pa.ChunkedArray) -> Array:
    """`lots_of`, without a second copy of all the text."""
    slices = (to_texts(column[rows]) for rows in spans(len(column), SLICE_ROWS))
    return np.concatenate([np.empty(0, np.uint64), *map(lots_of, slices)])
