"""Makes every object store fail in one way: with an OSError that names the place and holds no secret.

adlfs and gcsfs raise their own errors, RuntimeError and ValueError. So a failure is known by where it was raised.
"""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mtl.errors import MtlError, redact

CLIENTS = {"adlfs": "Azure", "gcsfs": "GCS", "s3fs": "S3"}
LONGEST_CAUSE = 300

logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # it would print the traceback of each error it raises


@contextmanager
def as_os_errors(place: object = None) -> Iterator[None]:
    """Raise any failure of a store's client as an OSError. One that says whether a file exists passes as it is."""
    try:
        yield
    except (MtlError, FileNotFoundError, FileExistsError, MemoryError):
        raise
    except Exception as error:
        store = _store_that_raised(error)
        if store is None:
            raise
        kind = PermissionError if isinstance(error, PermissionError) else OSError
        where = f"{place}: " if place else ""
        raise kind(redact(f"{where}a request to {store} failed: {_cause(error)}")) from None


class RemoteFileSystem:
    """The methods of an fsspec file system, failing as `as_os_errors` has them."""

    def __init__(self, fs: Any, place: str) -> None:
        self._fs = fs
        self._place = place

    def __getattr__(self, method: str) -> Any:
        return as_os_errors(self._place)(getattr(self._fs, method))


def _store_that_raised(error: Exception) -> str | None:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in CLIENTS:
            return CLIENTS[package]
    return None


def _cause(error: BaseException) -> str:
    """Return the store's own words on one line. Azure follows its first two lines with the same in XML."""
    if isinstance(error, RuntimeError) and error.__cause__:  # adlfs wraps a refused deletion in a list of all paths
        error = error.__cause__
    words = " ".join(redact(str(error)).splitlines()[:2])
    return words[:LONGEST_CAUSE] or type(error).__name__
