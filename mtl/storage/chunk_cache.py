"""The chunks and pages that this process read last, within its share of the worker's memory."""

import threading
from collections.abc import Callable, Hashable, Iterable

from cachetools import LRUCache

from mtl.model import Array
from mtl.runtime.memory import current_budget

_lock = threading.Lock()
_chunks: LRUCache[Hashable, Array] = LRUCache(0)


def has(key: Hashable) -> bool:
    return key in _chunks


def get(key: Hashable) -> Array | None:
    with _lock:
        return _chunks.get(key)


def get_many(keys: Iterable[Hashable]) -> list[Array | None]:
    with _lock:
        return [_chunks.get(key) for key in keys]


def put(key: Hashable, chunk: Array) -> None:
    global _chunks
    with _lock:
        if _chunks.maxsize != (size := current_budget.get().cache_bytes):
            _chunks = LRUCache(size, getsizeof=lambda array: array.nbytes)
        if chunk.nbytes <= size:
            _chunks[key] = chunk


def cached(key: Hashable, read: Callable[[], Array]) -> Array:
    if (chunk := get(key)) is None:
        put(key, chunk := read())
    return chunk


def could_hold(table_bytes: int) -> bool:
    return table_bytes <= current_budget.get().cache_bytes


def has_room_for(table_bytes: int) -> bool:
    """Whether a table is small enough to keep whole beside several others."""
    return could_hold(16 * table_bytes)


def clear() -> None:
    with _lock:
        _chunks.clear()
