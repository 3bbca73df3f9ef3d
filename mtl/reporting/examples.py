"""Picks the queries that the report shows, and makes their thumbnails."""

import base64
import io
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtl.descriptors.images import open_image
from mtl.errors import InputError
from mtl.evaluation.by_labels import Judged
from mtl.evaluation.lists import ListView
from mtl.index import Index
from mtl.model import Array

TOP, PER_GROUP, THUMBNAIL_SIDE = 10, 4, 144
SAMPLE = 2_000
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Card:
    id: str
    label: str | None
    image: str | None  # a data: URL
    mark: str  # "hit" or "miss" by labels, "new" without them, or nothing


@dataclass(frozen=True)
class Example:
    query: Card
    before: list[Card]
    after: list[Card]


@dataclass(frozen=True)
class Gallery:
    groups: dict[str, list[Example]]
    replaced: float  # the percentage of the first ten neighbours that re-ranking replaced
    unreadable: list[str]  # why each image that is missing is


def gallery(index: Index, lists: tuple[ListView, ListView], judged: Judged | None) -> Gallery:
    rng = np.random.default_rng(index.config.seed)
    queries = judged.queries if judged else rng.choice(len(index), min(len(index), SAMPLE), replace=False)
    whole = judged.lists if judged else [view.of(queries, TOP + 1) for view in lists]
    before, after = (found[:, 1 : TOP + 1] for found in whole)
    new = (after[:, :, None] != before[:, None, :]).all(axis=2)
    if judged:
        hits = [(judged.labels[found] == judged.labels[queries, None]).sum(axis=1) for found in (before, after)]
        gain = hits[1] - hits[0] + (judged.after - judged.before) / 200  # average precision only breaks ties
        chosen = {"Most improved": _highest(gain), "Most harmed": _highest(-gain)}
    else:
        chosen = {"Most changed": _highest(new.sum(axis=1))}
    chosen["Drawn at random"] = rng.permutation(len(queries))[:PER_GROUP]
    cards = _Cards(index, judged)
    groups = {
        title: [cards.example(queries[place], before[place], after[place]) for place in places]
        for title, places in chosen.items()
        if len(places)
    }
    if cards.unreadable:
        log.warning("%d images could not be shown, such as %s", len(cards.unreadable), cards.unreadable[0])
    return Gallery(groups, float(100 * new.sum() / max(new.size, 1)), cards.unreadable)


def _highest(values: Array) -> Array:
    places = np.argsort(-values, kind="stable")[:PER_GROUP]
    return places[values[places] > 0]


class _Cards:
    def __init__(self, index: Index, judged: Judged | None) -> None:
        self.catalogue, self.judged = index.catalogue, judged
        self.folder = Path(index.config.input.items or "").parent
        self.thumbnails: dict[int, str | None] = {}
        self.unreadable: list[str] = []

    def example(self, query: int, before: Array, after: Array) -> Example:
        def mark(row: int) -> str:
            if self.judged is None:
                return "" if row in before else "new"
            own, other = self.judged.labels[[query, row]]
            return "" if other < 0 else "hit" if other == own else "miss"

        lists = ([self._card(row, mark(row)) for row in found.tolist()] for found in (before, after))
        return Example(self._card(int(query), ""), *lists)

    def _card(self, row: int, mark: str) -> Card:
        if row not in self.thumbnails:
            self.thumbnails[row] = self._thumbnail(row)
        judged = self.judged
        label = judged.names[int(judged.labels[row])] if judged and judged.labels[row] >= 0 else None
        return Card(self.catalogue.ids[row], label, self.thumbnails[row], mark)

    def _thumbnail(self, row: int) -> str | None:
        if self.catalogue.images is None or not (reference := self.catalogue.images[row]):
            return None
        try:
            image = open_image(self.folder / reference)
        except InputError as error:
            self.unreadable.append(str(error))
            return None
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        image.save(encoded := io.BytesIO(), "JPEG", quality=80)
        return data_url("image/jpeg", encoded.getvalue())


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
