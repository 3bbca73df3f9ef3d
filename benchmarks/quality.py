"""The quality of the default lists, in Markdown. No label reaches the ranking. Exits 1 if a target is missed.

python -m benchmarks.quality [PART]... [--data FOLDER] [--fashion FOLDER] [--deep FOLDER]

--data and --deep hold collections: COLLECTION/NAME.npy beside an items.csv with labels. The first are compared by
Manhattan distance, the second by cosine. --fashion holds Fashion-MNIST's four files.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

import mtl
from benchmarks.speed.inputs import Inputs
from jobs.collections_folder import Descriptor, descriptors
from mtl.evaluation.measures import Hits, mean_average_precision, precision_at
from mtl.model import Array

MEAN_TARGET, FASHION_TARGET, HELD_OUT_TARGET, FOLDS = 61.0, 56.5, 0.8, 10
UDLF_FUSION = {
    ("mpeg7/angle_fourier", "mpeg7/centroid_fourier"): 78.26,
    ("soccer/acc", "soccer/bic"): 47.49,
    ("brodatz/las", "brodatz/lbp"): 87.98,
    ("eth80/bic", "eth80/gch"): 49.23,
}


@dataclass
class Data:
    folder: Path | None
    deep: Path | None
    images: Inputs

    @cached_property
    def sets(self) -> list[Descriptor]:
        if self.folder is None:
            raise click.UsageError("this part needs --data")
        return list(descriptors(self.folder, "manhattan"))

    def fashion(self, count: int) -> Descriptor:
        features = np.load(self.images.features(count))
        return Descriptor(f"Fashion-MNIST, {count:,}", features, "euclidean", self.images.labels(count))


def row(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def lists_of(*parts: Descriptor, **settings: Any) -> Array:
    return mtl.rerank([part.values for part in parts], metric=[part.metric for part in parts], **settings)[0]


def measured(*parts: Descriptor, **settings: Any) -> Array:
    """MAP at 200 and precision at 5."""
    lists = lists_of(*parts, **settings)
    return np.array([mean_average_precision(lists, parts[0].labels), precision_at(lists, parts[0].labels, 5)])


def before_and_after(sets: Iterator[Descriptor] | list[Descriptor]) -> Array:
    heading("set", "MAP, none", "MAP, auto", "P@5, none", "P@5, auto")
    results = []
    for one in sets:
        results.append(np.stack([measured(one, method="none"), measured(one)], axis=1).ravel())
        row(one.name, *results[-1])
    return np.array(results)


def single(data: Data) -> bool:
    results = before_and_after(data.sets)
    means = results.mean(axis=0)
    row("mean", *means)
    ranked = [Descriptor("", lists_of(one, method="none"), "lists", one.labels) for one in data.sets]
    print(f"\nFrom ranked lists alone, the mean MAP is {np.mean([measured(one)[0] for one in ranked]):.2f}.")
    return bool(means[1] >= MEAN_TARGET and means[3] > means[2] and (results[:, 1] >= results[:, 0]).all())


def fashion(data: Data) -> bool:
    small, large = before_and_after([data.fashion(10_000), data.fashion(70_000)])
    return small[1] >= FASHION_TARGET and large[1] > large[0]


def fusion(data: Data) -> bool:
    heading("pair", "first", "second", "fused", "UDLF's best fusion")
    alone, met = {one.name: measured(one)[0] for one in data.sets}, True
    for a, b in combinations(data.sets, 2):
        if a.name.split("/")[0] == b.name.split("/")[0]:
            fused, peer = measured(a, b)[0], UDLF_FUSION.get((a.name, b.name), 0)
            row(f"{a.name} + {b.name}", alone[a.name], alone[b.name], fused, peer or "")
            met &= fused > max(peer, alone[a.name] - 1, alone[b.name] - 1)
    heading("values of simulated noise", "the most MAP that it costs a set")
    for width in (2, 8, 32, 256):
        random, costs = np.random.default_rng(width), []
        for one in data.sets:
            noise = Descriptor("", random.normal(size=(len(one.labels), width)), "euclidean", one.labels)
            costs.append(alone[one.name] - measured(noise, one)[0])
        row(width, max(costs))
        met &= max(costs) < 1
    return met


def simulated(name: str, classes: int, members: int, spread: float, copies: int = 1) -> Descriptor:
    random, labels = np.random.default_rng(0), np.arange(classes * members) % classes
    points = random.normal(size=(classes, 32))[labels] + spread * random.normal(size=(len(labels), 32))
    return Descriptor(f"simulated: {name}", np.tile(points, (copies, 1)), "euclidean", np.tile(labels, copies))


def other_sets(data: Data) -> Iterator[Descriptor]:
    for name, load in (("digits", load_digits), ("wine", load_wine), ("breast cancer", load_breast_cancer)):
        values, labels = load(return_X_y=True)
        yield Descriptor(name, values if name == "digits" else values / values.std(axis=0), "euclidean", labels)
    values, labels = load_digits(return_X_y=True)
    noisy = values + 8 * np.random.default_rng(0).normal(size=values.shape)
    yield Descriptor("digits with simulated noise", noisy, "euclidean", labels)
    yield from descriptors(data.deep, "cosine") if data.deep else ()
    yield simulated("1,000 classes of 2", 1000, 2, 0.7)
    yield simulated("1,000 classes of 3", 1000, 3, 0.7)
    yield simulated("1,000 loose classes of 3", 1000, 3, 1.1)
    yield simulated("50 loose classes of 40", 50, 40, 1.5)
    yield simulated("no class structure", 20, 100, 1000)
    yield simulated("every item 5 times", 30, 20, 1.2, 5)
    yield simulated("every item 25 times", 30, 4, 1.0, 25)


def other(data: Data) -> bool:
    results = before_and_after(other_sets(data))
    return bool((results[:, 1] >= results[:, 0] - 0.05).all())


def _precision(lists: Array, wanted: Array, labels: Array, own: int) -> float:
    """MAP of lists without their queries; `own` is 1 where `labels` counts the query."""
    sizes = np.bincount(labels, minlength=wanted.max() + 1)[wanted] - own
    return float(Hits(labels[lists] == wanted[:, None], np.maximum(sizes, 1)).average_precision().mean())


def _held_out_gains(one: Descriptor, folder: Path) -> tuple[float, float, float]:
    """The gains of items inside the index and held out of it, a tenth at a time, and seconds a query."""
    values, labels, gains, seconds = np.asarray(one.values[:]), one.labels, np.zeros(2), 0.0
    for sign, method in ((-1, "none"), (1, "auto")):
        inside = lists_of(one, method=method)[:, 1:]
        for fold in range(FOLDS):
            is_new = np.arange(len(labels)) % FOLDS == fold
            np.save(folder / "kept.npy", values[~is_new])
            settings = {"neighbors": {"metric": one.metric}, "rerank": {"method": method}}
            with tempfile.TemporaryDirectory(dir=folder) as output:
                mtl.run({"output": output, "input": {"features": str(folder / "kept.npy")}, **settings})
                started = time.perf_counter()
                outside = mtl.open_index(output).search(values[is_new], top=inside.shape[1])[0]
                seconds = (time.perf_counter() - started) / is_new.sum()
            gains[0] += sign * _precision(inside[is_new], labels[is_new], labels, 1) / FOLDS
            gains[1] += sign * _precision(outside, labels[is_new], labels[~is_new], 0) / FOLDS
    return gains[0], gains[1], seconds


def held_out(data: Data) -> bool:
    heading("set", "gain inside", "gain held out", "share", "ms a query")
    met = True
    for one in [*(one for one in data.sets if one.metric != "precomputed"), data.fashion(10_000)]:
        inside, outside, seconds = _held_out_gains(one, data.images.work)
        row(one.name, inside, outside, f"{outside / inside:.0%}", 1000 * seconds)
        met &= outside >= HELD_OUT_TARGET * inside and seconds < 0.005
    return met


PARTS: dict[str, Callable[[Data], bool]] = {
    part.__name__.replace("_", "-"): part for part in (single, fashion, fusion, other, held_out)
}
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("names", metavar="[PART]...", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", type=FOLDER)
@click.option("--deep", type=FOLDER)
@click.option("--fashion", "images", type=click.Path(path_type=Path), default="/usr/share/datasets/fashion-mnist")
def main(names: tuple[str, ...], data: Path | None, deep: Path | None, images: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        sources = Data(data, deep, Inputs(images, Path(work)))
        missed = [name for name in names or PARTS if not PARTS[name](sources)]
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
