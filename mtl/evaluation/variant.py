"""Unpublished variants of an index, for evaluation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from mtl.index import Index
from mtl.model import Pins, Table
from mtl.pipeline.build import Built, build
from mtl.pipeline.serving import serve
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


def build_variant(
    index: Index, stages: RunStage, shelves: Sequence[str], labels: Table | None, pins: Pins | None, size: int = 0
) -> dict[str, Built]:
    """Build some of an index's shelves again from other labels and pins, with lists of at least `size` entries."""
    config = index.config
    neighbors = config.neighbors.model_copy(update={"size": max(size, config.neighbors.size)})
    rerank = config.rerank.model_copy(update={"shelf": tuple(shelves)})
    config = config.model_copy(update={"neighbors": neighbors, "rerank": rerank})
    return build(stages, index.spaces, labels, pins, config, catalogue=index.catalogue)


class Variant(Index):
    """One shelf of a variant, which shows its lists through the same rules and code as the published one."""

    def __init__(self, published: Index, stages: RunStage, built: Built, pins: Pins | None) -> None:
        self._records = serve(stages, built, published.catalogue, pins, published.config) | {"pins": pins}
        super().__init__(published.store, published.manifest, published.shelf, published._among)

    def stored(self, name: str, hint: Any) -> Any:
        return self._records[name] if name in self._records else super().stored(name, hint)
