"""An index held by one job, with a runner for its stages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mtl.config import Config
from mtl.errors import IndexBusyError, InputError
from mtl.exports.targets import refuse_among_inputs
from mtl.inputs.collection import KINDS, TABLES, named_inputs
from mtl.job.probe import check_workers_see
from mtl.runtime.progress import Progress
from mtl.runtime.runner import open_runner
from mtl.storage import lock, retention
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore
from mtl.storage.store_errors import as_os_errors
from mtl.storage.versions import STAGES, IndexStore

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Held:
    store: IndexStore
    stages: StageStore
    check_lock: Callable[[], None]


def check_outputs(config: Config) -> None:
    inputs = [one for _, _, one in named_inputs(config.input, *KINDS, *TABLES) if isinstance(one, str)]
    for output in filter(None, (config.output, config.export.path)):
        Folder.at(output).require_atomic_writes()
        refuse_among_inputs(Folder.at(output), inputs)


@contextmanager
def holding(config: Config, client: "Client | None", progress: Progress | None, items: int = 0) -> Iterator[Held]:
    """After any failure, finished stages and blocks stay for the next run."""
    check_outputs(config)
    is_new = not Folder.at(config.output).names()
    store, stages = IndexStore.claim(config.output), None
    with lock.writing(store.root) as check_lock, as_os_errors(store.root):  # Zarr reaches the store by itself
        is_new = is_new and store.root.is_local and not (store.root / STAGES).names()
        try:
            with open_runner(config.cluster, client, progress, items) as runner:
                if runner.client:
                    check_workers_see(runner.client, store, config.input)
                    is_new = is_new and bool(config.cluster.workers) and not client  # others' may still be writing
                stages = StageStore(runner, store.root)
                try:
                    yield Held(store, stages, check_lock)
                finally:
                    stages.release()
        except IndexBusyError:
            raise
        except Exception as error:
            paths, finished = (stages.paths, stages.finished) if stages else ([], set())
            with suppress(Exception):  # the store itself may be what failed
                check_lock()
                if is_new and isinstance(error, InputError) and finished <= {"items"}:
                    retention.abandon(store, paths)
                else:
                    retention.keep_attempt(store, paths)
            raise
