"""Zarr arrays that users bring, as opposed to those that mtl writes."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from mtl.errors import InputError

Fetch = Callable[[str, int | None, int | None], bytes | None]  # a slice of a key's bytes, or None if it has none


class _FetchingStore(Store):
    """Reads through the caller, which knows the files as they were hashed. Zarr's own stores cache listings."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, fetch: Fetch) -> None:
        super().__init__(read_only=True)
        self.fetch = fetch

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        start = stop = None
        if isinstance(byte_range, RangeByteRequest):
            start, stop = byte_range.start, byte_range.end
        elif byte_range:
            start = byte_range.offset if isinstance(byte_range, OffsetByteRequest) else -byte_range.suffix
        content = await asyncio.to_thread(self.fetch, key, start, stop)
        return None if content is None else prototype.buffer.from_bytes(content)

    def _unsupported(self, *arguments: Any) -> Any:
        raise NotImplementedError

    get_partial_values = exists = set = delete = list = list_prefix = list_dir = _unsupported  # type: ignore[assignment]


def open_array(fetch: Fetch, key: str, name: str) -> Any:
    """The array under a key, or None if a group is there."""
    node = zarr.open(_FetchingStore(fetch), path=key, mode="r")
    if not isinstance(node, zarr.Array):
        return None
    codecs = {key: value for key, value in node.metadata.to_dict().items() if key != "attributes"}
    if re.search("pickle", str(codecs), re.IGNORECASE):
        raise InputError(f"{name}: uses the pickle codec, which can run code", "save it with another")
    return node
