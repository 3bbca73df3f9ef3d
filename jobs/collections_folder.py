"""What the re-ranking paper's experiments share: their settings, and a folder of labelled collections."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import mtl
from mtl.config import Columns
from mtl.errors import InputError
from mtl.evaluation.measures import Hits
from mtl.inputs.items import read_items
from mtl.inputs.new_items import read_features
from mtl.inputs.sources import locate
from mtl.model import Array


@dataclass(frozen=True)
class Descriptor:
    name: str
    values: Array
    metric: str
    labels: Array

    def hits(self, **settings: Any) -> Hits:
        """Rank with these keywords of `mtl.rerank`, and judge the lists."""
        return Hits.of(mtl.rerank(self.values, metric=self.metric, **settings)[0], self.labels)


def descriptors(folder: Path, metric: str, pattern: str = "*/*") -> Iterator[Descriptor]:
    """Each COLLECTION/NAME.npy that matches, labelled by the items.csv beside it. distances.npy is a square matrix."""
    paths = sorted(folder.glob(f"{pattern}.npy"))
    if not paths:
        raise InputError(f"{folder}: holds no {pattern}.npy")
    for path in paths:
        items = path.with_name("items.csv")
        labels, (values, _) = read_items(locate(str(items)), Columns()).labels, read_features(str(path))
        if labels is None or len(labels) != len(values):
            raise InputError(f"{items}: needs a label column, and a row for each of the {len(values)} in {path.name}")
        own_metric = "precomputed" if path.stem == "distances" else metric
        yield Descriptor(f"{path.parent.name}/{path.stem}", values, own_metric, np.asarray(labels[:]))
