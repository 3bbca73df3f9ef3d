"""Worker processes on this machine, listening on loopback only."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import dask
from distributed import LocalCluster, Nanny, Security

from mtl.config import Cluster
from mtl.runtime.budget import machine_bytes

# Ctrl-C reaches every process of the terminal, and each would print a traceback.
IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


class _Nanny(Nanny):
    """A new process imports the main module, which would start a script without a `__main__` guard again.

    So the module is hidden while any worker starts. All nannies share one event loop.
    """

    starting, main = 0, sys.modules["__main__"]

    async def instantiate(self) -> Any:
        if not _Nanny.starting:
            _Nanny.main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        _Nanny.starting += 1
        try:
            return await super().instantiate()
        finally:
            _Nanny.starting -= 1
            if not _Nanny.starting:
                sys.modules["__main__"] = _Nanny.main


@contextmanager
def local_cluster(cluster: Cluster) -> Iterator[LocalCluster]:
    # Tasks keep little in Dask, so a worker that paused to spill would never wake.
    settings: dict[str, Any] = {f"distributed.worker.memory.{step}": False for step in ("spill", "pause")}
    security = Security()
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=cluster.workers,
            threads_per_worker=1,
            worker_class=_Nanny,
            preload=[IGNORE_INTERRUPTS],
            memory_limit=int(cluster.memory or machine_bytes()),
            host="127.0.0.1",
            protocol="tls://" if security.require_encryption else "tcp://",
            security=security,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as local,
    ):
        yield local
