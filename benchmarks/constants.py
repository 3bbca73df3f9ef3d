"""How much each constant of the default re-ranking matters, and the quality when they are chosen on other data.

Each constant is halved and doubled alone. Then each collection is left out in turn, and scored with the recipe that is
best on the other collections, and with the one in which every constant takes its best value on them.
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

SHARES = "affinities", "profiles", "short_walks", "long_walks", "arrivals"


def searched(run_stage: RunStage, one: Descriptor) -> Searched:
    values = checked_array(one.values[:], "distances" if one.metric == "precomputed" else "features")
    return search(run_stage, [Space(values, one.metric)], Neighbors(search="exact"), 0)[0]  # type: ignore[arg-type]


def quality(run_stage: RunStage, recipe: Recipe, one: Descriptor, found: Searched) -> Array:
    total = sum(getattr(recipe, name) for name in SHARES)  # scores are cut off at 1
    recipe = replace(recipe, **{name: getattr(recipe, name) / total for name in SHARES})
    lists = run_stage("rerank", rank_by_walks, found.nearest, found.space.metric, None, recipe)
    return judged(lists.neighbors[:], one.labels)


def alternatives(value: float) -> list[float]:
    return [value, value // 2 if isinstance(value, int) and value > 10 else value / 2, value * 2]


def best_on(is_used: Array, results: Array) -> int:
    """Of some recipes' results on all sets, the one with the highest mean MAP on those that are used."""
    return int(results[:, is_used, 0].mean(axis=1).argmax())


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
            tried[name] = np.array([shipped, *others])

        every, collections = np.concatenate(list(tried.values())), np.array(list(map(collection_of, sets)))
        best_recipe, best_values = np.empty_like(shipped), np.empty_like(shipped)
        for place, one in enumerate(sets):
            pick = partial(best_on, collections != collections[place])
            chosen = {name: alternatives(value)[pick(tried[name])] for name, value in asdict(RECIPE).items()}
            best_recipe[place] = every[pick(every), place]
            best_values[place] = quality(run_stage, Recipe(**chosen), one, found[place])  # type: ignore[arg-type]
    heading("constants", "MAP, embeddings", "MAP, classic", "P@10, embeddings")
    for name, results in (
        ("as shipped", shipped),
        ("the best recipe on the other collections", best_recipe),
        ("each constant's best value on them, all at once", best_values),
    ):
        row(name, *means(results), results[:split, 1].mean())


if __name__ == "__main__":
    main()
