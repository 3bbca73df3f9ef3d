"""Runs tasks on Dask: on threads in this process, or through a distributed client."""

import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import dask.threaded
from dask.core import flatten
from dask.task_spec import DataNode, Task

from mtl.config import Cluster
from mtl.model import spans
from mtl.runtime import code, heap
from mtl.runtime.budget import on_threads, thread_budget
from mtl.runtime.memory import LARGE_TASK_BYTES, Budget, using
from mtl.runtime.progress import Progress
from mtl.runtime.threads import limit_threads, limited_threads
from mtl.storage import chunk_cache
from mtl.storage.store_errors import as_os_errors

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
LONGEST_RUN = 8
MANY_TASKS = 64  # fewer that share an input would all be sent to the worker that has it


def _run_task(budget: Budget, task: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    limit_threads()
    with using(budget), as_os_errors():  # here, since a store's own error may not survive the trip from a worker
        return task(*arguments, **options)


def _run_on_worker(
    expected: dict[str, str], budget: Budget, task: Callable[..., Result], /, *arguments: Any, **options: Any
) -> Result:
    """Only on matching code, since a worker may join at any time."""
    code.require_same(expected, code.on_workers(), f"a worker on {platform.node()}")
    if budget.lent:
        chunk_cache.clear()
    heap.tidy(budget)
    try:
        return _run_task(budget, task, *arguments, **options)
    finally:
        if release := getattr(sys.modules.get("pyarrow"), "default_memory_pool", None):
            release().release_unused()  # Arrow would keep what this thread freed, and Dask counts that


def _applied(items: list[Item], task: Callable[[Item], Result]) -> list[Result]:
    return list(map(task, items))


def dealt(items: list[Item], slots: int) -> list[list[Item]]:
    """Runs of neighbours, which share their reads and a trip through the scheduler. Short ones even out the end."""
    runs, start = list[list[Item]](), 0
    while start < len(items):
        size = min(max((len(items) - start) // (2 * slots), 1), LONGEST_RUN)
        stop = min(start + slots * size, len(items))
        runs += [items[run] for run in spans(stop, size, start)]
        start = stop
    return runs


def unique_name(label: str) -> str:
    """A name for tasks. Dask's own would hash all their arguments, and let two jobs share results."""
    return f"{label}-{uuid4().hex}"


class Runner:
    """Dask may run a task twice, even at once, so tasks are deterministic and idempotent."""

    def __init__(self, budget: Budget, progress: Progress, client: "Client | None" = None) -> None:
        self.budget, self.progress, self.client = budget, progress, client
        self._pool: ThreadPoolExecutor | None = None

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return max(1, sum(self.client.nthreads().values())) if self.client else self.budget.threads

    def task(self, function: Callable[..., Result]) -> Callable[..., Result]:
        """The function as it must run on a worker: on one thread, within the memory budget."""
        run = partial(_run_on_worker, code.on_workers()) if self.client else _run_task
        return partial(run, self.budget, function)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function(item)` for each item, started in their order, since neighbouring blocks share their reads."""
        task, items, name = self.task(function), list(items), unique_name("block")
        if not items or (len(items) == 1 and not self.client):
            return list(map(task, items))
        slots = self.slots
        runs = dealt(items, slots) if self.client else [[item] for item in items]
        # A function names its tables' chunks, of which there are more in a larger job. So a worker gets it just once.
        shared = DataNode(unique_name("function"), task)
        is_shared = self.client and len(runs) > max(MANY_TASKS, 4 * slots)
        # Independent tasks start in reverse order of their keys' text.
        keys = [f"{name}-{len(runs) - number:09}" for number in range(len(runs))]
        given = shared.ref() if is_shared else shared
        graph = {key: Task(key, partial(_applied, run), given) for key, run in zip(keys, runs, strict=True)}
        return list(chain.from_iterable(self.get(graph | ({shared.key: shared} if is_shared else {}), keys)))

    def compute(self, array: Any, blocks: Iterable[int] | None = None) -> list[Any]:
        """The blocks of a Dask array, or only some of them."""
        keys = list(flatten(array.__dask_keys__()))
        keys = keys if blocks is None else [keys[number] for number in blocks]
        return self.get(array.__dask_optimize__(array.__dask_graph__(), keys), keys)

    def get(self, graph: Any, keys: list[Any]) -> list[Any]:
        """Run a Dask graph, and stop at the first task that fails."""
        if not keys:
            return []
        if self.client:
            return self._on_workers(self.client, graph, keys)
        wanted, done = set(keys), iter(range(1, len(keys) + 1))

        def finished(key: Any, *_: Any) -> None:
            if key in wanted:
                self.progress.advance(next(done), len(keys))

        self._pool = self._pool or ThreadPoolExecutor(self.budget.threads)
        try:
            return list(dask.threaded.get(graph, keys, pool=self._pool, callbacks=[(None, None, None, finished, None)]))
        except BaseException:
            self._pool.shutdown()  # no task may go on writing once the caller cleans up or lets go of the index
            self._pool = None
            raise

    def _on_workers(self, client: "Client", graph: Any, keys: list[Any]) -> list[Any]:
        from distributed import as_completed

        from mtl.runtime.cluster import needing_workers

        futures = client.get(graph, keys, sync=False)
        try:
            with needing_workers(client, futures):
                for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
                    if future.status != "finished":
                        future.result()
                    self.progress.advance(done, len(futures))
                return client.gather(futures)
        finally:
            for future in futures:
                future.release()

    def call(self, task: Callable[[], Result]) -> Result:
        """One task on a worker, for work that reads features."""
        return self.map(lambda _: task(), [None])[0]

    @contextmanager
    def large_tasks(self) -> Iterator[None]:
        """For tasks that need memory more than a cache. On a small worker, they get most of both."""
        usual, self.budget = self.budget, self.budget.for_tasks_of(LARGE_TASK_BYTES)
        try:
            yield
        finally:
            self.budget = usual


@contextmanager
def open_runner(
    cluster: Cluster | None = None, client: "Client | None" = None, progress: Progress | None = None, items: int = 0
) -> Iterator[Runner]:
    """Threads, unless the settings, the environment or a given client name a cluster. `items` sizes default memory."""
    cluster, progress = cluster or Cluster(), progress or Progress()
    with limited_threads():
        if client or not on_threads(cluster):
            from mtl.runtime.cluster import connect

            with connect(cluster, client, items) as (connected, budget), using(budget):
                yield Runner(budget, progress, connected)
        else:
            with thread_runner(cluster.memory, progress, items) as runner:
                yield runner


@contextmanager
def thread_runner(memory: int | None = None, progress: Progress | None = None, items: int = 0) -> Iterator[Runner]:
    """Threads in this process, as many as Dask's `num_workers` setting or the cores."""
    budget = thread_budget(memory, items)
    with limited_threads(), using(budget):
        yield Runner(budget, progress or Progress())
