"""One chunk of a table as a Zarr shard: pages of rows, each compressed, hashed and readable alone.

Zarr's own codec reads these files, but takes 6 times as long for a whole shard and 20 times for one page. Between the
shard's index and its pages, where the specification allows unused bytes, stands a hash of each page.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numcodecs import blosc
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from mtl.model import Array

PAGE_BYTES = 2**15
_ABSENT = 2**64 - 1
blosc.use_threads = False  # Dask owns the cores


def page_rows_for(chunk_rows: int, row_bytes: int) -> int:
    """Zarr wants pages that divide the shard."""
    least = min(chunk_rows, -(-PAGE_BYTES // (2 * row_bytes)))
    return next(rows for rows in range(least, chunk_rows + 1) if chunk_rows % rows == 0)


@dataclass(frozen=True)
class Layout:
    BLOSC: ClassVar[dict[str, Any]] = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0}

    pages: int
    page_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def header_bytes(self) -> int:
        return 24 * self.pages

    def encode(self, values: Array) -> tuple[bytes, bytes]:
        """A shard, and the hash of its header, which stands for all of it."""
        rows, pages = self.page_shape[0], []
        for start in range(0, len(values), rows):
            page = values[start : start + rows]
            if len(page) < rows:
                page = np.concatenate([page, np.zeros((rows - len(page), *page.shape[1:]), page.dtype)])
            pages.append(blosc.compress(page, self.BLOSC["cname"].encode(), self.BLOSC["clevel"], blosc.SHUFFLE))
        index, hashes = np.full((self.pages, 2), _ABSENT, "<u8"), np.zeros(self.pages, "<u8")
        sizes = np.array([len(page) for page in pages])
        index[: len(pages)] = np.column_stack([self.header_bytes + sizes.cumsum() - sizes, sizes])
        hashes[: len(pages)] = [xxh3_64_intdigest(page) for page in pages]
        header = index.tobytes() + hashes.tobytes()
        return b"".join([header, *pages]), xxh3_64_digest(header)

    def entries(self, shard: bytes, digest: bytes) -> Array:
        """The start, end and hash of each page that a shard has, from its first bytes."""
        if xxh3_64_digest(header := shard[: self.header_bytes]) != digest:
            raise ValueError("altered header")
        words = np.frombuffer(header, "<u8")
        starts, sizes, hashes = words[: 2 * self.pages : 2], words[1 : 2 * self.pages : 2], words[2 * self.pages :]
        return np.column_stack([starts, starts + sizes, hashes])[starts != _ABSENT]

    def decode(self, shard: bytes, digest: bytes, check_only: bool = False) -> Array:
        """All of a shard's pages, one after the other."""
        entries, view = self.entries(shard, digest).tolist(), memoryview(shard)
        pages = np.empty((len(entries) * (not check_only), *self.page_shape), self.dtype)
        for number, entry in enumerate(entries):
            decode_page(view, 0, entry, pages[number] if pages.size else None)
        return pages.reshape(len(pages) * self.page_shape[0], *self.page_shape[1:])


def decode_page(content: memoryview, first_byte: int, entry: list[int], into: Array | None) -> None:
    """From the part of a shard that begins at `first_byte`. Without `into`, the page is only checked."""
    start, stop, digest = entry
    page = content[start - first_byte : stop - first_byte]
    if xxh3_64_intdigest(page) != digest:
        raise ValueError("altered page")
    if into is not None:
        blosc.decompress(page, into)
