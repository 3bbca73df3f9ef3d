"""Fills tables from a stream, where a block is cheap only straight after the one before it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from mtl.runtime.runner import Item, Result, Runner
from mtl.runtime.workspace import Workspace


class _GroupingRunner(Runner):
    def __init__(self, runner: Runner, groups: Sequence[slice]) -> None:
        super().__init__(runner.budget, runner.progress, runner.client)
        self.groups = groups

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        blocks = list(items)
        results = super().map(partial(_run_each, task), [blocks[group] for group in self.groups])
        return [result for group in results for result in group]


def _run_each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [task(item) for item in items]


@contextmanager
def in_order(work: Workspace, spans: Sequence[slice], block: int) -> Iterator[None]:
    """Within this, `work.fill` gives all the blocks of a span of rows to one task. Each still resumes by itself."""
    runner = work.runner
    work.runner = _GroupingRunner(runner, [slice(span.start // block, -(-span.stop // block)) for span in spans])
    try:
        yield
    finally:
        work.runner = runner
