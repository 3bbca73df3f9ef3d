"""Lets an export remove the temporary files of one that was killed, and not those of one that is still running.

Beside each such file or folder is a marker, which its process keeps locked for as long as it lives.
"""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SUFFIX = ".in-use"
MARKER = re.compile(r"\.?mtl-\w+" + re.escape(SUFFIX))


@contextmanager
def in_use(temporary: str) -> Iterator[None]:
    """Mark a local file or folder as this process's. If the process is killed, `remove_leftovers` removes it."""
    marker = Path(temporary + SUFFIX)
    with marker.open("xb", buffering=0) as stream:
        try:
            with suppress(OSError):  # on a disk without locks the marker stays empty, and so is never acted on
                fcntl.flock(stream, fcntl.LOCK_EX)
                stream.write(b"locked while mtl export runs\n")
            yield
        finally:
            marker.unlink(missing_ok=True)


def remove_leftovers(folder: str) -> None:
    """Remove from a local folder what this user's dead processes had marked."""
    for marker in Path(folder).glob(f"*{SUFFIX}"):
        if MARKER.fullmatch(marker.name):
            with suppress(OSError):  # it is locked, another user's, or gone by now
                _remove_if_abandoned(marker)


def _remove_if_abandoned(marker: Path) -> None:
    found = marker.lstat()
    if found.st_uid != os.getuid() or not found.st_size:  # an empty one is about to be locked
        return
    with marker.open("r+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        temporary = marker.with_suffix("")
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)
        marker.unlink()
