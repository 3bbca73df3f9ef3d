"""One file of a user's, on any fsspec store.

A file that is wrong raises `InputError`. A store that fails, or a file that changes while it is read, raises plain
`MtlError`: the same run may succeed later, so its finished stages must be kept.
"""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem

from mtl.errors import InputError, MtlError, redact
from mtl.inputs.formats import decompressed

READ_AHEAD_BYTES = 1 << 22  # S3's own 50 MB would be fetched again by every task
# What NumPy, Arrow, Zarr and the decompressors raise for a damaged file.
DAMAGE = (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@contextmanager
def reading(name: str, *more: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file's content into an error that names the file."""
    damage: tuple[type[Exception], ...] = (*DAMAGE, *more)
    try:
        yield
    except MtlError:
        raise
    except damage as error:
        raise InputError(f"{name}: cannot be read: {redact(str(error))[:300]}") from None


@contextmanager
def fetching(name: str, fs: Any) -> Iterator[None]:
    """Around calls to a store. Only FileNotFoundError passes as it is."""
    try:
        yield
    except MtlError:
        raise
    except Exception as error:
        cause = error
        if isinstance(error, FileNotFoundError):
            # Over HTTP, fsspec reports any failure as a missing file.
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            lost = isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)
            if not lost and getattr(cause, "status", 404) in (404, 410):
                raise
        if isinstance(fs, LocalFileSystem) and isinstance(error, PermissionError | NotADirectoryError):
            raise InputError(f"{name}: cannot be read: {error.strerror}") from None
        words = redact(f"{type(cause).__name__}: {cause}")[:300]
        raise MtlError(f"{name}: the store failed ({words})", "run again to resume") from None


def stamp_of(name: str, fs: Any, path: str) -> tuple[Any, ...] | None:
    """The size and the marks that any write changes, fresh from the store. None if there is no such file."""
    try:
        with fetching(name, fs):
            fs.invalidate_cache()
            info = fs.info(path)
    except FileNotFoundError:
        return None
    return tuple(info.get(key) for key in ("size", "mtime", "created", "ETag", "etag"))


def changed(name: str) -> MtlError:
    return MtlError(f"{name}: changed while it was being read", "run again once it is complete")


@dataclass(frozen=True)
class File:
    """One file as it was when it was found. Only `name` may be shown: the rest can hold credentials."""

    name: str
    format: str
    fs: Any = field(repr=False)
    path: str = field(repr=False)
    stamp: tuple[Any, ...] = field(repr=False)
    compression: str | None = None
    partitions: tuple[tuple[str, str], ...] = ()  # from the folders above it that are named column=value
    data: Any = field(default=None, repr=False)  # in place of a file: an Arrow table ("memory") or an "array"

    @property
    def size(self) -> int:
        return self.stamp[0]

    @contextmanager
    def open(self, raw: bool = False, read_ahead: int = READ_AHEAD_BYTES) -> Iterator[IO[bytes]]:
        """Read the file. What was read counts only if the file is still the same afterwards."""
        with reading(self.name):
            fetched = None
            try:
                with fetching(self.name, self.fs):
                    fetched = _Fetched(self, self.fs.open(self.path, "rb", block_size=read_ahead))
                with fetched.stream:
                    yield decompressed(self.name, io.BufferedReader(fetched), None if raw else self.compression)
            except Exception:
                if fetched is not None and fetched.failure:
                    raise fetched.failure from None
                self.check_unchanged()  # the likelier cause
                raise
            self.check_unchanged()

    def check_unchanged(self) -> None:
        if self.data is None and stamp_of(self.name, self.fs, self.path) != self.stamp:
            raise changed(self.name)


class _Fetched(io.RawIOBase):
    """A store's stream that remembers the store's failure, which a decoder above it would report as damage."""

    def __init__(self, file: File, stream: Any) -> None:
        self.file, self.stream = file, stream
        self.failure: MtlError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.stream.seek(offset, whence)

    def tell(self) -> int:
        return self.stream.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            with fetching(self.file.name, self.file.fs):
                return self.stream.readinto(buffer)
        except MtlError as error:
            self.failure = error
            raise
