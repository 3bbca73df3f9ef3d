"""A pandas, polars or Arrow table that is given in place of a file."""

import hashlib
from typing import Any

import pyarrow as pa
from xxhash import xxh3_128_digest

from mtl.inputs.files import reading
from mtl.inputs.ids import plain_values
from mtl.inputs.readers import BATCH_ROWS
from mtl.model import spans


def as_arrow(name: str, frame: Any) -> pa.Table:
    with reading(name, pa.ArrowException, TypeError, OverflowError):
        try:
            return pa.table(frame)
        except (pa.ArrowException, OverflowError):
            if not hasattr(frame, "select_dtypes"):
                raise
        # pandas lets a column mix numbers and words, as ids from a workbook do. In a file they would all be text.
        mixed = [column for column in frame.select_dtypes(exclude="number") if not _converts(frame[column])]
        frame = frame.astype(dict.fromkeys(mixed, "string"))
        return pa.table(frame if _converts(frame.index) else frame.set_axis(frame.index.astype("string")))


def _converts(column: Any) -> bool:
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return False
    return True


def hash_table(table: pa.Table) -> str:
    """Of the names, types and values, wherever the table's chunks end."""
    digest = hashlib.sha256(table.schema.serialize())
    for rows in spans(len(table), BATCH_ROWS):
        for column in table[rows].columns:
            values = pa.concat_arrays([plain_values(chunk) for chunk in column.chunks])
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, pa.schema({"": values.type})) as writer:
                writer.write_batch(pa.record_batch({"": values}))
            digest.update(xxh3_128_digest(sink.getvalue()))
    return digest.hexdigest()
