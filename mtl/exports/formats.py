"""The exported formats. Each writes to a stream as the blocks arrive, and knows its own files again."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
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
from mtl.rules.merging import lengths
from mtl.serving.table import PAIRS, SHELVED_PAIRS, pairs
from mtl.storage import chunk_cache

log = logging.getLogger("mtl")
SPOOLED_BYTES = 1 << 24
# An id that is already behind quotes gets one more, so that removing one always gives the id back.
FORMULA = r"^('*(?:\s*[=+@\-]|[\t\r\n]))"


@dataclass(frozen=True)
class Exported:
    """What one file holds. Each shelf's lists are prepared when it is reached, and dropped before the next."""

    ids: Texts
    width: int
    labels: list[str | None]  # see `shelf_labels`
    lists: Iterable[ShownLists]

    def shelves(self) -> Iterable[tuple[str | None, ShownLists]]:
        return zip(self.labels, self.lists, strict=True)

    def tables(self, ids: pa.ChunkedArray) -> Iterable[pa.Table]:
        return (pairs(ids, *block, label) for label, lists in self.shelves() for block in lists)


def write_parquet(stream: IO[bytes], exported: Exported) -> None:
    _write_tables(stream, _schema(exported.labels[0]), exported.tables(from_texts(exported.ids)))


def parquet_part(index: Index, ids: Texts, width: int, positions: slice, label: str | None = None) -> tuple[bytes, int]:
    """A whole file for a range of the stored order, and its rows. Within it, items come in input order."""
    with SpooledTemporaryFile(SPOOLED_BYTES) as sink:  # a large file is not held while it is being made
        rows = _write_part(sink, ids, shown_at(index, width, positions), label)
        sink.seek(0)
        return sink.read(), rows


def _write_part(sink: IO[bytes], all_ids: Texts, block: Block, label: str | None) -> int:
    order, (ids, block) = np.argsort(block.rows), _with_ids(all_ids, block)
    tables = (pairs(ids, *block.only(order[some]), label) for some in blocks_of(*block.neighbors.shape))
    _write_tables(sink, _schema(label), tables)
    return int((block.neighbors >= 0).sum())


def _schema(label: str | None) -> pa.Schema:
    return PAIRS if label is None else SHELVED_PAIRS


def _with_ids(ids: Texts, block: Block) -> tuple[pa.ChunkedArray, Block]:
    """Ids, and the block with places among them. Unless all stay cached, they are only those that it names."""
    if chunk_cache.has_room_for(len(ids.data) + 8 * len(ids)):
        return from_texts(ids), block
    rows, named = np.append(block.rows, block.neighbors), block.named()
    own, others = np.split(pc.index_in(rows, pa.array(named)).fill_null(-1).to_numpy(), [len(block.rows)])
    pa.default_memory_pool().release_unused()
    return from_texts(texts_at(ids, named)), Block(own, others.reshape(block.neighbors.shape), block.scores)


def _write_tables(stream: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    # A dictionary of neighbours would soon overflow, and their range tells a reader nothing.
    repeating = [name for name in schema.names if name not in ("neighbor", "score")]
    with ParquetWriter(stream, schema, use_dictionary=repeating, write_statistics=repeating) as writer:
        for table in tables:
            writer.write_table(table)
            del table  # so that its memory is released too
            pa.default_memory_pool().release_unused()


def write_csv(stream: IO[bytes], exported: Exported) -> None:
    ids = pc.replace_substring_regex(from_texts(exported.ids), FORMULA, r"'\1", max_replacements=1)
    stream.write(_csv_header(_schema(exported.labels[0])))
    for table in exported.tables(ids):
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False))


def _csv_header(schema: pa.Schema) -> bytes:
    return ",".join(schema.names).encode() + b"\n"


def write_npy(stream: IO[bytes], exported: Exported) -> None:
    """An array of items x places, with a first axis for the shelves where there are several."""
    shape: tuple[int, ...] = len(exported.ids), exported.width + 1
    if len(exported.labels) > 1:
        shape = len(exported.labels), *shape
    np.lib.format.write_array_header_1_0(stream, {"descr": "<i4", "fortran_order": False, "shape": shape})
    for lists in exported.lists:
        for block in lists:
            stream.write(np.column_stack([block.rows, block.neighbors]).astype("<i4", copy=False).tobytes())


def write_udlf(stream: IO[bytes], exported: Exported) -> None:
    """Ranked lists by number. Where there are several shelves, each line starts with the name of its own."""
    if len(exported.labels) > 1:
        log.warning("each line starts with its shelf, which UDLF cannot read; pass --shelf for a file that it can")
    for label, lists in exported.shelves():
        width = _common_length(lists)
        for block in lists:
            numbers = np.column_stack([block.rows, block.neighbors[:, :width]])
            numbers = np.where(numbers < 0, block.rows[:, None], numbers)
            words = pa.array(numbers.ravel()).cast(pa.string())
            lines = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(words) + 1, width + 1), words), " ")
            if label is not None:
                lines = pc.binary_join_element_wise(label, lines, " ")
            stream.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
            stream.write(b"\n")


def _common_length(lists: ShownLists) -> int:
    """The length of the shortest list that is not empty. UDLF counts entries, so all lines must be equally long."""
    found = np.concatenate([lengths(block.neighbors) for block in lists])
    width = int(found[found > 0].min(initial=found.max()))
    if width < lists.width:
        log.warning("cut every list to %d neighbours: one item has no more that may be shown", width)
    if width and not found.all():
        log.warning("%d lists are empty, and their lines repeat the item itself", np.count_nonzero(found == 0))
    return width


def is_parquet(stream: IO[bytes]) -> bool:
    schema = read_schema(stream)
    return schema in (PAIRS, SHELVED_PAIRS) and not schema.metadata  # pandas leaves its own


def is_csv(stream: IO[bytes]) -> bool:
    """A spreadsheet saves ids without quotes, and a note at the end is no score."""
    endings = {_csv_header(PAIRS): rb'",[-+.\de]+\n\Z', _csv_header(SHELVED_PAIRS): rb'",[-+.\de]+,"[a-z]+"\n\Z'}
    header = b"".join(stream.read(64).partition(b"\n")[:2])
    size = stream.seek(0, 2)
    stream.seek(max(0, size - 64))
    return header in endings and (size == len(header) or bool(re.search(endings[header], stream.read())))


def is_npy(stream: IO[bytes]) -> bool:
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return len(shape) in (2, 3) and dtype == "<i4" and stream.read(4) == bytes(4)


def is_udlf(stream: IO[bytes]) -> bool:
    return bool(re.match(rb"([a-z]+ |)0( \d+)*\n(\1(1\b)|\Z)", stream.read(2**18)))
