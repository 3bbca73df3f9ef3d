"""The quality of the default lists, in Markdown. No label reaches the ranking. Exits 1 if a target is missed."""

import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from pathlib import Path

import click
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_moons

import mtl
from benchmarks.labelled import (
    FOLDER,
    Data,
    collection_of,
    collections_in,
    data_options,
    heading,
    lists_of,
    map_of_others,
    measured,
    row,
)
from benchmarks.speed.inputs import Inputs
from jobs.collections_folder import Descriptor
from mtl.model import Array

EMBEDDINGS_TARGET, PRECISION_TARGET, CLASSIC_TARGET, FASHION_TARGET, NEW_ITEMS_TARGET = 53.0, 65.6, 61.5, 57.5, 0.8
FOLDS = 10
# The best of neighbour averaging, k-reciprocal re-ranking, and UDLF's RDPAC and CPRR: see docs/recipe.md.
BEST_PEER = {
    "agnews/minilm": 67.12,
    "banking77/minilm": 60.82,
    "biomedical/minilm": 23.05,
    "cifar100/dinov2": 41.76,
    "cifar100/resnet18": 19.67,
    "cora/features": 29.46,
    "flowers17/dinov2": 96.30,
    "flowers17/resnet18": 52.54,
    "googlenews/minilm": 83.10,
    "omniglot/resnet18": 18.74,
    "stackoverflow/minilm": 61.68,
}
UDLF_FUSION = {
    ("mpeg7/angle_fourier", "mpeg7/centroid_fourier"): 78.26,
    ("soccer/acc", "soccer/bic"): 47.49,
    ("brodatz/las", "brodatz/lbp"): 87.98,
    ("eth80/bic", "eth80/gch"): 49.23,
}


def before_and_after(sets: Iterable[Descriptor]) -> Array:
    heading("set", "MAP, none", "MAP, auto", "P@10, none", "P@10, auto")
    results = []
    for one in sets:
        results.append(np.stack([measured(one, method="none"), measured(one)], axis=1).ravel())
        row(one.name, *results[-1])
    row("mean", *np.mean(results, axis=0))
    return np.array(results)


def from_ranked_lists(sets: list[Descriptor]) -> None:
    ranked = [Descriptor("", lists_of(one, method="none"), "lists", one.labels) for one in sets]
    print(f"\nFrom ranked lists alone, the mean MAP is {np.mean([measured(one)[0] for one in ranked]):.2f}.")


def embeddings(data: Data) -> bool:
    before, after, _, precision = before_and_after(data.embeddings).T
    from_ranked_lists(data.embeddings)
    floors = np.maximum(before, [BEST_PEER.get(one.name, 0) - 0.5 for one in data.embeddings])
    return bool(after.mean() >= EMBEDDINGS_TARGET and precision.mean() >= PRECISION_TARGET and (after >= floors).all())


def classic(data: Data) -> bool:
    before, after, _, _ = before_and_after(data.classic).T
    from_ranked_lists(data.classic)
    return bool(after.mean() >= CLASSIC_TARGET and (after >= before).all())


def fashion(data: Data) -> bool:
    small, large = before_and_after([data.fashion(10_000), data.fashion(70_000)])
    return bool(small[1] >= FASHION_TARGET and large[1] > large[0])


def fusion(data: Data) -> bool:
    heading("pair", "first", "second", "fused", "UDLF's best fusion")
    met = True
    for a, b in combinations(data.classic + data.embeddings, 2):
        if collection_of(a) == collection_of(b):
            first, second, fused = measured(a)[0], measured(b)[0], measured(a, b)[0]
            peer = UDLF_FUSION.get((a.name, b.name), 0)
            row(f"{a.name} + {b.name}", first, second, fused, peer or "")
            met &= fused > max(peer, first - 1, second - 1)
    return met


def noise(data: Data) -> bool:
    heading("values of simulated noise, listed first", "the most MAP that it costs a set")
    alone, met = [measured(one)[0] for one in data.classic], True
    for width in (2, 8, 32, 256):
        random, costs = np.random.default_rng(width), []
        for one, without in zip(data.classic, alone, strict=True):
            useless = Descriptor("", random.normal(size=(len(one.labels), width)), "euclidean", one.labels)
            costs.append(without - measured(useless, one)[0])
        row(width, max(costs))
        met &= max(costs) < 1
    return met


def simulated(name: str, classes: int, members: int, spread: float, copies: int = 1) -> Descriptor:
    random, labels = np.random.default_rng(0), np.arange(classes * members) % classes
    points = random.normal(size=(classes, 32))[labels] + spread * random.normal(size=(len(labels), 32))
    return Descriptor(f"simulated: {name}", np.tile(points, (copies, 1)), "euclidean", np.tile(labels, copies))


def small_sets() -> Iterator[Descriptor]:
    for name, load in (("digits", load_digits), ("wine", load_wine), ("breast cancer", load_breast_cancer)):
        values, labels = load(return_X_y=True)
        yield Descriptor(name, values if name == "digits" else values / values.std(axis=0), "euclidean", labels)
    values, labels = load_digits(return_X_y=True)
    noisy = values + 8 * np.random.default_rng(0).normal(size=values.shape)
    yield Descriptor("digits with simulated noise", noisy, "euclidean", labels)
    points, moons = make_moons(600, noise=0.06, random_state=0)
    yield Descriptor("simulated: two half-moons", points, "euclidean", moons)
    yield simulated("1,000 classes of 2", 1000, 2, 0.7)
    yield simulated("1,000 classes of 3", 1000, 3, 0.7)
    yield simulated("1,000 loose classes of 3", 1000, 3, 1.1)
    yield simulated("50 loose classes of 40", 50, 40, 1.5)
    yield simulated("2 loose classes of 2,000", 2, 2000, 3)
    yield simulated("no class structure", 20, 100, 1000)
    yield simulated("every item 5 times", 30, 20, 1.2, 5)
    yield simulated("every item 25 times", 30, 4, 1.0, 25)


def does_no_harm(sets: Iterable[Descriptor], tolerance: float) -> bool:
    before, after, _, _ = before_and_after(sets).T
    return bool((after >= before - tolerance).all())


def small(_: Data) -> bool:
    return does_no_harm(small_sets(), 0.05)


def _new_item_gains(one: Descriptor, folder: Path) -> tuple[float, float]:
    """The gains in MAP of a tenth of the items, inside the index and held out of it."""
    values, labels, gains = np.asarray(one.values[:]), one.labels, np.zeros(2)
    is_new = np.arange(len(labels)) % FOLDS == 0
    np.save(folder / "kept.npy", values[~is_new])
    for sign, method in ((-1, "none"), (1, "auto")):
        inside = lists_of(one, method=method)[is_new, 1:]
        settings = {"neighbors": {"metric": one.metric}, "rerank": {"method": method}}
        with tempfile.TemporaryDirectory(dir=folder) as output:
            mtl.run({"output": output, "input": {"features": str(folder / "kept.npy")}, **settings})
            outside = mtl.open_index(output).search(values[is_new], top=inside.shape[1])[0]
        gains[0] += sign * map_of_others(inside, labels[is_new], labels, own=1)
        gains[1] += sign * map_of_others(outside, labels[is_new], labels[~is_new])
    return gains[0], gains[1]


def new_items(data: Data) -> bool:
    heading("sets", "mean gain inside", "mean gain held out", "share")
    met, features = True, [one for one in data.classic if one.metric != "precomputed"]
    for name, sets in (("embeddings", data.embeddings), ("classic", features), ("fashion", [data.fashion(10_000)])):
        inside, outside = np.mean([_new_item_gains(one, data.images.work) for one in sets], axis=0)
        row(name, inside, outside, f"{outside / inside:.0%}")
        met &= outside >= NEW_ITEMS_TARGET * inside
    return met


PARTS: dict[str, Callable[[Data], bool]] = {
    part.__name__.replace("_", "-"): part for part in (embeddings, classic, fashion, fusion, noise, small, new_items)
}


@click.command(help=__doc__)
@click.argument("names", metavar="[PART]...", nargs=-1, type=click.Choice([*PARTS, "other"]))
@data_options
@click.option("--other", type=(FOLDER, str), multiple=True, help="More collections, and their metric.")
def main(names: tuple[str, ...], other: tuple[tuple[Path, str], ...], fashion: Path, **folders: tuple[Path]) -> None:
    more = [one for folder, metric in other for one in collections_in([folder], metric)]
    parts = PARTS | {"other": lambda _: not more or does_no_harm(more, 1)}
    with tempfile.TemporaryDirectory() as work:
        data = Data(folders["embeddings"], folders["classic"], Inputs(fashion, Path(work)))
        missed = [name for name in names or parts if not parts[name](data)]
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
