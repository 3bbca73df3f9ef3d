"""The one way in which mtl replaces a file: readers find the old content or the new, and never a part."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_TEMPORARY = re.compile(r"\.mtl-[0-9a-f]{32}")


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.fullmatch(name))


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A stream that becomes the local file if the block ends well. The file keeps its mode, and a link stays a link."""
    target = Path(os.path.realpath(path) if os.path.islink(path) else path)
    temporary = target.with_name(_temporary_name())
    try:
        with temporary.open("xb") as stream:
            with suppress(FileNotFoundError, PermissionError):  # only a member may hand a file to a group
                shutil.copymode(target, temporary)
                os.chown(temporary, -1, target.stat().st_gid)
            yield stream
        if durable:
            sync(temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        sync(target.parent)


@contextmanager
def replacing_object(fs: Any, path: str) -> Iterator[IO[bytes]]:
    """The same on an object store, where an upload appears whole. A move would need the right to delete."""
    with tempfile.NamedTemporaryFile(prefix="mtl-") as draft:
        with open(draft.name, "wb") as stream:
            yield stream
        fs.put_file(draft.name, path)


@contextmanager
def replacing_remote(fs: Any, path: str) -> Iterator[IO[bytes]]:
    """The same on an fsspec file system that can move a file."""
    temporary = f"{path.rpartition('/')[0]}/{_temporary_name()}"
    try:
        with fs.open(temporary, "wb") as stream:
            yield stream
        fs.mv(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            fs.rm_file(temporary)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _temporary_name() -> str:
    return f".mtl-{uuid.uuid4().hex}"
