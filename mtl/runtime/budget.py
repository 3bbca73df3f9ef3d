"""A worker's budget, as far as the settings and this machine decide it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import dask
import psutil
from dask.system import CPU_COUNT

from mtl.config import Cluster
from mtl.errors import InputError
from mtl.runtime.memory import DEFAULT_BYTES_PER_ITEM, DEFAULT_BYTES_PER_THREAD, MINIMUM_BYTES, Budget

# `distributed.system` reads the same, but importing it would slow every run on threads.
CONTAINER_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory.high",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def machine_bytes() -> int:
    """The machine's memory, or its container's."""
    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def on_threads(cluster: Cluster) -> bool:
    return not (cluster.scheduler or cluster.workers or os.environ.get("DASK_SCHEDULER_ADDRESS"))


def thread_budget(memory: int | None = None, items: int = 0) -> Budget:
    """For threads in this process, as many as Dask's `num_workers` setting or the cores."""
    return _budget(memory, dask.config.get("num_workers", None) or CPU_COUNT, items, machine_bytes())


def worker_budget(cluster: Cluster, items: int = 0) -> Budget:
    """A scheduler's workers may turn out to have less."""
    if on_threads(cluster):
        return thread_budget(cluster.memory, items)
    return _budget(cluster.memory, 1, items, machine_bytes() // cluster.workers if cluster.workers else sys.maxsize)


def _budget(memory: int | None, threads: int, items: int, available: int) -> Budget:
    """By default, enough for a block's neighbourhood to stay cached."""
    if memory is not None and memory < MINIMUM_BYTES:
        raise InputError(f"cluster.memory: a worker needs at least {MINIMUM_BYTES // 10**6}MB")
    wanted = memory or max(DEFAULT_BYTES_PER_THREAD * threads, DEFAULT_BYTES_PER_ITEM * items)
    return Budget(min(int(wanted), max(available, MINIMUM_BYTES)), threads)
