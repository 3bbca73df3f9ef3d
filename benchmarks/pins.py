"""Related items on collections with real pins, beside the peers, in Markdown. Exits 1 if a target is missed.

python -m benchmarks.pins --data FOLDER [quality] [noise] [steadiness] [speed]

FOLDER holds collections, each with features.npy, items.csv (id, and perhaps label) and pins.csv or pins.csv.gz.
Lists come from `mtl.run`, by cosine, and no label reaches it. It needs pandas and implicit.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import faiss
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

import mtl
from benchmarks.related.held_out import TOP, Collection, Scores, Trial, board_matrix
from benchmarks.related.peers import cosine, factors, first_ten, peers
from benchmarks.related.simulated import simulated_pins
from benchmarks.speed.measure import timed
from mtl.model import Array

Row = tuple[str, str, str, bool]  # what, measured, target, met
Collections = dict[str, Collection]
NAMES = ("online-retail", "goodbooks", "movielens", "cora", "amazon-scientific")
SHELVES = ("related", "similar", "together")


def written(collection: Collection, pins: pd.DataFrame | None, folder: str, metric: str = "cosine") -> dict[str, Any]:
    """The settings of a job on these files."""
    given = {"features": f"{folder}/features.npy", "items": f"{folder}/items.csv"}
    np.save(given["features"], collection.features)
    pd.DataFrame({"id": collection.ids}).to_csv(given["items"], index=False)
    if pins is not None:
        given["pins"] = f"{folder}/pins.csv"
        pins.assign(item=collection.ids[pins["item"]]).to_csv(given["pins"], index=False)
    return {"output": f"{folder}/index", "input": given, "neighbors": {"metric": metric}}


def lists_of(collection: Collection, pins: pd.DataFrame | None, metric: str = "cosine", **rerank: Any) -> Array:
    with TemporaryDirectory() as folder:
        result = mtl.run(written(collection, pins, folder, metric) | {"rerank": rerank})
        return mtl.open_index(result["output"]).neighbors[:, 1 : TOP + 1]


def at_least(what: str, value: float, target: float) -> Row:
    return what, f"{value:.3f}", f"{target:.3g} or more", bool(value >= target)


def label_share(lists: Array, labels: Array) -> float:
    return float(100 * ((labels[lists] == labels[:, None]) & (lists >= 0)).mean())


def quality(collections: Collections, splits: int, all_peers: bool) -> Iterator[Row]:
    found: dict[tuple[str, int, str], Scores] = {}
    for name, collection in collections.items():
        for seed in range(splits):
            trial = Trial(collection, seed)
            with threadpool_limits(1, "blas"):
                for peer, scorer in peers(collection.features, board_matrix(trial.pins, trial.count), all_peers):
                    found[name, seed, peer] = trial.score(first_ten(scorer, trial.queries))
            for shelf in SHELVES:
                found[name, seed, shelf] = trial.score(lists_of(collection, trial.pins, shelf=shelf)[trial.queries])
    table = pd.DataFrame(list(found.values()), pd.MultiIndex.from_tuples(found))
    table = table.groupby(level=[0, 2], sort=False).mean().stack().unstack(1, sort=False)
    print(f"| collection | measure | {' | '.join(table.columns)} |\n{'|---' * (2 + table.shape[1])}|")
    for names, row in table.iterrows():
        print(f"| {' | '.join(names)} | {' | '.join(f'{value:.1f}' for value in row)} |")
    recall, tail, new, spread = (table.xs(measure, level=1) for measure in Scores._fields)
    for measure, values, target in (("recall", recall, 1.05), ("tail", tail, 1.22)):
        ratios = values["related"] / values["hybrid"]
        yield at_least(f"{measure} over the hybrid's, geometric mean", np.exp(np.log(ratios).mean()), target)
        yield at_least(f"{measure} over the hybrid's, least", ratios.min(), 0.9)
    yield at_least("new items' recall over content's, least", (new["related"] / new["content"]).min(), 1.1)
    yield at_least("spread over the hybrid's, least", (spread["related"] / spread["hybrid"]).min(), 2 / 3)
    yield at_least("`similar`: recall over content's, least", (recall["similar"] / recall["content"]).min(), 1)
    for name, collection in collections.items():
        if (labels := collection.labels) is not None:
            plain = first_ten(cosine(collection.features), np.arange(len(labels)))
            content = max(label_share(lists, labels) for lists in (plain, lists_of(collection, None)))
            share = label_share(lists_of(collection, collection.pins, shelf="similar"), labels)
            yield at_least(f"`similar`, {name}: percent with the item's label, against content", share, content)


def noise(collections: Collections) -> Iterator[Row]:
    for name, collection in collections.items():
        trial, random = Trial(collection, 0), np.random.default_rng(0).normal(size=collection.features.shape)
        real, noisy = (
            trial.score(lists_of(each, trial.pins)[trial.queries])
            for each in (collection, replace(collection, features=random.astype(np.float32)))
        )
        yield at_least(f"{name}: recall with its features over that with noise", real.recall / noisy.recall, 1)
    pixels, labels = load_digits(return_X_y=True)
    pins = simulated_pins(labels, 0, 5)
    digits = Collection(pixels, np.arange(len(labels)), labels, pd.DataFrame({"item": pins.item, "board": pins.board}))
    alone = label_share(lists_of(digits, None, "euclidean"), labels)
    for what, table in (("boards", digits.pins), ("boards with users", digits.pins.assign(user=pins.user))):
        change = label_share(lists_of(digits, table, "euclidean"), labels) - alone
        yield at_least(f"digits, simulated random {what}: change of precision at 10", change, -0.5)


def steadiness(collections: Collections) -> Iterator[Row]:
    for name, collection in collections.items():
        rng, pins = np.random.default_rng(0), collection.pins
        lists, rows = lists_of(collection, pins), rng.permutation(len(collection.ids))
        shuffled = replace(collection, features=collection.features[rows], ids=collection.ids[rows])
        moved = lists_of(shuffled, pins.assign(item=np.argsort(rows)[pins["item"]]).sample(frac=1, random_state=0))
        yield at_least(f"{name}: equal top tens in another row order", (rows[moved] == lists[rows]).all(1).mean(), 0.99)
        before = lists_of(collection, pins[rng.random(len(pins)) > 0.01])
        yield at_least(
            f"{name}: entries kept by 1% more pins", (before[..., None] == lists[:, None]).any(2).mean(), 0.9
        )


def speed(collections: Collections) -> Iterator[Row]:
    """Both start from the same files, and end with 200 neighbours for each item."""

    def by_als(settings: dict[str, Any]) -> None:
        ids, pins = (pd.read_csv(settings["input"][part], dtype=str) for part in ("items", "pins"))
        boards = board_matrix(pins.assign(item=pd.Index(ids["id"]).get_indexer(pins["item"])), len(ids))
        with threadpool_limits(1, "blas"):
            vectors = np.ascontiguousarray(factors(AlternatingLeastSquares, boards), np.float32)
        faiss.normalize_L2(vectors)
        faiss.knn(vectors, vectors, 200, faiss.METRIC_INNER_PRODUCT)

    for name, collection in collections.items():
        times = []
        for _ in range(3):
            with TemporaryDirectory() as folder:
                settings = written(collection, collection.pins, folder)
                times.append([timed(partial(job, settings))[1] for job in (mtl.run, by_als)])
        ours, theirs = np.min(times, axis=0)
        measured, is_target = f"{ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f}x", name == "goodbooks"
        what = f"{name}: a whole run, against implicit's ALS and an exact faiss search"
        yield what, measured, "2x" * is_target, ours <= 2 * theirs or not is_target


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["quality", "noise", "steadiness", "speed"]))
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", "names", multiple=True, default=NAMES, help="A collection in FOLDER; may be repeated.")
@click.option("--splits", default=3, help="Hold-outs to average over.")
@click.option("--all-peers/--quick-peers", default=True, help="With or without EASE, Swing and implicit's models.")
def main(parts: tuple[str, ...], data: Path, names: tuple[str, ...], splits: int, all_peers: bool) -> None:
    collections = {name: Collection.read(data / name) for name in names}
    runs: dict[str, Any] = {"quality": partial(quality, splits=splits, all_peers=all_peers)}
    runs |= {"noise": noise, "steadiness": steadiness, "speed": speed}
    rows = [row for part in parts or runs for row in runs[part](collections)]
    print("\n| what | measured | target | met |\n|---|---|---|---|")
    for what, measured, target, met in rows:
        print(f"| {what} | {measured} | {target} | {('yes' if met else 'no') if target else ''} |")
    sys.exit(not all(met for *_, met in rows))


if __name__ == "__main__":
    main()
