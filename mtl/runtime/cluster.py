"""Distributed Dask: local worker processes or someone's scheduler, checked before any work."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError
from distributed.system import MEMORY_LIMIT

import mtl
from mtl.config import Cluster
from mtl.errors import MtlError
from mtl.kernels.compile_cache import source_hash
from mtl.runtime.memory import DEFAULT_BYTES_PER_THREAD, MINIMUM_BYTES, Budget, default_memory
from mtl.runtime.progress import Progress

Result = TypeVar("Result")
WORKER_WAIT_SECONDS = 600  # batch schedulers and Kubernetes start workers slowly
log = logging.getLogger("mtl")


@contextmanager
def connect(cluster: Cluster, client: Client | None, items: int) -> Iterator[tuple[Client, Budget]]:
    """A client whose workers all run this mtl, and the budget of the smallest of them."""
    with ExitStack() as stack:
        memory: int | None = cluster.memory
        if client is None:
            if cluster.workers:
                memory = memory or max(default_memory(1, items, cluster.workers), MINIMUM_BYTES)
            address = _start_local(stack, cluster) if cluster.workers else cluster.scheduler
            address = address or os.environ["DASK_SCHEDULER_ADDRESS"]
            try:
                client = stack.enter_context(Client(address, set_as_default=False))
            except OSError as error:
                raise MtlError(f"cannot reach the Dask scheduler: {error}") from None
        try:
            budget, workers = _check_workers(client, memory), set(client.nthreads())
            if cluster.workers:
                client.run(_leave_interrupts_to_the_client)
            yield client, budget
            if lost := workers - set(client.nthreads()):
                log.warning("lost %d of the workers on the way, most often for lack of memory", len(lost))
        except (CommClosedError, FutureCancelledError) as error:
            raise MtlError(f"lost the Dask scheduler; run again to resume ({error})") from None
        except KilledWorker:
            raise MtlError("workers keep dying on one task, most often for lack of memory") from None


def _start_local(stack: ExitStack, cluster: Cluster) -> LocalCluster:
    assert cluster.workers
    # New processes import the main module, which would start a script without a `__main__` guard again.
    stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
    sys.modules["__main__"] = ModuleType("__main__")
    # Tasks keep no results in Dask, so a worker that paused to spill them would never wake.
    stack.enter_context(dask.config.set({f"distributed.worker.memory.{step}": False for step in ("spill", "pause")}))
    # Dask has glibc give freed memory back at once, and faulting it in again costs a tenth of a job.
    allocator = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**26}
    spawned = dask.config.get(key := "distributed.nanny.pre-spawn-environ")
    stack.enter_context(dask.config.set({key: spawned | allocator}))
    local = LocalCluster(
        n_workers=cluster.workers,
        threads_per_worker=1,
        memory_limit=int(cluster.memory or MEMORY_LIMIT),
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(local)


def _leave_interrupts_to_the_client() -> None:
    """Ctrl-C reaches every process of the terminal, and each would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _check_workers(client: Client, memory: int | None) -> Budget:
    def describe(dask_worker: Any) -> tuple[str | None, int | None, int]:
        # Nested, so that it is sent by value and runs where mtl is missing.
        version = None
        try:
            import mtl

            version = mtl.__version__
            version += "+" + import_module("mtl.kernels.compile_cache").source_hash()
        except ImportError:
            pass
        return version, dask_worker.memory_manager.memory_limit, dask_worker.state.nthreads

    if not client.nthreads():
        log.info("waiting for a Dask worker")
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise MtlError(f"no Dask worker joined the scheduler in {WORKER_WAIT_SECONDS} s") from None
    budgets, own = [], f"{mtl.__version__}+{source_hash()}"
    for worker, (version, limit, threads) in client.run(describe).items():
        if version != own:
            found = f"has mtl {version}" if version else "lacks mtl"
            raise MtlError(f"worker {worker} {found}; install mtl {own} there")
        size = min(filter(None, (memory, limit)), default=DEFAULT_BYTES_PER_THREAD * threads)
        if size < MINIMUM_BYTES:
            raise MtlError(f"worker {worker} has {size // 10**6} MB, and needs at least {MINIMUM_BYTES // 10**6} MB")
        budgets.append(Budget(size, threads))
    return min(budgets, key=lambda budget: budget.task_bytes)


def run_calls(client: Client, calls: Sequence[Callable[[], Result]], progress: Progress) -> list[Result]:
    """Run calls on the workers, and stop at the first that fails."""
    futures = client.map(_call, calls, pure=False)
    try:
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.status != "finished":
                future.result()
            progress.advance(done, len(futures))
        return client.gather(futures)
    finally:
        for future in futures:
            future.release()


def _call(call: Callable[[], Result]) -> Result:
    return call()
