"""Runs tasks on Dask: on threads in this process, or through a distributed client."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import dask
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task

from mtl.config import Cluster
from mtl.errors import InputError
from mtl.runtime.memory import MINIMUM_BYTES, Budget, default_memory, using
from mtl.runtime.progress import Progress
from mtl.runtime.threads import limit_threads, limited_threads

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")


def _run_task(budget: Budget, task: Callable[[Item], Result], item: Item) -> Result:
    limit_threads()
    with using(budget):
        return task(item)


class Runner:
    """Dask may run a task twice, even at once, so tasks are deterministic and idempotent."""

    def __init__(self, budget: Budget, progress: Progress, client: "Client | None" = None) -> None:
        self.budget, self.progress, self.client = budget, progress, client
        self._pool: ThreadPoolExecutor | None = None

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return max(1, sum(self.client.nthreads().values())) if self.client else self.budget.threads

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`task(item)` for each item, started in their order, since neighbouring blocks share their reads."""
        calls = [partial(_run_task, self.budget, task, item) for item in items]
        if self.client:
            from mtl.runtime.cluster import run_calls

            return run_calls(self.client, calls, self.progress)
        if len(calls) == 1:
            return [calls[0]()]
        # Independent tasks start in reverse order of their keys' text.
        tasks = [Task(f"block-{len(calls) - number:09}", call) for number, call in enumerate(calls)]
        done = iter(range(1, len(tasks) + 1))
        on_finish = (None, None, None, lambda *_: self.progress.advance(next(done), len(tasks)), None)
        graph = {task.key: task for task in tasks}
        self._pool = self._pool or ThreadPoolExecutor(self.budget.threads)
        try:
            return list(dask.threaded.get(graph, list(graph), pool=self._pool, callbacks=[on_finish]))
        except BaseException:
            self._pool.shutdown()  # no task may go on writing once the caller cleans up or lets go of the index
            self._pool = None
            raise

    def call(self, task: Callable[[], Result]) -> Result:
        """One task on a worker, for work that reads features."""
        return self.map(lambda _: task(), [None])[0]


@contextmanager
def open_runner(
    cluster: Cluster | None = None, client: "Client | None" = None, progress: Progress | None = None, items: int = 0
) -> Iterator[Runner]:
    """Threads, unless the settings, the environment or a given client name a cluster. `items` sizes default memory."""
    cluster, progress = cluster or Cluster(), progress or Progress()
    if cluster.memory is not None and cluster.memory < MINIMUM_BYTES:
        raise InputError(f"cluster.memory: a worker needs at least {MINIMUM_BYTES // 10**6}MB")
    with limited_threads():
        if client or cluster.scheduler or cluster.workers or os.environ.get("DASK_SCHEDULER_ADDRESS"):
            from mtl.runtime.cluster import connect

            with connect(cluster, client, items) as (connected, budget), using(budget):
                yield Runner(budget, progress, connected)
        else:
            with thread_runner(cluster.memory, progress, items) as runner:
                yield runner


@contextmanager
def thread_runner(memory: int | None = None, progress: Progress | None = None, items: int = 0) -> Iterator[Runner]:
    """Threads in this process, as many as Dask's `num_workers` setting or the cores."""
    threads = dask.config.get("num_workers", None) or CPU_COUNT
    budget = Budget(memory or default_memory(threads, items), threads)
    with limited_threads(), using(budget):
        yield Runner(budget, progress or Progress())
