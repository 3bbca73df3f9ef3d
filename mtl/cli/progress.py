"""Shows a running job's progress."""

import logging
import time

from mtl.runtime.progress import Progress

LINE_SECONDS = 30
log = logging.getLogger("mtl")


class Lines(Progress):
    """A log line now and then during a long stage."""

    stage, last = "", 0.0

    def start(self, stage: str) -> None:
        self.stage, self.last = stage, time.monotonic()

    def advance(self, done: int, total: int) -> None:
        if self.stage and time.monotonic() - self.last > LINE_SECONDS:
            log.info("%s: %d of %d tasks", self.stage, done, total)
            self.last = time.monotonic()

    def finish(self) -> None:
        self.stage = ""


class Bars(Progress):
    """A bar for the present stage, which gives way to the stage's log line."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = (
            "{task.description}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        self.bars = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    def start(self, stage: str) -> None:
        self.bars.add_task(stage, total=None)
        self.bars.start()

    def advance(self, done: int, total: int) -> None:
        for task in self.bars.task_ids:
            self.bars.update(task, completed=done, total=total)

    def finish(self) -> None:
        self.bars.stop()
        for task in self.bars.task_ids:
            self.bars.remove_task(task)
