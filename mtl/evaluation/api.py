"""`mtl.evaluate`: an index's scores, as `mtl evaluate --json` prints them."""

import os
from dataclasses import dataclass

from mtl.errors import InputError
from mtl.evaluation import evaluate as choice
from mtl.evaluation.by_labels import LabelScores
from mtl.evaluation.by_pins import PinScores
from mtl.evaluation.by_shelf import ShelfScores
from mtl.evaluation.evaluate import Depth, Given
from mtl.evaluation.variant import scratch_stages
from mtl.index import Index, open_index
from mtl.runtime.progress import Progress


@dataclass(frozen=True)
class Scores:
    """`labels` or `pins` is None where there was nothing of that kind to score with."""

    version: int
    items: int
    labels: LabelScores | None
    pins: PinScores | None
    shelves: dict[str, ShelfScores]  # by name; empty where `pins` is None


def evaluate(
    index: Index | str | os.PathLike[str],
    *,
    labels: Given = None,
    pins: Given = None,
    lists: Given = None,
    depth: Depth = None,
    shelf: str | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Score an index's lists by labels and pins that did not build them. The index is not changed.

    `labels` is a table of id and label, `pins` are pins that the index has not seen, and `lists` is another system's
    table of item, rank and neighbor. Each is a path or a data frame. Without the first two, some of the index's own
    are held out. `depth` is how far down MAP looks. Every shelf is scored, unless `shelf` names one.
    """
    index = index if isinstance(index, Index) else open_index(index)
    with scratch_stages(index, progress) as stages:
        found = choice.evaluate(index, stages, labels, pins, lists, depth, shelf)
    if not found.labels and not found.pins:
        raise InputError(f"{index.store.root}: has no labels or boards to score with", "give --labels or --pins")
    return Scores(index.version, len(index), found.labels, found.pins, found.shelves)
