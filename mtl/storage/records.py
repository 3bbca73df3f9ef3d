"""Dataclasses of tables as JSON. Only type hints decide what is built on reading: a file names no code."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import xxhash

from mtl.errors import DamagedIndexError
from mtl.storage.arrays import StoredTable, chunk_hash
from mtl.storage.folder import Folder


def encode(value: Any, store_array: Callable[[str, Any], Any] | None = None, name: str = "") -> Any:
    """The JSON form. NumPy arrays go through `store_array(name, array)`, which returns a stored table."""
    if isinstance(value, np.ndarray) and store_array:
        value = store_array(name or "values", value)
    if isinstance(value, StoredTable):
        return {
            "array": value.path,
            "shape": list(value.shape),
            "dtype": value.dtype.name,
            "chunk_rows": value.chunk_rows,
            "page_rows": value.page_rows,
            "hashes": value.hashes.hex(),
        }
    if dataclasses.is_dataclass(value):
        value = {key: getattr(value, name) for key, name in _fields(value).items()}
    if isinstance(value, dict):
        return {key: encode(part, store_array, f"{name}-{key}".lstrip("-")) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [encode(part, store_array, f"{name}-{place}".lstrip("-")) for place, part in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, hint: Any, root: Folder) -> Any:
    """The inverse of `encode`. Arrays come back as stored tables, or read whole where the hint says NumPy."""
    if value is None:
        return None
    if get_origin(hint) in (Union, UnionType):
        hint = next((option for option in get_args(hint) if _fits(value, option)), get_args(hint)[0])
    if _is_table(value):
        shape, dtype, hashes = tuple(value["shape"]), np.dtype(value["dtype"]), bytes.fromhex(value["hashes"])
        table = StoredTable(root, value["array"], shape, dtype, value["chunk_rows"], value.get("page_rows", 0), hashes)
        return table[:] if np.ndarray in (hint, get_origin(getattr(hint, "__value__", hint))) else table
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        hints, names = get_type_hints(hint), _fields(hint)
        return hint(**{names[key]: decode(part, hints[names[key]], root) for key, part in value.items()})
    arguments = get_args(hint) or (Any,)
    if isinstance(value, dict):
        return {key: decode(part, arguments[-1], root) for key, part in value.items()}
    if isinstance(value, list):
        parts = arguments if len(arguments) == len(value) and ... not in arguments else arguments[:1] * len(value)
        decoded = [decode(part, part_hint, root) for part, part_hint in zip(value, parts, strict=True)]
        return tuple(decoded) if get_origin(hint) is tuple else decoded
    return value


def tables_in(value: Any, root: Folder) -> Iterator[StoredTable]:
    """Every table that a JSON form refers to."""
    if _is_table(value):
        yield decode(value, Any, root)
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tables_in(part, root)


def fingerprint(value: Any) -> str:
    """A hash of content: where a table is stored does not count, nor does a dataclass field with `compare=False`."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, default=_content, sort_keys=True).encode())


def _content(value: Any) -> Any:
    if isinstance(value, StoredTable):
        return value.shape, value.dtype.name, value.hashes.hex()
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.dtype.name, chunk_hash(np.asarray(value)).hex()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    return value.model_dump(mode="json")


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and "array" in value and "hashes" in value


def _fields(record: Any) -> dict[str, str]:
    """A dataclass's fields by their stored keys."""
    return {field.metadata.get("key", field.name): field.name for field in dataclasses.fields(record)}


def _fits(value: Any, option: Any) -> bool:
    return isinstance(value, dict) and dataclasses.is_dataclass(option) and value.keys() == _fields(option).keys()


def write_sealed(folder: Folder, name: str, value: dict[str, Any], *, durable: bool = True) -> None:
    """Write JSON with a hash of itself."""
    value = json.loads(json.dumps(value))
    folder.write(name, value | {"seal": fingerprint(value)}, durable=durable)


def read_sealed(folder: Folder, name: str) -> dict[str, Any] | None:
    value = folder.read(name)
    if value is not None and (not isinstance(value, dict) or value.pop("seal", None) != fingerprint(value)):
        raise DamagedIndexError(f"{folder}/{name} fails its checksum")
    return value
