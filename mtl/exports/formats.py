"""The exported formats. Each writes to a stream as the blocks arrive, and knows its own files again."""

import logging
import re
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow.parquet import ParquetWriter, read_schema

from mtl.exports.blocks import Block, ShownLists, blocks_of, shown_at
from mtl.exports.ids import texts_at
from mtl.index import Index
from mtl.inputs.texts import from_texts
from mtl.model import Texts
from mtl.serving.table import PAIRS, pairs
from mtl.storage import chunk_cache

log = logging.getLogger("mtl")
SPOOLED_BYTES = 1 << 24
CSV_HEADER = ",".join(PAIRS.names).encode() + b"\n"
# An id that is already behind quotes gets one more, so that removing one always gives the id back.
FORMULA = r"^('*(?:\s*[=+@\-]|[\t\r\n]))"


def write_parquet(stream: IO[bytes], index: Index, lists: ShownLists) -> None:
    _write_pairs(stream, from_texts(index.catalogue.ids), lists)


def parquet_part(index: Index, ids: Texts, width: int, positions: slice) -> tuple[bytes, int]:
    """A whole file for a range of the stored order, and its rows. Within it, items come in input order."""
    with SpooledTemporaryFile(SPOOLED_BYTES) as sink:  # a large file is not held while it is being made
        rows = _write_part(sink, ids, shown_at(index, width, positions))
        sink.seek(0)
        return sink.read(), rows


def _write_part(sink: IO[bytes], all_ids: Texts, block: Block) -> int:
    order, (ids, block) = np.argsort(block.rows), _with_ids(all_ids, block)
    _write_pairs(sink, ids, (block.only(order[some]) for some in blocks_of(*block.neighbors.shape)))
    return int((block.neighbors >= 0).sum())


def _with_ids(ids: Texts, block: Block) -> tuple[pa.ChunkedArray, Block]:
    """Ids, and the block with places among them. Unless all stay cached, they are only those that it names."""
    if chunk_cache.has_room_for(len(ids.data) + 8 * len(ids)):
        return from_texts(ids), block
    rows, named = np.append(block.rows, block.neighbors), block.named()
    own, others = np.split(pc.index_in(rows, pa.array(named)).fill_null(-1).to_numpy(), [len(block.rows)])
    pa.default_memory_pool().release_unused()
    return from_texts(texts_at(ids, named)), Block(own, others.reshape(block.neighbors.shape), block.scores)


def _write_pairs(stream: IO[bytes], ids: pa.ChunkedArray, blocks: Iterable[Block]) -> None:
    # A dictionary of neighbours would soon overflow, and their range tells a reader nothing.
    with ParquetWriter(stream, PAIRS, use_dictionary=["item", "rank"], write_statistics=["item", "rank"]) as writer:
        for block in blocks:
            writer.write_table(pairs(ids, *block))
            pa.default_memory_pool().release_unused()


def write_csv(stream: IO[bytes], index: Index, lists: ShownLists) -> None:
    ids = pc.replace_substring_regex(from_texts(index.catalogue.ids), FORMULA, r"'\1", max_replacements=1)
    stream.write(CSV_HEADER)
    for block in lists:
        pyarrow.csv.write_csv(pairs(ids, *block), stream, pyarrow.csv.WriteOptions(include_header=False))


def write_npy(stream: IO[bytes], index: Index, lists: ShownLists) -> None:
    header = {"descr": "<i4", "fortran_order": False, "shape": (len(index), lists.width + 1)}
    np.lib.format.write_array_header_1_0(stream, header)
    for block in lists:
        stream.write(np.column_stack([block.rows, block.neighbors]).astype("<i4", copy=False).tobytes())


def write_udlf(stream: IO[bytes], index: Index, lists: ShownLists) -> None:
    """Ranked lists by number. UDLF counts entries and not lines, so all lines must be equally long."""
    width = min(int((block.neighbors >= 0).sum(axis=1).min()) for block in lists)
    if width < lists.width:
        log.warning("cut every list to %d neighbours: one item has no more that may be shown", width)
    for block in lists:
        words = pa.array(np.column_stack([block.rows, block.neighbors[:, :width]]).ravel()).cast(pa.string())
        lines = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words) + 1, width + 1), words), " ")
        stream.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
        stream.write(b"\n")


def is_parquet(stream: IO[bytes]) -> bool:
    schema = read_schema(stream)
    return schema.equals(PAIRS) and not schema.metadata  # pandas leaves its own


def is_csv(stream: IO[bytes]) -> bool:
    """A spreadsheet saves ids without quotes, and a note at the end is no score."""
    header, size = stream.read(len(CSV_HEADER)), stream.seek(0, 2)
    stream.seek(max(0, size - 64))
    return header == CSV_HEADER and (size == len(header) or bool(re.search(rb'",[-+.\de]+\n\Z', stream.read())))


def is_npy(stream: IO[bytes]) -> bool:
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return len(shape) == 2 and dtype == "<i4" and stream.read(4) == bytes(4)


def is_udlf(stream: IO[bytes]) -> bool:
    return bool(re.match(rb"0( \d+)*\n(1\b|\Z)", stream.read(2**18)))
