"""Unpublished variants of an index, for evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from mtl.index import Index
from mtl.runtime.progress import Progress
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import RunStage
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore


@contextmanager
def scratch_stages(index: Index, progress: Progress | None = None) -> Iterator[RunStage]:
    """A stage runner for `mtl.pipeline.build` that reuses the index's stages and writes only to a temporary folder.

    Its tables can be read until the block ends.
    """
    with TemporaryDirectory(prefix="mtl-") as folder, thread_runner(progress=progress) as runner:
        yield StageStore(runner, Folder.at(folder), lender=index.store.root)
