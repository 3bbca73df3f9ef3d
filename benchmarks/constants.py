"""How much each constant of the default re-ranking matters, and the quality when they are chosen on other data.

Each constant is halved and doubled alone. Then each collection is left out in turn: every constant takes the best of
its three values on the other collections, and the collection is scored with that recipe.
"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.labelled import Data, collection_of, data_options, heading, judged, row
from benchmarks.speed.inputs import Inputs
from jobs.collections_folder import Descriptor
from mtl.config import Neighbors
from mtl.inputs.checks import checked_array
from mtl.model import Array, Searched, Space
from mtl.pipeline.ranking import search
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import RunStage, in_memory
from mtl.walks.recipe import RECIPE, Recipe
from mtl.walks.stage import rank_by_walks


def searched(run_stage: RunStage, one: Descriptor) -> Searched:
    values = checked_array(one.values[:], "distances" if one.metric == "precomputed" else "features")
    return search(run_stage, [Space(values, one.metric)], Neighbors(search="exact"), 0)[0]  # type: ignore[arg-type]


def quality(run_stage: RunStage, recipe: Recipe, one: Descriptor, found: Searched) -> Array:
    lists = run_stage("rerank", rank_by_walks, found.nearest, found.space.metric, None, recipe)
    return judged(lists.neighbors[:], one.labels)


def alternatives(value: float) -> list[float]:
    return [value, value // 2 if isinstance(value, int) and value > 10 else value / 2, value * 2]


@click.command(help=__doc__)
@data_options
def main(embeddings: tuple[Path, ...], classic: tuple[Path, ...], fashion: Path) -> None:
    data = Data(embeddings, classic, Inputs(fashion, Path()))
    sets, split = data.embeddings + data.classic, len(data.embeddings)
    with thread_runner() as runner:
        run_stage = in_memory(runner)
        found = [searched(run_stage, one) for one in sets]

        def on_all(recipe: Recipe) -> Array:
            return np.array(list(map(partial(quality, run_stage, recipe), sets, found)))

        def means(results: Array) -> tuple[float, ...]:
            return results[:split, 0].mean(), results[split:, 0].mean()

        shipped, tried = on_all(RECIPE), {}
        heading("constant", "value", "halved: embeddings", "classic", "doubled: embeddings", "classic")
        for name, value in asdict(RECIPE).items():
            others = [on_all(replace(RECIPE, **{name: other})) for other in alternatives(value)[1:]]  # type: ignore[arg-type]
            row(f"`{name}`", f"{value:g}", *(f"{change:+.2f}" for one in others for change in means(one - shipped)))
            tried[name] = np.array([shipped, *others])[:, :, 0]

        left_out, collections = np.empty_like(shipped), np.array(list(map(collection_of, sets)))
        for place, one in enumerate(sets):
            best = {
                name: maps[:, collections != collections[place]].mean(axis=1).argmax() for name, maps in tried.items()
            }
            chosen = {name: alternatives(value)[best[name]] for name, value in asdict(RECIPE).items()}
            left_out[place] = quality(run_stage, Recipe(**chosen), one, found[place])
    heading("constants", "MAP, embeddings", "MAP, classic", "P@10, embeddings")
    for name, results in (("as shipped", shipped), ("chosen without the collection", left_out)):
        row(name, *means(results), results[:split, 1].mean())


if __name__ == "__main__":
    main()
