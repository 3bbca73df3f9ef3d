"""Where a stage puts its tables. This one keeps them in memory; the store has its own."""

from collections.abc import Callable, Container, Iterable
from functools import partial
from itertools import chain
from math import ceil
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import dask.array as da
import numpy as np

from mtl.model import Array, Column, Table, spans
from mtl.runtime.memory import OverBudgetError
from mtl.runtime.runner import Runner

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
RowTask = Callable[[slice], tuple[Array, ...]]
Keep = Callable[[Array], Table]
WriteBlock = Callable[[int, tuple[Array, ...]], Any]

STRIP_ROWS = 512
MAX_BLOCK_BYTES = 16 * 2**20
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 256, 16384
BLOCKS_WANTED, MANY_BLOCKS = 16, 64  # large blocks read less for each row, but need so many to keep a cluster busy


def block_rows(count: int, row_bytes: int) -> int:
    """Rows in a block, which is one task and one chunk. It depends on the data alone, so that any run can resume it."""
    most = min(MAX_BLOCK_ROWS, max(MAX_BLOCK_ROWS // 2, ceil(count / MANY_BLOCKS)), MAX_BLOCK_BYTES // row_bytes)
    needed = ceil(count / max(1, most))
    # Each block costs a few milliseconds of storage, so a small job gets few.
    blocks = max(needed, min(BLOCKS_WANTED, ceil(count**0.5 / 10), ceil(count / MIN_BLOCK_ROWS)), 1)
    rows = max(1, ceil(count / (blocks + blocks % 2 * (blocks > 1))))  # an even number keeps two cores busy to the end
    step = 1 << max(0, rows.bit_length() - 6)  # so that it divides into pages
    return ceil(rows / step) * step


def compute_rows(task: RowTask, rows: slice) -> tuple[Array, ...]:
    """Run a row task, in smaller pieces if that is what fits in memory."""
    pieces: list[tuple[Array, ...]] = []
    start, size = rows.start, rows.stop - rows.start
    while start < rows.stop:
        try:
            pieces.append(task(slice(start, min(start + size, rows.stop))))
            start += size
        except OverBudgetError:
            if size == 1:
                raise
            size = (size + 1) // 2
    return pieces[0] if len(pieces) == 1 else tuple(map(np.concatenate, zip(*pieces, strict=True)))


def in_strips(task: RowTask, count: int) -> tuple[Array, ...]:
    """`task` for rows from 0, a few at a time, so that its temporary arrays stay in the CPU's cache."""
    tables: tuple[Array, ...] = ()
    for strip in spans(count, STRIP_ROWS):
        parts = task(strip)
        tables = tables or tuple(np.empty((count, *part.shape[1:]), part.dtype) for part in parts)
        for table, part in zip(tables, parts, strict=True):
            table[strip] = part
    return tables


class Output(NamedTuple):
    """Tables that are being made. `write` runs in tasks, and `finish` gets what those returned."""

    write: WriteBlock
    finish: Callable[[Iterable[Any]], tuple[Table, ...]]
    done: Container[int] = ()  # blocks that an earlier run wrote


class Workspace:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run tasks that return small results."""
        return self.runner.map(task, items)

    def put(self, name: str, array: Array) -> Table:
        """Keep an array that the client holds. A stage may also just return it in its result."""
        return array

    def keeper(self, size: int | None = None) -> Keep:
        """What tasks call to keep an array for later tasks of this stage. `size` is about the bytes of them all."""
        return np.ascontiguousarray

    def clear_scratch(self) -> None:
        """Drop what was kept so far."""

    def fill(
        self, task: RowTask, count: int, block: int | None = None, runs: Iterable[slice] = (), /, **columns: Column
    ) -> tuple[Table, ...]:
        """Make tables of `count` rows. `task(rows)` returns those rows of each, in the order of `columns`.

        Each block is a task of its own, unless `runs` divides the rows into ranges of whole blocks, each read in order
        by one task, as a stream needs.
        """
        block = block or block_rows(count, max(column.row_bytes for column in columns.values()))
        output = self._output(count, block, columns)
        groups = [
            [rows for rows in spans(run.stop, block, run.start) if rows.start // block not in output.done]
            for run in list(runs) or spans(count, block)
        ]
        written = self.map(partial(_fill_blocks, task, output.write, block), filter(None, groups))
        return output.finish(chain.from_iterable(written))

    def store(self, array: da.Array, **columns: Column) -> tuple[Table, ...]:
        """Compute a Dask array that is chunked by rows alone. For several columns, each chunk is a tuple of arrays."""
        output = self._output(len(array), int(array.chunksize[0]), columns)
        numbers = da.arange(array.numblocks[0], chunks=1)[:, None]
        write = self.runner.task(partial(_store_block, output.write))
        written = da.blockwise(write, "ij", array, "ij", numbers, "ij", align_arrays=False, meta=array._meta)
        missing = [number for number in range(array.numblocks[0]) if number not in output.done]
        return output.finish(self.runner.compute(written, missing))

    def _output(self, count: int, block: int, columns: dict[str, Column]) -> Output:
        tables = tuple(np.empty(column.shape(count), column.dtype) for column in columns.values())
        return Output(partial(_copy_block, tables, block), lambda _: tables)


def _fill_blocks(task: RowTask, write: WriteBlock, block: int, blocks: list[slice]) -> list[Any]:
    return [write(rows.start // block, compute_rows(task, rows)) for rows in blocks]


def _store_block(write: WriteBlock, chunk: Array | tuple[Array, ...], number: Array) -> Any:
    return write(number.item(), chunk if isinstance(chunk, tuple) else (chunk,))


def _copy_block(tables: tuple[Array, ...], block: int, number: int, arrays: tuple[Array, ...]) -> None:
    for table, values in zip(tables, arrays, strict=True):
        table[number * block : (number + 1) * block] = values


class RunStage(Protocol):
    """Calls a stage function with a workspace, or returns what an earlier call with equal arguments gave."""

    def __call__(
        self,
        name: str,
        stage: Callable[Concatenate[Workspace, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result: ...


def in_memory(runner: Runner) -> RunStage:
    """Run stages without a store."""

    def run_stage(name: str, stage: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        return stage(Workspace(runner), *args, **kwargs)

    return run_stage
