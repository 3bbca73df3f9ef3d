"""Where feature rows come from. Rows are read where the task runs, never gathered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from mtl.kernels.distance import unit_rows
from mtl.model import Array, Table
from mtl.runtime.runner import Runner
from mtl.runtime.threads import limit_threads

Job = tuple[Array, Callable[[Array], Any]]  # row numbers, and what to do with those rows


class Source(Protocol):
    @property
    def width(self) -> int: ...

    def run(self, jobs: Sequence[Job]) -> list[Any]: ...


@dataclass(frozen=True)
class TableSource:
    """A table whose jobs go to a runner. Without one they run here, which suits work that is already in a task."""

    table: Table
    runner: Runner | None = None
    unit: bool = False  # scale rows to length one

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        task = partial(_read_and_run, self.table, self.unit)
        return self.runner.map(task, jobs) if self.runner else [task(job) for job in jobs]


@dataclass(frozen=True)
class DaskSource:
    """A Dask array, whose jobs go to the caller's own scheduler."""

    array: Any

    @property
    def width(self) -> int:
        return self.array.shape[1]

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        import dask

        calls = [dask.delayed(partial(_on_one_thread, task))(self.array[rows]) for rows, task in jobs]
        return list(dask.compute(*calls))


def _read_and_run(table: Table, unit: bool, job: Job) -> Any:
    rows, task = job
    x = table.take(rows, axis=0)
    return task(unit_rows(x) if unit else x)


def _on_one_thread(task: Callable[[Array], Any], x: Array) -> Any:
    limit_threads()
    return task(x)
