"""A worker's budget, as far as the settings and this machine decide it."""

import os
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


def worker_budget(cluster: Cluster, items: int = 0) -> Budget:
    """Enough for a block's neighbourhood to stay cached, if the machine has it. A scheduler's workers may have less."""
    if cluster.memory is not None and cluster.memory < MINIMUM_BYTES:
        raise InputError(f"cluster.memory: a worker needs at least {MINIMUM_BYTES // 10**6}MB")
    threads = (dask.config.get("num_workers", None) or CPU_COUNT) if on_threads(cluster) else 1
    memory = cluster.memory or max(DEFAULT_BYTES_PER_THREAD * threads, DEFAULT_BYTES_PER_ITEM * items)
    if on_threads(cluster) or cluster.workers:
        memory = min(memory, max(machine_bytes() // (cluster.workers or 1), MINIMUM_BYTES))
    return Budget(int(memory), threads)
