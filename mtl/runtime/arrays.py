"""Tables as Dask arrays. Chunks are read inside the tasks that use them, so none waits in a worker's memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task

from mtl.model import Array, Table
from mtl.runtime.runner import Runner, unique_name

# For `da.blockwise` where chunks are paired by number, and its results are records and not arrays of one shape.
RECORDS: dict[str, Any] = {"align_arrays": False, "meta": np.empty((0, 0), object)}


@dataclass(frozen=True)
class _Rows:
    table: Table
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return self.table[key[0]]


def chunked(runner: Runner, table: Table, rows: int, count: int | None = None) -> da.Array:
    """A table, or its first `count` rows, in chunks of so many whole rows."""
    source = _Rows(table, (count or len(table), table.shape[1]), table.dtype)
    read, meta = runner.task(_Rows.__getitem__), np.empty((0, 0), table.dtype)
    return da.from_array(source, (rows, -1), unique_name("read"), getitem=read, meta=meta, inline_array=True)


def from_reads(reads: Sequence[Callable[[], Any]], sizes: Sequence[int], width: int, dtype: Any) -> da.Array:
    """An array with a chunk of rows for each call."""
    name = unique_name("read")
    graph = {(name, number, 0): Task((name, number, 0), read) for number, read in enumerate(reads)}
    return da.Array(graph, name, (tuple(sizes), (width,)), dtype)


def from_chunks(chunks: Sequence[Any], sizes: Sequence[int] = (), width: int = 1) -> da.Array:
    """An array of chunks that are at hand: sparse rows or, without `sizes`, a record for each block."""
    name = unique_name("given")
    graph = {(name, number, 0): DataNode((name, number, 0), chunk) for number, chunk in enumerate(chunks)}
    meta = chunks[0][:0, :0] if sizes else RECORDS["meta"]
    return da.Array(graph, name, (tuple(sizes) or (1,) * len(chunks), (width,)), meta=meta)
