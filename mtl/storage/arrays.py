"""Tables as Zarr arrays, chunked by rows. Whatever is read is checked against its hash."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import xxhash

from mtl.errors import DamagedIndexError
from mtl.model import Array, row_bytes
from mtl.storage import chunk_cache
from mtl.storage.folder import Folder
from mtl.storage.shards import Layout, decode_page

HASH_BYTES = 8
FEW_PAGES = 32
REMOTE_GAP_PAGES = 8  # reading so many pages in between is cheaper than another request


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
    page_rows: int  # 0 in format 1, whose chunks are plain and are read whole
    hashes: bytes = field(default=b"", repr=False)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def chunk_count(self) -> int:
        return -(-self.shape[0] // self.chunk_rows)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, step = rows.indices(self.shape[0])
        if step != 1 or start >= stop:
            return self.take(np.arange(start, stop, step))
        first, offset = divmod(start, self.chunk_rows)
        if offset + stop - start <= self.chunk_rows:
            return self._range(first, offset, offset + stop - start)
        if stop - start == self.shape[0]:  # every task asks for the per-item vectors whole
            whole = partial(self._join, 0, stop, lambda number, *_: self.read_chunk(number))
            return chunk_cache.cached((self.root.url, self.path, self.hashes), whole)
        return self._join(start, stop, self._range)

    def _join(self, start: int, stop: int, read: Callable[[int, int, int], Array]) -> Array:
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        for offset in range(start - start % self.chunk_rows, stop, self.chunk_rows):
            low, high = max(start, offset), min(stop, offset + self.chunk_rows)
            values[low - start : high - start] = read(offset // self.chunk_rows, low - offset, high - offset)
        return values

    def _range(self, number: int, low: int, high: int) -> Array:
        if self._is_read_whole(number, high - low):
            return self.chunk(number)[low:high]
        first, offset = divmod(low, self.page_rows)
        return self._pages(number, list(range(first, -(-high // self.page_rows))))[offset : offset + high - low]

    def take(self, rows: Array, axis: int = 0, columns: int | None = None) -> Array:
        """The given rows, or only their first `columns` values, reading each page once."""
        wanted = np.asarray(rows).ravel()
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < len(self):
            raise IndexError(f"a row is outside 0 to {len(self) - 1}")
        order = None if (wanted[1:] >= wanted[:-1]).all() else np.argsort(wanted)
        wanted = wanted if order is None else wanted[order]
        tail = self.shape[1:] if columns is None else (min(columns, self.shape[1]),)
        if len(wanted) == 1 and tail:  # a query
            return self[int(wanted[0]) : int(wanted[0]) + 1][:, :columns].reshape(*np.shape(rows), *tail).copy()
        values = np.empty((len(wanted), *tail), self.dtype)
        numbers, within = np.divmod(wanted, self.chunk_rows)
        for low, high in pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(wanted)]):
            source, local = self._holding(int(numbers[low]), within[low:high])
            if order is None and columns is None:
                source.take(local, axis=0, out=values[low:high], mode="clip")  # "raise" would copy twice
            else:
                places = slice(low, high) if order is None else order[low:high]
                values[places] = source[local] if columns is None else source[local, :columns]
        return values.reshape(*np.shape(rows), *tail)

    def _holding(self, number: int, rows: Array) -> tuple[Array, Array]:
        """An array that holds some ascending rows of a chunk, and where they are in it."""
        if not self._is_read_whole(number, 0):
            pages, within = np.divmod(rows, self.page_rows)
            is_new = np.diff(pages, prepend=-1) > 0
            if not self._is_read_whole(number, int(is_new.sum()) * self.page_rows):
                return self._pages(number, pages[is_new].tolist()), (is_new.cumsum() - 1) * self.page_rows + within
        return self.chunk(number), rows

    def _is_read_whole(self, number: int, rows: int) -> bool:
        is_most = self.page_rows in (0, self.chunk_rows) or 8 * rows >= 7 * self.chunk_rows
        return is_most or self.is_small_vector or chunk_cache.has(self._key(number))

    @property
    def is_small_vector(self) -> bool:
        """Looking up an id or an order asks many times, for a few bytes each."""
        return len(self.shape) == 1 and chunk_cache.has_room_for(len(self) * self.dtype.itemsize)

    def chunk(self, number: int) -> Array:
        return chunk_cache.cached(self._key(number), partial(self.read_chunk, number))

    def read_chunk(self, number: int, check_only: bool = False) -> Array:
        """A chunk from the store itself."""
        rows = min(self.chunk_rows, len(self) - number * self.chunk_rows)
        with self._checking(number):
            if self.page_rows:
                [shard] = self._read(number, [(0, None)])
                return self._layout.decode(shard, self._key(number)[2], check_only)[:rows]
            values = self._zarr()[number * self.chunk_rows : number * self.chunk_rows + rows]
            if chunk_hash(values) != self._key(number)[2]:
                raise ValueError("altered chunk")
            return np.ascontiguousarray(values)

    def _pages(self, number: int, pages: list[int]) -> Array:
        """Some ascending pages of a chunk, one after the other."""
        key = self._key(number)
        found = chunk_cache.get_many([(key, page) for page in pages])
        if len(pages) == 1 and found[0] is not None:
            return found[0]
        values, missing = np.empty((len(pages), *self._layout.page_shape), self.dtype), {}
        for place, (page, known) in enumerate(zip(pages, found, strict=True)):
            if known is None:
                missing[page] = values[place]
            else:
                values[place] = known
        if missing:
            self._read_pages(number, missing)
        # Many pages of a table that outgrows the cache would only push out what is asked for again.
        if len(missing) <= FEW_PAGES or chunk_cache.could_hold(len(self) * row_bytes(self)):
            for page, decoded in missing.items():
                chunk_cache.put((key, page), decoded.copy())
        return values.reshape(-1, *self.shape[1:])

    def _read_pages(self, number: int, into: dict[int, Array]) -> None:
        pages, gap = list(into), 1 if self.root.is_local else REMOTE_GAP_PAGES
        cuts = [0, *(place for place in range(1, len(pages)) if pages[place] - pages[place - 1] > gap), len(pages)]
        with self._checking(number):
            entries = chunk_cache.cached((self._key(number), "entries"), partial(self._entries, number))
            wanted = entries[pages].tolist()
            ranges = [(wanted[low][0], wanted[high - 1][1]) for low, high in pairwise(cuts)]
            for (low, high), content in zip(pairwise(cuts), self._read(number, ranges), strict=True):
                view = memoryview(content)
                for place in range(low, high):
                    decode_page(view, wanted[low][0], wanted[place], into[pages[place]])

    def _entries(self, number: int) -> Array:
        return self._layout.entries(self._read(number, [(0, self._layout.header_bytes)])[0], self._key(number)[2])

    def _read(self, number: int, ranges: list[tuple[int, Any]]) -> list[bytes]:
        """Ranges of a chunk's file. An end of None is the file's."""
        if not self.root.is_local:
            fs, path = self.root.locate(f"{self.path}/{self._file(number)}")
            parts = fs.cat_ranges([path] * len(ranges), *map(list, zip(*ranges, strict=True)))
            if error := next((part for part in parts if isinstance(part, BaseException)), None):
                raise error  # asynchronous file systems ignore `on_error`
            return parts
        file = os.open(f"{self.root.url}/{self.path}/{self._file(number)}", os.O_RDONLY)  # fsspec is slower
        try:
            return [os.pread(file, (stop or os.fstat(file).st_size) - start, start) for start, stop in ranges]
        finally:
            os.close(file)

    @contextmanager
    def _checking(self, number: int) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ValueError):
            raise DamagedIndexError(
                f"{self.root}/{self.path}: chunk {number} is missing or fails its checksum"
            ) from None

    def create(self) -> None:
        """Write the array's metadata, leaving any chunks that are there."""
        (self.root / self.path).write("zarr.json", self._zarr().metadata.to_dict(), durable=False)

    def write_chunk(self, number: int, values: Array) -> bytes:
        """Store a chunk and return its hash."""
        values = np.ascontiguousarray(values, self.dtype)
        shard, digest = self._layout.encode(values)
        _zarr_arrays().write_shard(self._zarr(), self._file(number), shard)
        if chunk_cache.has_room_for(len(self) * row_bytes(self)):  # spares a small job from reading it back
            chunk_cache.put((self.root.url, self.path, digest, number), values.copy())
        return digest

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.chunk_rows // self.page_rows, (self.page_rows, *self.shape[1:]), self.dtype)

    def _zarr(self) -> Any:
        return _zarr_arrays().open_array(self.root, self.path, self.shape, self.dtype, self.chunk_rows, self.page_rows)

    def _file(self, number: int) -> str:
        return f"c.{number}{'.0' * (len(self.shape) - 1)}"

    def _key(self, number: int) -> tuple[str, str, bytes, int]:
        return self.root.url, self.path, self.hashes[number * HASH_BYTES : (number + 1) * HASH_BYTES], number


def _zarr_arrays() -> ModuleType:
    from mtl.storage import zarr_arrays

    return zarr_arrays
