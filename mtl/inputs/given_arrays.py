"""A NumPy, SciPy or Dask array that is given in place of a file. Only a block at a time is made dense."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from xxhash import xxh3_128_digest

from mtl.errors import InputError, MtlError
from mtl.inputs.checks import check_array, dense
from mtl.inputs.files import reading
from mtl.inputs.parts import Header, IdReader, batch_rows
from mtl.model import Array, spans
from mtl.runtime.runner import Runner, unique_name
from mtl.runtime.workspace import block_rows


def as_array(name: str, given: Any) -> Any:
    """The array in a form whose rows can be sliced."""
    if isinstance(given, da.Array):
        if np.isnan(given.shape).any():
            raise InputError(f"{name}: has chunks of unknown size", "call compute_chunk_sizes() first")
    elif hasattr(given, "tocsr"):
        with reading(name):
            given = given.tocsr()
    elif not hasattr(given, "__array__") or hasattr(given, "dask"):
        raise InputError(
            f"{name}: is a {type(given).__name__}",
            "give a path, a NumPy, SciPy or Dask array, or a pandas, polars or Arrow table that is in memory",
        )
    else:
        with reading(name, TypeError, RuntimeError):
            given = np.asanyarray(given)
            if given.dtype == object:  # a column of vectors
                given = np.array(given.tolist())
    check_array(name, given.shape, given.dtype)
    return given


class ArrayPart:
    def __init__(self, name: str, array: Any) -> None:
        self.array = array
        self.header = Header(name, array.shape[0], array.shape[1], array.dtype, range(array.shape[0]))

    def __getstate__(self) -> dict[str, Any]:
        """A Dask array's tasks carry this part to name places, and must not carry the array."""
        return {"header": self.header}

    def batches(self, start: int, stop: int) -> Iterator[Array]:
        return (dense(self.array[rows]) for rows in spans(stop, batch_rows(self.header.width), start))

    def ids(self) -> list[IdReader]:
        return []

    def place(self, row: int) -> str:
        return f"{self.header.name}, row {row}"

    def check_unchanged(self) -> None:
        """The caller holds it."""


def hash_array(runner: Runner | None, name: str, array: Any) -> tuple[str, Any]:
    """A hash that does not depend on what holds the values, and the array to read them from.

    A Dask array is computed again when it is read, so each block is then compared with what was hashed.
    """
    count, width = array.shape
    step, digest = block_rows(count, 8 * width), partial(_digest, array.dtype)
    if runner and isinstance(array, da.Array):
        if not runner.client and "distributed" in sys.modules and sys.modules["distributed"].futures_of(array):
            raise InputError(f"{name}: is persisted on a cluster", "pass that cluster's client as client=")
        digests = runner.compute(map_rows(runner, array, step, digest))
        expected = da.from_array(np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1), (1, -1))
        array = _with_each_block(partial(_unchanged, name, digest), array, step, expected)
    else:
        digests = [digest(dense(array[rows])) for rows in spans(count, step)]
    return hashlib.sha256(b"".join([repr((count, width, array.dtype.str)).encode(), *digests])).hexdigest(), array


def map_rows(runner: Runner, array: da.Array, step: int, task: Callable[[Array, slice], Any]) -> da.Array:
    """`task(values, rows)` for each `step` rows, on the worker that has them."""
    firsts = da.arange(0, len(array), step, chunks=1)[:, None]
    return _with_each_block(runner.task(partial(_on_block, task)), array, step, firsts)


def _with_each_block(call: Callable[[Any, Array], Any], array: da.Array, step: int, rows: da.Array) -> da.Array:
    """`call(block, row)` for each `step` rows of the array and each one of `rows`."""
    blocks, meta = array.rechunk((step, -1), method="tasks"), np.empty((0, 0), array.dtype)
    sizes = dict(zip("ij", blocks.chunks, strict=True))
    options: dict[str, Any] = {"name": unique_name("rows"), "align_arrays": False, "adjust_chunks": sizes, "meta": meta}
    return da.blockwise(call, "ij", blocks, "ij", rows, "ij", **options)


def _unchanged(name: str, digest: Callable[[Array], bytes], block: Any, expected: Array) -> Array:
    if digest(values := dense(block)) != expected.tobytes():
        raise MtlError(f"{name}: gave other values when it was computed again", "persist() it first")
    return values


def _on_block(task: Callable[[Array, slice], Any], block: Any, first: Array) -> Any:
    return task(dense(block), slice(first.item(), first.item() + block.shape[0]))


def _digest(dtype: np.dtype, values: Array, rows: slice | None = None) -> bytes:
    return xxh3_128_digest(np.ascontiguousarray(values, np.result_type(dtype, values.dtype)).view(np.uint8).data)
