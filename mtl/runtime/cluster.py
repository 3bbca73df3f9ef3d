"""Distributed Dask: local worker processes or someone's scheduler, checked before any work."""

import gc
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, Status
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError
from distributed.scheduler import NoWorkerError

import mtl
from mtl.config import Cluster
from mtl.errors import MtlError
from mtl.runtime import code
from mtl.runtime.budget import worker_budget
from mtl.runtime.local_cluster import local_cluster
from mtl.runtime.memory import DEFAULT_BYTES_PER_THREAD, MINIMUM_BYTES, Budget
from mtl.storage import chunk_cache

FIRST_WORKER_SECONDS = 600  # batch schedulers and Kubernetes start workers slowly
RESTART_SECONDS = 60  # enough for a nanny or a pod to restart one, and a run that stops loses little
NO_WORKERS_SETTING = "distributed.scheduler.no-workers-timeout"
WATCH_SECONDS, AWAKE_SECONDS = 5, 300
log = logging.getLogger("mtl")


@contextmanager
def connect(cluster: Cluster, client: Client | None, items: int) -> Iterator[tuple[Client, Budget]]:
    """A client whose workers all run this mtl, and the budget of the smallest of them."""
    with ExitStack() as stack:
        memory: int | None = cluster.memory
        if client is None:
            address: Any = cluster.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS")
            if cluster.workers:
                memory, address = worker_budget(cluster, items).memory, stack.enter_context(local_cluster(cluster))
            try:
                client = stack.enter_context(Client(address, set_as_default=False))
            except OSError as error:
                raise MtlError(f"cannot reach the Dask scheduler: {error}") from None
        try:
            workers = set(client.nthreads())  # none in an adaptive cluster, whose workers may come and go
            # An adaptive cluster starts workers only for tasks, and keeps one while it holds a result.
            demand = client.submit(bytes, 1, pure=False)
            stack.callback(demand.release)
            if not workers:
                log.info("waiting for a Dask worker")
                with needing_workers(client, [demand], FIRST_WORKER_SECONDS):
                    demand.result()
            budget = _check_workers(client, memory)
            with _watching(partial(_wake_paused_workers, client)):
                yield client, budget
            if lost := workers - set(client.nthreads()):
                log.warning("lost %d of the workers on the way, most often for lack of memory", len(lost))
        except (CommClosedError, FutureCancelledError) as error:
            raise MtlError(f"lost the Dask scheduler ({error})", "run again to resume") from None
        except KilledWorker:
            raise MtlError(
                "workers keep dying on one task", "most often they lack memory, or joined late with another mtl"
            ) from None


@contextmanager
def needing_workers(client: Client, futures: list[Future], default_seconds: float = RESTART_SECONDS) -> Iterator[None]:
    """End a wait for these futures with an error, once the cluster has had no worker for too long.

    Dask would wait for ever, unless its scheduler was started with a timeout. The same setting overrides ours.
    """
    seconds = parse_timedelta(dask.config.get(NO_WORKERS_SETTING, None)) or default_seconds
    last_seen = time.monotonic()
    gave_up = threading.Event()

    def check() -> None:
        nonlocal last_seen
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > seconds:
            gave_up.set()
            client.cancel(futures)  # so a worker that comes later writes nothing to an index that we no longer hold

    advice = "start workers and run again to resume"
    try:
        with _watching(check):
            yield
    except NoWorkerError:
        raise MtlError("the Dask scheduler gave up waiting for a worker", advice) from None
    except FutureCancelledError:
        if gave_up.is_set():
            raise MtlError(f"the Dask scheduler has had no worker for {seconds:g} s", advice) from None
        raise


def _check_workers(client: Client, memory: int | None) -> Budget:
    def describe(dask_worker: Any) -> tuple[str | None, dict[str, str], int | None, int]:
        # Nested, so that it is sent by value and runs where mtl is missing.
        version, found = None, {}
        limit = dask_worker.memory_manager.memory_limit
        with suppress(ImportError):
            version = import_module("mtl").__version__
            found = import_module("mtl.runtime.code").on_workers()
            if limit:  # Dask's limit is blind to nested cgroups
                limit = min(limit, import_module("mtl.runtime.budget").machine_bytes())
        return version, found, limit, dask_worker.state.nthreads

    budgets = []
    for worker, (version, found, limit, threads) in client.run(describe).items():
        if version != mtl.__version__:
            has = f"has mtl {version}" if version else "lacks mtl"
            raise MtlError(f"worker {worker} {has}", f"install mtl {mtl.__version__} there")
        code.require_same(code.on_workers(), found, f"worker {worker}")
        size = min(filter(None, (memory, limit)), default=DEFAULT_BYTES_PER_THREAD * threads)
        if size < MINIMUM_BYTES:
            raise MtlError(f"worker {worker} has {size // 10**6} MB, and needs at least {MINIMUM_BYTES // 10**6} MB")
        budgets.append(Budget(size, threads))
    if not budgets:
        raise MtlError("the Dask scheduler lost its workers", "run again")
    return min(budgets, key=lambda budget: budget.task_bytes)


@contextmanager
def _watching(check: Callable[[], None]) -> Iterator[None]:
    """Repeat a check of the cluster on another thread while the block runs."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_SECONDS):
            with suppress(Exception):  # the job itself reports a lost scheduler
                check()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _wake_paused_workers(client: Client) -> None:
    """Dask pauses a worker until it has spilled results. Ours holds few, so it would wait for ever."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    if paused := [address for address, worker in workers.items() if worker["status"] == "paused"]:
        for worker, woken in client.run(_wake, workers=paused, on_error="ignore").items():
            if woken:
                log.warning("worker %s is short of memory; raise its limit or lower cluster.memory", worker)


def _wake(dask_worker: Any) -> bool:
    """Free what mtl holds, and let an idle worker go on for a while. Past its limit, its nanny still restarts it."""
    chunk_cache.clear()
    gc.collect()
    if dask_worker.status != Status.paused or dask_worker.state.executing_count:
        return False
    manager = dask_worker.memory_manager
    if fraction := manager.memory_pause_fraction:
        dask_worker.loop.call_later(AWAKE_SECONDS, setattr, manager, "memory_pause_fraction", fraction)
    manager.memory_pause_fraction, dask_worker.status = False, Status.running
    return True
