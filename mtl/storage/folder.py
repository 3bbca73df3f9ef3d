"""A folder on a disk or in an object store, with the few guarantees that an index needs of it."""

import json
import os
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from mtl.errors import DamagedIndexError, InputError, redact
from mtl.storage.atomic import replacing, replacing_object, replacing_remote, sync
from mtl.storage.store_errors import RemoteFileSystem

# These replace an object in one step, and can refuse to overwrite one.
OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "memory")


@dataclass(frozen=True, repr=False)
class Folder:
    url: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        try:
            fs, path = fsspec.url_to_fs(os.fspath(location))
        except (ImportError, ValueError) as error:
            raise InputError(redact(f"{location}: {error}")) from None
        return cls(path if isinstance(fs, LocalFileSystem) else os.fspath(location).rstrip("/"))

    def __repr__(self) -> str:
        return redact(self.url)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def _protocol(self) -> str:
        return self.url.partition("://")[0]

    def require_atomic_writes(self, also: tuple[str, ...] = ()) -> None:
        """Refuse to write where a reader could find half a file, or a cache could hide another writer."""
        if not self.is_local and self._protocol not in OBJECT_STORES + also:
            raise InputError(
                f"{self}: {self._protocol} cannot promise atomic writes",
                "write to a disk, or straight to S3, GCS or Azure",
            )

    def locate(self, name: str = "") -> tuple[Any, str]:
        """The fsspec file system and path of an entry. Listings are never cached: other processes write here too."""
        url = f"{self.url}/{name}".rstrip("/")
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
        return (fs if self.is_local else RemoteFileSystem(fs, url)), path

    def names(self) -> list[str]:
        fs, path = self.locate()
        try:
            found = (entry.rstrip("/") for entry in fs.ls(path, detail=False))
        except FileNotFoundError:
            return []
        return sorted(entry.rsplit("/", 1)[-1] for entry in found if entry != path)

    def read(self, name: str) -> Any:
        """A JSON file's value, or None if there is no such file."""
        fs, path = self.locate(name)
        try:
            return json.loads(fs.cat_file(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            raise DamagedIndexError(f"{self}/{name} is not valid JSON") from None

    def write(self, name: str, value: Any, *, durable: bool = True) -> None:
        """Replace a JSON file at once. If `durable`, it is on the disk when this returns."""
        self.write_bytes(name, json.dumps(value, indent=1).encode(), durable=durable)

    def write_bytes(self, name: str, content: bytes, *, durable: bool = True) -> None:
        fs, path = self.locate(name)
        if not self.is_local:
            fs.pipe_file(path, content)
            return
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=durable) as stream:
            stream.write(content)

    def replacing(self) -> AbstractContextManager[IO[bytes]]:
        """A stream that becomes the file at this very location, once it is whole."""
        if self.is_local:
            return replacing(self.url)
        replace = replacing_object if self._protocol in OBJECT_STORES else replacing_remote
        return replace(*self.locate())

    def remove(self, *names: str) -> list[str]:
        """Remove files or folders. Returns a message for each that is still there."""
        return [f"{self}/{name}: {cause}" for name in names if (cause := self._remove(name))]

    def _remove(self, name: str) -> str | None:
        fs, path = self.locate(name)
        try:
            fs.rm(path, recursive=True)
            # S3 answers a bulk deletion with success even where it refuses every key.
            left = () if self.is_local else fs.find(path)
            return "the store did not delete it" if any(map(fs.isfile, left)) else None
        except FileNotFoundError:
            return None
        except OSError as error:
            return redact(error.strerror or str(error)).removeprefix(f"{self}/{name}: ")

    def size(self) -> int:
        fs, path = self.locate()
        return int(fs.du(path))

    def flush(self) -> None:
        """Put everything in the folder on the disk. Zarr never does; an object store has before it answers."""
        if self.is_local:
            for folder, _, files in os.walk(self.url):
                for name in [*files, "."]:
                    with suppress(FileNotFoundError):  # a repeated task's temporary file
                        sync(Path(folder, name))
            sync(Path(self.url).parent)
