"""Speed of `gist`, and quality of the descriptors on labelled images. Exits 1 if a target is missed.

python -m benchmarks.descriptors [--data FOLDER]

FOLDER holds soccer/ (items.csv, images/) and mpeg7/ (items.csv, images.zip); an item's id names its image.
"""

import csv
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from PIL import Image
from scipy import fft
from skimage import data as samples

import mtl
from mtl.descriptors.gist import GRID, SIDE, filter_bank, gist, normalise_contrast
from mtl.descriptors.registry import BUILT_IN
from mtl.evaluation.measures import mean_average_precision
from mtl.runtime.threads import limited_threads

# Images, depth of the lists, and descriptors.
COLLECTIONS = {"soccer": ("images", 280, ("gch", "bic", "acc")), "mpeg7": ("images.zip", 200, ("shape",))}
MAP_TARGETS = {("bic", "auto"): 47.37, ("shape", "none"): 74}


def milliseconds(describe: Callable[[Image.Image], object], image: Image.Image, repeats: int = 20) -> float:
    describe(image)
    start = time.process_time()
    for _ in range(repeats):
        describe(image)
    return 1000 * (time.process_time() - start) / repeats


def gist_is_fast() -> bool:
    gains = [gain.astype(np.float32) for _, gain in filter_bank()]

    def plain_bank(image: Image.Image) -> object:
        spectrum, cell = fft.fft2(normalise_contrast(image)), SIDE // GRID
        return [abs(fft.ifft2(spectrum * gain)).reshape(3, GRID, cell, GRID, cell).mean(axis=(2, 4)) for gain in gains]

    image = Image.fromarray(samples.astronaut())
    with limited_threads():
        ours, plain = milliseconds(gist, image), milliseconds(plain_bank, image)
    print(f"gist: {ours:.1f} ms of CPU an image; a plain FFT filter bank: {plain:.1f} ms")
    return ours < max(30, plain / 2)


def lists_are_good(folder: Path, images: str, depth: int, names: tuple[str, ...]) -> bool:
    with (folder / "items.csv").open(newline="") as file:
        items = list(csv.DictReader(file))
    labels, met = np.array([item["label"] for item in items]), True
    for name in names:
        descriptor = BUILT_IN[name]
        features = np.array([descriptor.describe(folder / images / item["id"]) for item in items])
        for method in ("none", "correlation-graph", "auto"):
            lists, _ = mtl.rerank(features, metric=descriptor.metric, size=depth, method=method)
            score, target = mean_average_precision(lists, labels), MAP_TARGETS.get((name, method), 0)
            print(
                f"{folder.name} {name} {method}: MAP {score:.2f} at depth {depth}", f"(target {target})" * bool(target)
            )
            met &= score >= target
    return met


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path | None) -> None:
    met = [gist_is_fast()]
    if data:
        met += [lists_are_good(data / name, *collection) for name, collection in COLLECTIONS.items()]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
