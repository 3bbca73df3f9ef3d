"""The exported formats. Each writes to a stream as the blocks arrive."""

import logging
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow.parquet import ParquetWriter

from mtl.exports.blocks import Block, shown_blocks
from mtl.index import Index
from mtl.inputs.ids import from_texts

log = logging.getLogger("mtl")
PAIRS = pa.schema({"item": pa.string(), "rank": pa.int32(), "neighbor": pa.string(), "score": pa.float32()})
# An id that is already behind quotes gets one more, so that removing one always gives the id back.
FORMULA = r"^('*(?:\s*[=+@\-]|[\t\r\n]))"


def pairs(block: Block, ids: pa.ChunkedArray) -> pa.Table:
    """A row for each item and neighbour. Ranks count from 1."""
    real = block.neighbors >= 0
    owner, place = np.nonzero(real)
    columns = [ids.take(block.rows[owner]), place + 1, ids.take(block.neighbors[real]), block.scores[real]]
    return pa.table(columns, names=PAIRS.names).cast(PAIRS)


def parquet_writer(stream: IO[bytes] | pa.NativeFile) -> ParquetWriter:
    # A dictionary of neighbours would soon overflow, and their range tells a reader nothing.
    return ParquetWriter(stream, PAIRS, use_dictionary=["item", "rank"], write_statistics=["item", "rank"])


def write_parquet(stream: IO[bytes], index: Index, width: int) -> None:
    ids = from_texts(index.catalogue.ids)
    with parquet_writer(stream) as writer:
        for block in shown_blocks(index, width):
            writer.write_table(pairs(block, ids))


def write_csv(stream: IO[bytes], index: Index, width: int) -> None:
    ids = pc.replace_substring_regex(from_texts(index.catalogue.ids), FORMULA, r"'\1", max_replacements=1)
    stream.write(",".join(PAIRS.names).encode() + b"\n")
    for block in shown_blocks(index, width):
        pyarrow.csv.write_csv(pairs(block, ids), stream, pyarrow.csv.WriteOptions(include_header=False))


def write_npy(stream: IO[bytes], index: Index, width: int) -> None:
    header = {"descr": "<i4", "fortran_order": False, "shape": (len(index), width + 1)}
    np.lib.format.write_array_header_1_0(stream, header)
    for block in shown_blocks(index, width):
        stream.write(np.column_stack([block.rows, block.neighbors]).astype("<i4", copy=False).tobytes())


def write_udlf(stream: IO[bytes], index: Index, width: int) -> None:
    """Ranked lists by number. UDLF counts entries and not lines, so all lines must be equally long."""
    if index.catalogue.eligible is not None or index.catalogue.groups is not None:
        shortest = min(int((block.neighbors >= 0).sum(axis=1).min()) for block in shown_blocks(index, width))
        if shortest < width:
            log.warning("cut every list to %d neighbours: eligible and group leave one item no more", shortest)
            width = shortest
    for block in shown_blocks(index, width):
        words = pa.array(np.column_stack([block.rows, block.neighbors]).ravel()).cast(pa.string())
        lines = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words) + 1, width + 1), words), " ")
        stream.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        stream.write(b"\n")
