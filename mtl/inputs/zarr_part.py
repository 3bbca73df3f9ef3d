"""A user's Zarr array, or a group that holds one beside its ids."""

import base64
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import check_array, stored_dtype
from mtl.inputs.files import changed, fetching, reading, stamp_of
from mtl.inputs.lazy import tabular
from mtl.inputs.npy import choose_arrays
from mtl.inputs.parts import ID_ROWS, Header, IdReader, batch_rows
from mtl.inputs.sources import Location
from mtl.model import spans
from mtl.storage.foreign import open_array

if TYPE_CHECKING:
    import pyarrow as pa

ZARR_DAMAGE = (RuntimeError, KeyError, TypeError)
METADATA = re.compile(r"(?:([^/]+)/)?(?:zarr\.json|\.zarray)")
UNKNOWN_PACKING = ("scale", "scales", "offset", "zero_point")
SPARSE_SHARE = 0.5


class _Snapshot:
    """The store's keys as they were when it was listed. Every task carries it, so it keeps only their hashes."""

    def __init__(self, location: Location) -> None:
        first = location.files[0]
        self.name, self.fs = location.name, first.fs
        self.root = first.path.removesuffix(first.name.removeprefix(f"{location.name}/"))
        stamps = {file.path.removeprefix(self.root): file.stamp for file in location.files}
        self.marks = np.sort(np.array([*map(_mark, stamps), *map(_mark, stamps.items())], np.uint64))
        self.nodes = sorted({found[1] or "" for found in map(METADATA.fullmatch, stamps) if found})

    def __contains__(self, fact: object) -> bool:
        mark = np.uint64(_mark(fact))
        return bool(self.marks.take(self.marks.searchsorted(mark), mode="clip") == mark)

    def fetch(self, key: str, start: int | None, stop: int | None) -> bytes | None:
        """Each chunk is checked as it is read, or a later run would resume from blocks of other content."""
        if key not in self:
            return None
        try:
            with fetching(self.name, self.fs):
                content = self.fs.cat_file(self.root + key, start=start, end=stop)
        except FileNotFoundError:
            raise changed(self.name) from None
        if (key, stamp_of(self.name, self.fs, self.root + key)) not in self:
            raise changed(self.name)
        return content


def _mark(fact: object) -> int:
    return xxh3_64_intdigest(repr(fact).encode())


class ZarrPart:
    def __init__(self, location: Location, columns: Columns) -> None:
        self.name, self.snapshot = location.name, _Snapshot(location)
        with reading(self.name, *ZARR_DAMAGE):
            arrays = {key: array for key in self.snapshot.nodes if (array := self._array(key)) is not None}
            shapes = {key: array.shape for key, array in arrays.items()}
            self.key, self.id_key, doubt = ("", None, "") if "" in arrays else choose_arrays(self.name, shapes, columns)
            array = arrays[self.key]
            check_array(self.name, array.shape, array.dtype)
            self.scale, self.offset, self.missing = self._packing(array)
        # xarray keeps the ids in an array that is named after the first dimension.
        axes = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
        if axes and (doubt or not self.id_key) and shapes.get(axes[0]) == array.shape[:1]:
            self.id_key, doubt = axes[0], ""
        rows, width = array.shape
        chunk, batch = max(1, array.chunks[0]), batch_rows(width)
        # Whole chunks, unless they are so tall that a row of them would fill a worker.
        self.step = min(chunk * max(1, batch // chunk), 16 * batch)
        self.packed = bool(np.any(self.scale != 1) or np.any(self.offset) or self.missing)
        dtype = stored_dtype(array.dtype) if self.packed else array.dtype
        self.header = Header(self.name, rows, width, dtype, range(0, rows, chunk), doubt=doubt)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        with reading(self.name, *ZARR_DAMAGE):
            array = self._array(self.key)
            for piece in spans(stop, self.step, start - start % self.step):
                first = max(piece.start, start)
                values = array[first : piece.stop]
                self._check_written(array, values, first)
                if self.packed:
                    unpacked = np.where(np.isin(values, self.missing), np.nan, values * self.scale + self.offset)
                    values = unpacked.astype(self.header.dtype)
                yield values

    def ids(self) -> list[IdReader]:
        return [partial(self._ids, self.id_key, rows) for rows in spans(self.header.rows, ID_ROWS) if self.id_key]

    def _ids(self, key: str, rows: slice) -> "list[pa.ChunkedArray]":
        with reading(self.name, *ZARR_DAMAGE):
            return [tabular.as_text(self._array(key)[rows], f"{self.name}, {key}")]

    def place(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def check_unchanged(self) -> None:
        """Each chunk was checked as it was read."""

    def _array(self, key: str) -> Any:
        return open_array(self.snapshot.fetch, key, self.name)

    def _packing(self, array: Any) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """The scale, the offset and the marks of missing values, by the CF conventions that xarray follows."""
        attributes = dict(array.attrs)
        if unknown := [key for key in UNKNOWN_PACKING if key in attributes]:
            raise InputError(
                f"{self.name}: the attribute {unknown[0]!r} may change what its numbers mean",
                "save the real values, or describe the packing with scale_factor and add_offset",
            )
        marks = [attributes.get(key) for key in ("_FillValue", "missing_value")]
        if "_ARRAY_DIMENSIONS" in attributes and array.fill_value:  # where xarray puts _FillValue in format 2
            marks.append(array.fill_value)
        missing = [value for mark in marks if mark is not None for value in _numbers(mark) if value == value]
        scale, offset = (np.asarray(attributes.get(*pair), float) for pair in (("scale_factor", 1), ("add_offset", 0)))
        if {scale.shape, offset.shape} - {(), (1,), array.shape[1:]}:
            raise InputError(f"{self.name}: scale_factor and add_offset must be one number, or one for each column")
        return scale, offset, np.array(missing).astype(array.dtype).tolist()

    def _check_written(self, array: Any, values: np.ndarray, first: int) -> None:
        """A chunk that was never written reads as the fill value. Zarr also omits the empty chunks of sparse data."""
        fill = array.fill_value or 0
        is_fill = values == fill if fill == fill else np.isnan(values)
        if not is_fill.any():
            return
        (height, width), stop = array.chunks, first + len(values)
        for top in range(first - first % height, stop, height):
            band = is_fill[max(top - first, 0) : top + height - first]
            empty = np.logical_and.reduceat(band.all(axis=0), np.arange(0, band.shape[1], width))
            written = band[:, ~empty.repeat(width)[: band.shape[1]]] if empty.any() else band[:0]
            if written.size and written.mean() > SPARSE_SHARE:
                continue
            for column in np.flatnonzero(empty).tolist():
                rows, columns = min(height, array.shape[0] - top), min(width, array.shape[1] - column * width)
                if array.shards:  # the listing does not show a shard's chunks, so the whole chunk must be empty
                    chunk = array[top : top + rows, column * width : column * width + columns]
                    absent = np.array_equal(chunk, np.full_like(chunk, fill), equal_nan=chunk.dtype.kind == "f")
                else:
                    key = array.metadata.encode_chunk_key((top // height, column))
                    absent = f"{self.key}/{key}".lstrip("/") not in self.snapshot
                if absent and rows * columns > 1:
                    raise InputError(
                        f"{self.name}: the chunk at row {top}, column {column * width} was never written",
                        f"did the job that writes it fail? If it does hold only {fill or 'zeros'}, "
                        "write it with write_empty_chunks",
                    )


def _numbers(mark: Any) -> list[float]:
    """xarray writes a float into format 3's attributes as base64."""
    if isinstance(mark, str) and mark.endswith("="):
        return np.frombuffer(base64.b64decode(mark), "<f8").tolist()
    return np.asarray(mark, float).ravel().tolist()
