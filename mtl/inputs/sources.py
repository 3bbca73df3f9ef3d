"""Finding users' files on any fsspec store, naming them safely, hashing them and noticing that they changed."""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec
from fsspec.spec import AbstractBufferedFile

from mtl.errors import InputError, redact

FORMATS = {
    ".npy": "npy",
    ".npz": "npz",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "text",
}
READ_AHEAD_BYTES = 1 << 22  # S3's own 50 MB would be fetched again by every task
ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
# What NumPy, Arrow, Zarr and the decompressors raise for a damaged file.
DAMAGE = (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(name: str, *more: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into an error that names the file."""
    damage: tuple[type[Exception], ...] = (*DAMAGE, *more)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except damage as error:
        raise InputError(f"{name}: cannot be read: {redact(str(error))[:300]}") from None


@dataclass(frozen=True)
class File:
    """One file as it was when it was found. Only `name` may be shown: the rest can hold credentials."""

    name: str
    format: str
    fs: Any = field(repr=False)
    path: str = field(repr=False)
    stamp: tuple[Any, ...] = field(repr=False)

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def compressed(self) -> bool:
        return self.name.lower().endswith(".gz")

    @contextmanager
    def open(self, raw: bool = False) -> Iterator[IO[bytes]]:
        """Read the file. What was read counts only if the file is still the same afterwards."""
        compression = "gzip" if self.compressed and not raw else None
        with reading(self.name):
            try:
                with self.fs.open(self.path, "rb", block_size=READ_AHEAD_BYTES, compression=compression) as stream:
                    # An object store's file cannot read a line of bounded length by itself.
                    yield io.BufferedReader(stream) if isinstance(stream, AbstractBufferedFile) else stream
            except Exception:
                self.check_unchanged()  # the likelier cause
                raise
            self.check_unchanged()

    def check_unchanged(self) -> None:
        with reading(self.name):
            if _stamp(self.fs, self.path) != self.stamp:
                raise _changed(self.name)


@dataclass(frozen=True)
class Location:
    """The files that a path, folder, glob or URL stands for."""

    name: str = field(compare=False)
    format: str
    files: tuple[File, ...] = field(repr=False, compare=False)
    url: str = field(repr=False, compare=False)

    def check_unchanged(self) -> None:
        """Compare the listing, sizes and modification marks with the store's. No content is read."""
        if [(f.path, f.stamp) for f in locate(self.url).files] != [(f.path, f.stamp) for f in self.files]:
            raise _changed(self.name)


@dataclass(frozen=True)
class Source(Location):
    """A location with the SHA-256 of its file, or of its files' hashes. Sources with equal content are equal."""

    sha256: str

    def describe(self) -> dict[str, Any]:
        """What an index records about this input."""
        size = sum(file.size for file in self.files)
        return {"path": self.name, "sha256": self.sha256, "files": len(self.files), "bytes": size}


def locate(url: str) -> Location:
    """List a file, a Zarr array, a folder of parts or a glob. Parts come in natural order: 2 before 10."""
    name = redact(url).rstrip("/")
    with reading(name, ImportError):
        fs, path = fsspec.core.url_to_fs(url)
        fs.invalidate_cache()
        if fs.isfile(path):
            file = File(name, _format(name) or "text", fs, path, _stamp(fs, path))
            return Location(name, file.format, (file,), url)
        root = path.rstrip("/") if fs.isdir(path) else re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        paths = fs.find(path) if fs.isdir(path) else [found for found in fs.glob(path) if fs.isfile(found)]
        zarr = fs.isdir(path) and any(f"{root}/{marker}" in paths for marker in ZARR_MARKERS)
        shown_root = name.removesuffix(path.removeprefix(root).rstrip("/").lstrip("/")).rstrip("/") or "."
        keys = sorted((found.removeprefix(f"{root}/") for found in paths), key=_natural)
        files = tuple(
            File(f"{shown_root}/{key}", _format(key), fs, f"{root}/{key}", _stamp(fs, f"{root}/{key}"))
            for key in keys
            if zarr or _is_part(key)
        )
        if not files:
            cause = f"holds no {', '.join(FORMATS)} file" if paths or fs.isdir(path) else "no such file"
            raise InputError(f"{name}: {cause}")
    if not zarr:  # notes beside the parts are not parts
        files = tuple(file for file in files if file.format != "text") or files
    return Location(name, "zarr" if zarr else files[0].format, files, url)


def hashed(location: Location) -> Source:
    """Read every byte of a location once, to hash it."""
    with ThreadPoolExecutor(4) as pool:
        hashes = tuple(pool.map(_sha256, location.files))
    digest = hashes[0]
    if len(hashes) > 1:
        # A Zarr chunk's name says where its values belong, so it is content too.
        keys = [f.name.removeprefix(location.name) if location.format == "zarr" else f.format for f in location.files]
        digest = hashlib.sha256(repr(list(zip(keys, hashes, strict=True))).encode()).hexdigest()
    return Source(location.name, location.format, location.files, location.url, digest)


def _sha256(file: File) -> str:
    with file.open(raw=True) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _format(name: str) -> str:
    return FORMATS.get("." + name.lower().removesuffix(".gz").rpartition(".")[2], "")


def _is_part(key: str) -> bool:
    """Spark, rsync and Excel leave markers and unfinished files under names that begin with _, . or ~."""
    return bool(_format(key)) and not any(piece.startswith(("_", ".", "~")) for piece in key.split("/"))


def _natural(key: str) -> tuple[list[Any], str]:
    return [int(piece) if place % 2 else piece for place, piece in enumerate(re.split(r"(\d+)", key))], key


def _stamp(fs: Any, path: str) -> tuple[Any, ...]:
    fs.invalidate_cache()
    info = fs.info(path)
    return tuple(info.get(key) for key in ("size", "mtime", "ETag", "etag"))


def _changed(name: str) -> InputError:
    return InputError(f"{name}: changed during the run; run again once it is complete")
