"""Brings the rows of a large table together by ranges of a key, as a sample sort does, through the workspace.

A task splits its rows at common bounds, and the next pass has a task for each range. Neither holds more than a piece.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from mtl.errors import DamagedIndexError
from mtl.model import Array
from mtl.runtime.workspace import Workspace
from mtl.storage.folder import Folder
from mtl.storage.scratch import scratch_folder

MAX_PIECE_BYTES = 1 << 26
COPIES = 6  # of its piece that a task may hold
SAMPLES = 64  # for each piece's worth of rows


@dataclass(frozen=True)
class _Spilled:
    folder: Folder
    name: str
    start: int
    stop: int
    digest: int

    def read(self) -> pa.Table:
        fs, path = self.folder.locate(self.name)
        content = fs.cat_file(path, start=self.start, end=self.stop)
        if xxh3_64_intdigest(content) != self.digest:
            raise DamagedIndexError(f"{self.folder}/{self.name}: fails its checksum")
        return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


Piece: TypeAlias = pa.Table | _Spilled
Split = dict[int, Piece]  # a task's rows by range


class Exchange:
    """On threads, the first few pieces stay in memory, so that a small table is never written."""

    def __init__(self, work: Workspace, resumes: bool = False) -> None:
        """A stage `resumes` if its blocks depend on its arguments alone. It may then have several exchanges."""
        self.folder = scratch_folder(work, resumes)
        self.piece_bytes = min(MAX_PIECE_BYTES, work.runner.budget.task_bytes // COPIES)
        self.allowance = 0 if work.runner.client else 4 * self.piece_bytes

    def keep(self, table: pa.Table) -> Piece:
        return self._keep([table])[0]

    def sample(self, table: pa.Table) -> pa.Table:
        """Rows that each stand for the same number of bytes."""
        count = -(-SAMPLES * table.nbytes // self.piece_bytes)
        return table.take(np.arange(count) * len(table) // max(count, 1))

    def split(self, table: pa.Table, key: str, bounds: pa.Array) -> Split:
        if not len(bounds) or not len(table):
            return {0: self.keep(table)} if len(table) else {}
        ranges = _ranges_of(table[key], bounds)
        counts, table = np.bincount(ranges), table.take(np.argsort(ranges, kind="stable"))
        numbers = np.flatnonzero(counts).tolist()
        tables = [table[start:stop] for start, stop in pairwise([0, *counts[numbers].cumsum().tolist()])]
        return dict(zip(numbers, self._keep(tables), strict=True))

    def _keep(self, tables: Sequence[pa.Table]) -> Sequence[Piece]:
        self.allowance -= sum(table.nbytes for table in tables)
        if self.folder is None or self.allowance > 0:
            return tables
        contents = list(map(_serialized, tables))
        digests, ends = list(map(xxh3_64_intdigest, contents)), [0, *accumulate(map(len, contents))]
        name = xxh3_128_hexdigest(repr(digests).encode())
        self.folder.write_bytes(name, b"".join(contents), durable=False)
        return [_Spilled(self.folder, name, *span, one) for span, one in zip(pairwise(ends), digests, strict=True)]


def bounds_of(samples: Iterable[pa.Table], key: str) -> pa.Array:
    """Ascending keys that leave about a piece between each two. Rows with one key are never parted."""
    keys = pa.chunked_array([chunk for sample in samples for chunk in sample[key].chunks]).combine_chunks()
    return pc.unique(keys.take(pc.sort_indices(keys).to_numpy()[SAMPLES::SAMPLES]))


def by_range(splits: Iterable[Split]) -> dict[int, list[Piece]]:
    """The pieces of each range that has any, in the order of the ranges."""
    ranges: dict[int, list[Piece]] = {}
    for split in splits:
        for number, piece in split.items():
            ranges.setdefault(number, []).append(piece)
    return dict(sorted(ranges.items()))


def gather(pieces: Iterable[Piece]) -> pa.Table:
    return pa.concat_tables(piece.read() if isinstance(piece, _Spilled) else piece for piece in pieces)


def _ranges_of(keys: pa.ChunkedArray, bounds: pa.Array) -> Array:
    """How many bounds each key has reached, by a binary search of all keys at once."""
    reached = np.zeros(len(keys), np.int32)
    for bit in reversed(range(len(bounds).bit_length())):
        tried = np.minimum(reached + (1 << bit), len(bounds))
        reached = np.where(pc.greater_equal(keys, bounds.take(tried - 1)).to_numpy(), tried, reached)
    return reached.astype(np.min_scalar_type(len(bounds)))  # NumPy sorts narrow integers in linear time


def _serialized(table: pa.Table) -> pa.Buffer:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()
