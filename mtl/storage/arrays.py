"""Tables as Zarr arrays, chunked by rows, each chunk checked against its hash whenever it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash
import zarr
from zarr.codecs import Crc32cCodec

from mtl.errors import DamagedIndexError
from mtl.model import Array, row_bytes
from mtl.storage import chunk_cache
from mtl.storage.folder import Folder

HASH_BYTES = 8


def chunk_hash(values: Array) -> bytes:
    return xxhash.xxh3_64_digest(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


@dataclass(frozen=True)
class StoredTable:
    """A handle that is small enough to send with every task."""

    root: Folder
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int
    hashes: bytes = field(default=b"", repr=False)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def chunk_count(self) -> int:
        return -(-len(self) // self.chunk_rows)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, step = rows.indices(len(self))
        if step != 1 or start >= stop:
            return self.take(np.arange(start, stop, step))
        first, last = start // self.chunk_rows, (stop - 1) // self.chunk_rows
        if first == last:
            return self.chunk(first)[start - first * self.chunk_rows : stop - first * self.chunk_rows]
        if stop - start == len(self):  # every task asks for the per-item vectors whole
            return chunk_cache.cached(
                (self.root, self.path, self.hashes), partial(self._join, 0, stop, self.read_chunk)
            )
        return self._join(start, stop, self.chunk)

    def _join(self, start: int, stop: int, chunk: Callable[[int], Array]) -> Array:
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        for offset in range(start - start % self.chunk_rows, stop, self.chunk_rows):
            low, high = max(start, offset), min(stop, offset + self.chunk_rows)
            values[low - start : high - start] = chunk(offset // self.chunk_rows)[low - offset : high - offset]
        return values

    def take(self, rows: Array, axis: int = 0, columns: int | None = None) -> Array:
        """The given rows, or only their first `columns` values, reading each chunk once."""
        wanted = np.asarray(rows).ravel()
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < len(self):
            raise IndexError(f"a row is outside 0 to {len(self) - 1}")
        order = None if (wanted[1:] >= wanted[:-1]).all() else np.argsort(wanted)
        wanted = wanted if order is None else wanted[order]
        tail = self.shape[1:] if columns is None else (min(columns, self.shape[1]),)
        values = np.empty((len(wanted), *tail), self.dtype)
        bounds = np.searchsorted(wanted, np.arange(self.chunk_count + 1) * self.chunk_rows).tolist()
        for number, (low, high) in enumerate(pairwise(bounds)):
            if low == high:
                continue
            chunk, local = self.chunk(number), wanted[low:high] - number * self.chunk_rows
            if order is None and columns is None:
                chunk.take(local, axis=0, out=values[low:high], mode="clip")  # "raise" would copy twice
            else:
                places = slice(low, high) if order is None else order[low:high]
                values[places] = chunk[local] if columns is None else chunk[local, :columns]
        return values.reshape(*np.shape(rows), *tail)

    def chunk(self, number: int) -> Array:
        return chunk_cache.cached((self.root, self.path, self._hash(number)), partial(self.read_chunk, number))

    def read_chunk(self, number: int) -> Array:
        """A chunk from the store itself."""
        try:
            values = _open(self.root, self.path, self.shape, self.dtype, self.chunk_rows)[self._rows(number)]
            cause = None if chunk_hash(values) == self._hash(number) else "is missing or altered"
        except ValueError:
            cause = "fails its checksum"
        if cause:
            raise DamagedIndexError(f"{self.root}/{self.path}: chunk {number} {cause}")
        return np.ascontiguousarray(values)

    def create(self) -> None:
        """Write the array's metadata, leaving any chunks that are there."""
        (self.root / self.path).write("zarr.json", self.metadata(), durable=False)

    def metadata(self) -> dict[str, Any]:
        return _open(self.root, self.path, self.shape, self.dtype, self.chunk_rows).metadata.to_dict()

    def write_chunk(self, number: int, values: Array) -> bytes:
        """Store a chunk and return its hash."""
        values = np.ascontiguousarray(values, self.dtype)
        _open(self.root, self.path, self.shape, self.dtype, self.chunk_rows)[self._rows(number)] = values
        digest = chunk_hash(values)
        if chunk_cache.has_room_for(len(self) * row_bytes(self)):  # spares a small job from reading it back
            chunk_cache.cached((self.root, self.path, digest), values.copy)
        return digest

    def _rows(self, number: int) -> slice:
        return slice(number * self.chunk_rows, (number + 1) * self.chunk_rows)

    def _hash(self, number: int) -> bytes:
        return self.hashes[number * HASH_BYTES : (number + 1) * HASH_BYTES]


@lru_cache(maxsize=256)
def _open(root: Folder, path: str, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int) -> Any:
    """The Zarr array, from what the handle knows: no request is spent on its metadata."""
    from zarr.core.array import AsyncArray
    from zarr.storage import FsspecStore, LocalStore, StorePath

    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": (chunk_rows, *(max(1, size) for size in shape[1:]))},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        # A missing chunk reads as the fill value, so it is one that no whole chunk holds.
        "fill_value": {"f": "NaN", "b": True}.get(dtype.kind, 101),
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, Crc32cCodec().to_dict()],
    }
    store = LocalStore(root.url) if root.is_local else FsspecStore.from_url(root.url)
    array: Any = AsyncArray(metadata, StorePath(store, path), config={"write_empty_chunks": True})  # type: ignore[call-overload]
    return zarr.Array(array)
