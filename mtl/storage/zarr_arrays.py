"""A table as Zarr sees it. Importing Zarr takes longer than a query, so this is loaded only where it is needed."""

from functools import lru_cache
from typing import Any

import fsspec
import numpy as np
import zarr
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.core.array import AsyncArray
from zarr.core.buffer import cpu
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, StorePath

from mtl.storage.folder import Folder
from mtl.storage.shards import Layout

_PLAIN = {"name": "bytes", "configuration": {"endian": "little"}}


@lru_cache(maxsize=256)
def open_array(root: Folder, path: str, shape: tuple[int, ...], dtype: np.dtype[Any], rows: int, page_rows: int) -> Any:
    """From what a table's handle knows: no request is spent on metadata, and no stored file names a codec."""
    columns, codecs = tuple(max(1, size) for size in shape[1:]), [_PLAIN, {"name": "crc32c"}]
    if page_rows:
        blosc = {"name": "blosc", "configuration": Layout.BLOSC | {"typesize": dtype.itemsize}}
        pages = {"chunk_shape": (page_rows, *columns), "codecs": [_PLAIN, blosc]}
        index = {"index_codecs": [_PLAIN], "index_location": "start"}
        codecs = [{"name": "sharding_indexed", "configuration": pages | index}]
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": (rows, *columns)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        # A missing chunk reads as the fill value, so it is one that no whole chunk holds.
        "fill_value": {"f": "NaN", "b": True}.get(dtype.kind, 101),
        "codecs": codecs,
        "dimension_names": [f"{axis}_{size}" for axis, size in zip(("rows", "columns"), shape, strict=False)],
    }
    array: Any = AsyncArray(metadata, StorePath(_store(root), path))  # type: ignore[call-overload]
    return zarr.Array(array)


@lru_cache(maxsize=16)
def _store(root: Folder) -> LocalStore | FsspecStore:
    if root.is_local:
        return LocalStore(root.url)
    # `FsspecStore.from_url` would make a client without a loop of its own, which adlfs fails to close at exit.
    fs, path = fsspec.url_to_fs(root.url, use_listings_cache=False)
    return FsspecStore(AsyncFileSystemWrapper(fs, asynchronous=True), path=path)


def write_shard(array: Any, name: str, shard: bytes) -> None:
    """Zarr's stores replace a key at once, as two runs of one task need."""
    sync((array.store_path / name).set(cpu.Buffer.from_bytes(shard)))
