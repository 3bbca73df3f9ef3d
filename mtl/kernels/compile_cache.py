"""Compiles each kernel once for an installation, however many workers want it, and says so."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import xxhash
from numba.core.compiler_lock import global_compiler_lock

log = logging.getLogger("mtl")


def keep_compiled(dispatcher: Any) -> Any:
    """Give a numba function a cache on disk, if any folder can be written."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _say_once("no folder can hold compiled kernels, so every run compiles them; set NUMBA_CACHE_DIR to one")
        return dispatcher
    # numba watches only the kernel's own file, and would keep stale copies of those that it calls.
    dispatcher._cache._cache_file._source_stamp = _source_hash("kernels", dispatcher.py_func.__module__.split(".")[1])
    dispatcher.compile = partial(_compile_in_turn, dispatcher, dispatcher.compile)
    return dispatcher


def _compile_in_turn(dispatcher: Any, load_or_compile: Callable[[Any], Any], signature: Any) -> Any:
    """A process that waits here finds the kernel in the cache when its turn comes."""
    from filelock import FileLock

    with global_compiler_lock, FileLock(Path(dispatcher.stats.cache_path, "compile.lock"), is_singleton=True):
        if not dispatcher._cache._cache_file._load_index():
            _say_once("compiling kernels: this takes up to a minute, once after installing")
        return load_or_compile(signature)


@cache
def _say_once(message: str) -> None:
    log.warning(message)


@cache
def _source_hash(*folders: str) -> str:
    """A hash of the Python files in some of mtl's folders."""
    digest, package = xxhash.xxh3_64(), Path(__file__).parents[1]
    for path in sorted({path for folder in folders for path in (package / folder).rglob("*.py")}):
        digest.update(path.read_bytes().replace(b"\r", b""))
    return digest.hexdigest()
