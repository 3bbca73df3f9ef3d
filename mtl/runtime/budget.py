"""A worker's budget, as far as the settings and this machine decide it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT

from mtl.config import Cluster
from mtl.errors import InputError
from mtl.runtime.memory import DEFAULT_BYTES_PER_ITEM, DEFAULT_BYTES_PER_THREAD, MINIMUM_BYTES, Budget

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")  # the last is that of cgroups version 1


def machine_bytes() -> int:
    """Return the memory that this process may use: the machine's, or less in a container, service or batch job."""
    return min([_dask_limit(), *_cgroup_limits()])


def _dask_limit() -> int:
    """Return the limit that Dask holds its workers to: the machine's, the top cgroup's or Slurm's `RLIMIT_RSS`."""
    # The module is loaded alone, since importing its package would add hundreds of modules to every run on threads.
    package: Any = find_spec("distributed")
    spec: Any = PathFinder.find_spec("distributed.system", package.submodule_search_locations)
    system = module_from_spec(spec)
    spec.loader.exec_module(system)
    return system.memory_limit()


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's cgroup and of each above it, where systemd and Slurm put theirs."""
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in ("", "memory"):  # version 2 names none
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            for name in LIMIT_FILES:
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((CGROUP_ROOT / controller / group / name).read_text())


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
