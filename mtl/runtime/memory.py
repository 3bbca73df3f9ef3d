"""How a worker's memory is shared between its tasks and the chunks that it keeps."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from mtl.errors import MtlError

PROCESS_BYTES = 400 * 10**6  # Python with its libraries and compiled kernels
LARGE_TASK_BYTES = 200 * 10**6  # of one that holds a sample of the collection
MINIMUM_BYTES = 600 * 10**6
DEFAULT_BYTES_PER_THREAD = 2 * 10**9
DEFAULT_BYTES_PER_ITEM = 3000


@dataclass(frozen=True)
class Budget:
    """One worker's memory. Well under all of it is planned, since Dask pauses a worker at 80%."""

    memory: int
    threads: int
    lent: int = 0  # by the cache to the tasks

    @property
    def cache_bytes(self) -> int:
        return int(0.3 * (self.memory - PROCESS_BYTES)) - self.lent

    @property
    def task_bytes(self) -> int:
        return int((0.3 * (self.memory - PROCESS_BYTES) + self.lent) / self.threads)

    def for_tasks_of(self, size: int) -> "Budget":
        """With up to nine tenths of the cache given over to tasks of this size."""
        lacking = max(0, size - self.task_bytes) * self.threads
        return replace(self, lent=self.lent + min(lacking, self.cache_bytes * 9 // 10))


class OverBudgetError(MtlError):
    """A block needs more memory than a task may use. Row tasks answer by halving the block."""


_OUTSIDE_TASKS = Budget(DEFAULT_BYTES_PER_THREAD, 1)
current_budget = ContextVar("budget", default=_OUTSIDE_TASKS)


@contextmanager
def using(budget: Budget) -> Iterator[None]:
    token = current_budget.set(budget)
    try:
        yield
    finally:
        current_budget.reset(token)


def task_bytes() -> int:
    """What the running task may allocate."""
    return current_budget.get().task_bytes


def require(size: int) -> None:
    """Say what the running task is about to allocate."""
    if size > task_bytes():
        raise OverBudgetError(
            f"a task needs {size / 1e6:,.0f} MB and may use {task_bytes() / 1e6:,.0f} MB", "raise cluster.memory"
        )
