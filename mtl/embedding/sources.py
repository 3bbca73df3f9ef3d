"""Where feature rows come from: Dask arrays, whose chunks are read where their tasks run, and never gathered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import dask.array as da

from mtl.kernels.distance import unit_rows
from mtl.model import Array, Table
from mtl.runtime.arrays import RECORDS, from_chunks, from_reads
from mtl.runtime.runner import Runner
from mtl.runtime.threads import limit_threads

Job = tuple[Array, Callable[[Array], Any]]  # row numbers, and what to do with those rows


@dataclass(frozen=True)
class Source:
    """Without a runner, a user's Dask array goes to their own scheduler, and a table's tasks run right here."""

    features: Table | da.Array
    runner: Runner | None = None
    unit: bool = False  # scale a table's rows to length one

    @property
    def width(self) -> int:
        return self.features.shape[1]

    def rows(self, groups: Sequence[Array]) -> da.Array:
        """An array with one chunk for each group of row numbers."""
        if isinstance(self.features, da.Array):
            return da.concatenate([self.features[rows].rechunk(-1) for rows in groups])
        reads = [self.task(partial(_read, self.features, self.unit, rows)) for rows in groups]
        return from_reads(reads, [len(rows) for rows in groups], self.width, self.features.dtype)

    def task(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.runner.task(function) if self.runner else partial(_on_one_thread, function)

    def compute(self, array: da.Array) -> list[Any]:
        """The chunks of an array that was made from `rows`."""
        if self.runner:
            return self.runner.compute(array)
        scheduler = None if isinstance(self.features, da.Array) else "synchronous"
        return list(da.compute(*array.to_delayed().ravel(), scheduler=scheduler))

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        groups, tasks = zip(*jobs, strict=True)
        pairs = from_chunks(tasks), "ij", self.rows(groups), "ij"
        return self.compute(da.blockwise(self.task(call), "ij", *pairs, **RECORDS))


def _read(table: Table, unit: bool, rows: Array) -> Array:
    x = table.take(rows, axis=0)
    return unit_rows(x) if unit else x


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    limit_threads()
    return function(*arguments)
