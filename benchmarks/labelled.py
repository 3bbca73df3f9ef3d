"""What the benchmarks of content lists share: labelled collections from folders, their scores, and Markdown tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import numpy as np

import mtl
from benchmarks.speed.inputs import Inputs
from jobs.collections_folder import Descriptor, descriptors
from mtl.evaluation.measures import Hits
from mtl.model import Array

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each folder is one collection, NAME.npy beside an items.csv with labels, or holds several such."""
    for option in (
        click.option("--embeddings", type=FOLDER, multiple=True, help="Collections to compare by cosine."),
        click.option("--classic", type=FOLDER, multiple=True, help="Collections to compare by Manhattan distance."),
        click.option("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="Its four files."),
    ):
        command = option(command)
    return command


def collections_in(folders: Iterable[Path], metric: str) -> list[Descriptor]:
    return [
        one
        for folder in folders
        for one in descriptors(folder, metric, "*" if (folder / "items.csv").exists() else "*/*")
    ]


@dataclass
class Data:
    embedding_folders: tuple[Path, ...]
    classic_folders: tuple[Path, ...]
    images: Inputs

    @cached_property
    def embeddings(self) -> list[Descriptor]:
        if not self.embedding_folders:
            raise click.UsageError("this needs --embeddings")
        return collections_in(self.embedding_folders, "cosine")

    @cached_property
    def classic(self) -> list[Descriptor]:
        if not self.classic_folders:
            raise click.UsageError("this needs --classic")
        return collections_in(self.classic_folders, "manhattan")

    def fashion(self, count: int, width: int = 32) -> Descriptor:
        features = np.load(self.images.features(count, width))
        return Descriptor(f"Fashion-MNIST, {count:,}", features, "euclidean", self.images.labels(count))


def collection_of(one: Descriptor) -> str:
    return one.name.split("/")[0]


def lists_of(*parts: Descriptor, **settings: Any) -> Array:
    return mtl.rerank([part.values for part in parts], metric=[part.metric for part in parts], **settings)[0]


def judged(lists: Array, labels: Array) -> Array:
    """MAP at the lists' depth with the query as its own first hit, and precision at 10 without it."""
    hits = Hits.of(lists, labels)
    return np.array([hits.average_precision().mean(), 100 * hits.found[:, 1:11].mean()])


def measured(*parts: Descriptor, **settings: Any) -> Array:
    return judged(lists_of(*parts, **settings), parts[0].labels)


def map_of_others(lists: Array, wanted: Array, labels: Array, own: int = 0) -> float:
    """MAP of lists without their queries, whose labels are `wanted`. `own` is 1 where `labels` counts the query."""
    sizes = np.bincount(labels, minlength=wanted.max() + 1)[wanted] - own
    return float(Hits(labels[lists] == wanted[:, None], np.maximum(sizes, 1)).average_precision().mean())


def row(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
