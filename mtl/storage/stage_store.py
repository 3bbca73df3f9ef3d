"""Runs each stage once for given content and settings. Resuming, re-indexing and repair are all this mechanism."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from mtl.errors import DamagedIndexError
from mtl.runtime.code import shaping
from mtl.runtime.runner import Runner
from mtl.storage import chunk_cache, records
from mtl.storage.folder import Folder
from mtl.storage.verify import damage
from mtl.storage.versions import STAGES
from mtl.storage.workspace import BLOCK_RECEIPTS, SCRATCH, StoredWorkspace

Result = TypeVar("Result")
RECEIPT = "receipt.json"
STORING = (StoredWorkspace.__module__, records.__name__)  # the modules that shape how every result is stored
log = logging.getLogger("mtl")


@dataclass
class StageRun:
    """What a run spent under one stage name."""

    name: str
    seconds: float = 0
    reused: bool = True
    resumed_blocks: int = 0


class StageStore:
    """A `RunStage` that keeps results under `root`. With a `lender`, it reuses that one's, and `root` is scratch."""

    def __init__(self, runner: Runner, root: Folder, lender: Folder | None = None) -> None:
        self.runner, self.root, self.lender = runner, root, lender
        self.runs: dict[str, StageRun] = {}
        self.paths: list[str] = []
        self.finished: set[str] = set()  # names
        self.checked: set[str] = set()  # stages whose every chunk was read in this run

    def __call__(self, name: str, stage: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
        started = time.perf_counter()
        key = records.fingerprint([shaping(stage.__module__, *STORING), stage.__qualname__, args, kwargs])
        path, run = f"{STAGES}/{name}-{key}", self.runs.setdefault(name, StageRun(name))
        self.paths.append(path)
        root = self.lender or self.root
        self.runner.progress.start(name)
        try:
            receipt = self._intact_receipt(root, path)
            verb = "reused" if receipt else "done"
            if receipt:
                self.checked.add(path)
            else:
                work = StoredWorkspace(self.runner, self.root, path)
                result = stage(work, *args, **kwargs)
                run.reused, run.resumed_blocks = False, run.resumed_blocks + work.resumed_blocks
                if self.lender:  # it may hold the lender's tables, which a receipt here could not name
                    return result
                receipt = self._seal(work, result)
        finally:
            self.runner.progress.finish()
        seconds = time.perf_counter() - started
        run.seconds += seconds
        self.finished.add(name)
        log.info("%s: %s in %.2f s", name, verb, seconds)
        return records.decode(receipt["result"], get_type_hints(stage)["return"], root)

    def _intact_receipt(self, root: Folder, path: str) -> Any:
        try:
            receipt = records.read_sealed(root / path, RECEIPT)
        except DamagedIndexError:
            return None
        if receipt and (faults := damage(self.runner, records.tables_in(receipt, root))):
            log.warning("repairing %s", faults[0])
            return None
        return receipt

    def _seal(self, work: StoredWorkspace, result: Any) -> Any:
        folder, receipt = self.root / work.path, {"result": records.encode(result, work.put)}
        records.write_sealed(folder, RECEIPT, receipt, durable=False)
        used = {table.path for table in records.tables_in(receipt, self.root)}
        unused = [name for name in work.names if f"{work.path}/{name}" not in used]
        for failure in folder.remove(BLOCK_RECEIPTS, SCRATCH, *unused):
            log.warning("could not remove %s", failure)
        return receipt

    def release(self) -> None:
        """Give back the memory of cached chunks."""
        chunk_cache.clear()
        if self.runner.client:
            with suppress(OSError):  # the scheduler is lost, and that error is on its way
                self.runner.client.run(chunk_cache.clear)
