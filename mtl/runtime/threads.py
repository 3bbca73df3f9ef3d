"""Keeps BLAS and OpenMP to one thread: Dask owns the cores, and sums then come out the same everywhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import LibController, ThreadpoolController

_before: dict[str, tuple[LibController, int]] = {}


@lru_cache(maxsize=1)
def _libraries(_modules: int) -> list[LibController]:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController().lib_controllers


def limit_threads() -> None:
    """Runs before each task. A task that imports a numerical library itself calls it again afterwards."""
    for library in _libraries(len(sys.modules)):
        _before.setdefault(library.filepath, (library, library.num_threads))
        library.set_num_threads(1)


@contextmanager
def limited_threads() -> Iterator[None]:
    """Limit threads, and give the caller's program its own settings back afterwards."""
    outermost = not _before
    limit_threads()
    try:
        yield
    finally:
        while outermost and _before:
            library, threads = _before.popitem()[1]
            library.set_num_threads(threads)
