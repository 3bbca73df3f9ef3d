"""A folder on a disk or in an object store, with the few guarantees that an index needs of it."""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

from mtl.errors import DamagedIndexError, InputError, redact

TEMPORARY = ".mtl-"


@dataclass(frozen=True, repr=False)
class Folder:
    url: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        try:
            fs, path = fsspec.url_to_fs(os.fspath(location))
        except (ImportError, ValueError) as error:
            raise InputError(redact(f"{location}: {error}")) from None
        return cls(path if "file" in fs.protocol else os.fspath(location).rstrip("/"))

    def __repr__(self) -> str:
        return redact(self.url)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.url}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def locate(self, name: str = "") -> tuple[Any, str]:
        """The fsspec file system and path of an entry. Listings are never cached: other processes write here too."""
        return fsspec.url_to_fs(f"{self.url}/{name}".rstrip("/"), use_listings_cache=False)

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
        fs, path = self.locate(name)
        text = json.dumps(value, indent=1).encode()
        if not self.is_local:
            fs.pipe_file(path, text)
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(TEMPORARY + uuid.uuid4().hex)
        try:
            temporary.write_bytes(text)
            if durable:
                _sync(temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        if durable:
            _sync(target.parent)

    def remove(self, name: str) -> None:
        fs, path = self.locate(name)
        with suppress(FileNotFoundError):
            fs.rm(path, recursive=True)

    def size(self) -> int:
        fs, path = self.locate()
        return int(fs.du(path))

    def flush(self) -> None:
        """Put everything in the folder on the disk. Zarr never does; an object store has before it answers."""
        if self.is_local:
            for folder, _, files in os.walk(self.url):
                for name in [*files, "."]:
                    with suppress(FileNotFoundError):  # a repeated task's temporary file
                        _sync(Path(folder, name))
            _sync(Path(self.url).parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
