"""Tasks that need what only the client has: its memory, or a file that the workers cannot reach."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mtl.runtime.runner import Runner, thread_runner
from mtl.runtime.workspace import Workspace


def workers_can(runner: Runner, check: Callable[[], object]) -> bool:
    """Whether a check passes on every worker, raising nothing."""
    answers = runner.client.run(check, on_error="return") if runner.client else {}
    return not any(isinstance(answer, BaseException) for answer in answers.values())


@contextmanager
def on_client(work: Workspace, needed: bool = True) -> Iterator[None]:
    """Run a workspace's tasks on this process's threads. They write to the store, so nothing is sent to workers."""
    runner = work.runner
    if not (needed and runner.client):
        yield
        return
    with thread_runner(progress=runner.progress) as work.runner:
        try:
            yield
        finally:
            work.runner = runner
