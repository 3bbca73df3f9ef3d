"""`mtl compare`: read a config's inputs, run the embedding experiment, and keep the result beside the index."""

from typing import Any

from mtl.config import Config
from mtl.errors import InputError
from mtl.evaluation.compare import compare
from mtl.evaluation.compare_wording import ATTACHMENT
from mtl.inputs.collection import load_collection
from mtl.job.holding import holding
from mtl.runtime.progress import Progress
from mtl.storage.versions import input_hashes


def run_comparison(
    config: Config, splits: int, train: int, descriptor: int = 1, progress: Progress | None = None
) -> dict[str, Any]:
    """Inputs go through the index's own stages, so that a run before or after reads them only once."""
    if not 1 <= descriptor <= config.input.descriptors:
        raise InputError(f"there is no descriptor {descriptor}; the config has {config.input.descriptors}")
    with holding(config, None, progress) as held:
        collection, runner = load_collection(config, held.stages), held.stages.runner
        labels = None if collection.catalogue.labels is None else collection.catalogue.labels[:]
        space = collection.spaces[descriptor - 1]
        runner.progress.start("compare")
        try:
            result = compare(
                space, labels, collection.pins, config.embed, runner, splits=splits, train=train, seed=config.seed
            )
        finally:
            runner.progress.finish()
        held.store.attach(ATTACHMENT, {"inputs": input_hashes(collection.describe()), "result": result})
    return result
