"""The files that a path, folder, glob or URL stands for, and their hash.

pyarrow.dataset would pass over some files and later files' columns without a word, put part-10 before part-2, take one
format only, and not notice a file that changes while it is read.
"""

import hashlib
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mtl.config import IN_MEMORY, InMemory
from mtl.errors import InputError, redact
from mtl.inputs.files import File, changed, fetching, reading, stamp_of
from mtl.inputs.formats import HEAD_BYTES, by_content, by_name, not_read
from mtl.inputs.given_arrays import as_array, hash_array
from mtl.inputs.lazy import tabular
from mtl.runtime.runner import Runner

log = logging.getLogger("mtl")
ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
# Their folders also hold the files of earlier versions, and only a log says which count.
LOGGED_TABLES = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
LOG_FILE = re.compile(r"(?:^|/)(_delta_log|\.hoodie|metadata(?=/[^/]*\.metadata\.json$))/")
MARKER = re.compile(r"(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|\.DS_Store|[^/]*\.crc|)$")
NO_PART = re.compile(
    r"(^|/)[_.~][^/=]*(/|$)"  # hidden, as Spark, rsync and Excel name their unfinished files
    r"|\.\w+\.part$|\.(tmp|partial|crdownload|bak|md|log|ya?ml|toml|html|pdf|sha\d+|md5)$"
    r"|(^|/)(readme|notes?|licen[sc]e|manifest|schema|metadata|state|dataset_info)(\.txt|\.json)?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Location:
    name: str = field(compare=False)
    format: str
    files: tuple[File, ...] = field(repr=False, compare=False)
    url: str = field(repr=False, compare=False)
    passed_over: tuple[str, ...] = field(compare=False)

    @property
    def data_files(self) -> tuple[File, ...]:
        """Without those of no bytes, where that is how a part without rows is written: by Spark, or as JSON Lines."""
        return (
            tuple(f for f in self.files if f.size or not re.search(r"/part-\d{5}[^/]*$|jsonl?$", f.name)) or self.files
        )

    @property
    def data(self) -> Any:
        """The array or Arrow table that was given in place of files, or None."""
        return self.files[0].data

    def check_unchanged(self) -> None:
        """Compare the listing, sizes and modification marks with the store's. No content is read."""
        if self.data is not None:
            return
        try:
            now = locate(self.url)
        except InputError:
            raise changed(self.name) from None
        if [(f.path, f.stamp) for f in now.files] != [(f.path, f.stamp) for f in self.files]:
            raise changed(self.name)


@dataclass(frozen=True)
class Source(Location):
    """A location with the SHA-256 of its file, or of its files' hashes. Sources with equal content are equal."""

    sha256: str

    def describe(self) -> dict[str, Any]:
        """What an index records about this input."""
        size = sum(file.size for file in self.files)
        return {"path": self.name, "sha256": self.sha256, "files": len(self.files), "bytes": size}


def is_table(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") and hasattr(type(value), "columns")


def locate(url: str | Any, name: str = "the table") -> Location:
    """List a file, a Zarr array, a folder of parts or a glob. Parts come in natural order: 2 before 10.

    An array or a table in memory is taken too, under the given name.
    """
    if not isinstance(url, str | os.PathLike):
        return _in_memory(name, url.value if isinstance(url, InMemory) else url)
    if url == IN_MEMORY:
        raise InputError(f"{name}: was in memory when these settings were stored", "give it again")
    url = os.fspath(url)
    name = redact(url).rstrip("/")
    with reading(name, ImportError):
        fs, path = fsspec.core.url_to_fs(url)
    with fetching(name, fs):
        fs.invalidate_cache()
        kind = _kind(name, fs, path)
        if kind == "file":
            file = _identified(_file(name, fs, path), alone=True)
            return Location(name, file.format, (file,), url, ())
        root = path.rstrip("/") if kind else re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        keys = sorted((found.removeprefix(f"{root}/") for found in _list(fs, path, bool(kind))), key=_natural)
    if not keys:
        raise InputError(f"{name}: {'is an empty folder' if kind else 'no such file'}")
    shown_root = name.removesuffix(path.removeprefix(root).strip("/")).rstrip("/") or "."
    if kind and set(keys) & set(ZARR_MARKERS):
        return Location(name, "zarr", tuple(_file(f"{shown_root}/{k}", fs, f"{root}/{k}") for k in keys), url, ())
    _refuse_logged_table(name, fs, root, keys)
    keys = [key for key in keys if not MARKER.search(key)]
    files = tuple(
        replace(_identified(_file(f"{shown_root}/{key}", fs, f"{root}/{key}")), partitions=_partitions(key))
        for key in keys
        if not NO_PART.search(key)
    )
    if not files:
        raise not_read(name, "holds no data file")
    return Location(name, files[0].format, files, url, tuple(filter(NO_PART.search, keys)))


def _in_memory(name: str, given: Any) -> Location:
    kind, data = ("memory", tabular.as_arrow(name, given)) if is_table(given) else ("array", as_array(name, given))
    size = data.nbytes if hasattr(data, "nbytes") else data.data.nbytes
    return Location(name, kind, (File(name, kind, None, "", (int(size),), data=data),), "", ())


def hashed(location: Location, runner: Runner | None = None) -> Source:
    """Read every byte of a location once, to hash it. A Dask array needs the runner."""
    if location.format == "memory":
        return Source(location.name, location.format, location.files, "", (), tabular.hash_table(location.data))
    if location.format == "array":
        digest, array = hash_array(runner, location.name, location.data)
        return Source(location.name, location.format, (replace(location.files[0], data=array),), "", (), digest)
    if others := location.passed_over:
        log.warning("%s: not reading %d hidden, unfinished or text files: %s", location.name, len(others), others[:12])
    with ThreadPoolExecutor(4) as pool:
        hashes = tuple(pool.map(_sha256, location.files))
    digest = hashes[0]
    if len(hashes) > 1 or location.files[0].partitions:
        # The name of a Zarr chunk or of a partition is content too.
        zarr = location.format == "zarr"
        keys = [f.name.removeprefix(location.name) if zarr else f.partitions or f.format for f in location.files]
        digest = hashlib.sha256(repr(list(zip(keys, hashes, strict=True))).encode()).hexdigest()
    return Source(location.name, location.format, location.files, location.url, others, digest)


def _kind(name: str, fs: Any, path: str) -> str | None:
    """fsspec's `isfile` and `isdir` would take a failing store for a missing file."""
    try:
        with fetching(name, fs):
            kind = fs.info(path)["type"]
    except FileNotFoundError:
        return None
    return "directory" if kind == "directory" else "file"


def _list(fs: Any, path: str, is_folder: bool) -> list[str]:
    tops = (
        {path: {"type": "directory"}} if is_folder else fs.glob(path, detail=True) if re.search(r"[*?\[]", path) else {}
    )
    if not isinstance(fs, LocalFileSystem):
        folders = [top for top, info in tops.items() if info["type"] == "directory"]
        strict = {} if fs.async_impl else {"on_error": "raise"}  # object stores raise anyway, and lack the option
        return [*{*(tops.keys() - folders), *(found for top in folders for found in fs.find(top, **strict))}]
    # fsspec does not follow links to folders. A folder that several links lead to is read once.
    found, seen = {top for top in tops if not os.path.isdir(top)}, set()
    for top in sorted(tops.keys() - found):
        for folder, inner, names in os.walk(top.rstrip("/"), onerror=_raise, followlinks=True):
            inner.sort()
            if (real := os.path.realpath(folder)) in seen:
                inner.clear()
            else:
                seen.add(real)
                found.update(f"{folder}/{name}" for name in names)
    return [*found]


def _raise(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):  # a writer's scratch folder may go at any time
        raise error


def _refuse_logged_table(name: str, fs: Any, root: str, keys: list[str]) -> None:
    table = next((found[1] for found in map(LOG_FILE.search, keys) if found), None)
    top = re.sub(r"(/[^/]+=[^/]*)+$", "", root)  # a glob or a partition lies within its table
    if table or _kind(name, fs, f"{top}/_delta_log"):
        raise InputError(
            f"{name}: is {LOGGED_TABLES[table or '_delta_log']} table, whose folder also holds deleted rows",
            "export its current version to Parquet",
        )


def _file(name: str, fs: Any, path: str) -> File:
    if (stamp := stamp_of(name, fs, path)) is None:
        is_link = isinstance(fs, LocalFileSystem) and os.path.islink(path)
        raise InputError(f"{name}: is a link to nothing") if is_link else changed(name)
    return File(name, "", fs, path, stamp)


def _identified(file: File, alone: bool = False) -> File:
    """Opening each of many parts is slow on an object store, so a plain ending is believed there."""
    kind, compression = by_name(file.name)
    if alone or not kind or (compression and kind == "parquet"):
        with file.open(read_ahead=HEAD_BYTES) as stream:
            kind, compression = by_content(file.name, stream.read(HEAD_BYTES))
    return replace(file, format=kind, compression=compression)


def _partitions(key: str) -> tuple[tuple[str, str], ...]:
    pairs = (unquote(folder).partition("=") for folder in key.split("/")[:-1] if "=" in folder)
    return tuple((column, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for column, _, value in pairs)


def _sha256(file: File) -> str:
    with file.open(raw=True) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _natural(key: str) -> tuple[list[Any], str]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", key))], key
