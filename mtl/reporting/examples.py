"""Picks the queries that the report shows, and makes their thumbnails."""

import base64
import io
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mtl.descriptors.images import open_image
from mtl.errors import InputError
from mtl.evaluation.by_labels import Judged
from mtl.evaluation.holdout import draws, item_lots
from mtl.index import Index
from mtl.model import Array
from mtl.storage.views import InputOrderView

TOP, PER_GROUP, PER_SHELF, THUMBNAIL_SIDE = 10, 4, 3, 144
SAMPLE = 2_000
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Card:
    id: str
    title: str
    caption: str  # its label, or how often it is pinned
    image: str | None  # a data: URL
    mark: str  # "hit" or "miss" by labels, "new" without them, or nothing
    why: str = ""  # a short line on why it is listed


@dataclass(frozen=True)
class Example:
    query: Card
    before: list[Card]
    after: list[Card]


@dataclass(frozen=True)
class Gallery:
    by_pins: dict[str, list[Example]]  # content alone, and the published lists as users get them
    groups: dict[str, list[Example]]  # before and after re-ranking
    replaced: float  # the percentage of the first ten neighbours that re-ranking replaced
    unreadable: list[str]  # why each image that is missing is


def gallery(
    index: Index, lists: tuple[InputOrderView, InputOrderView], judged: Judged | None, content: InputOrderView | None
) -> Gallery:
    """`content` is for an index with pins, whose examples go by how often an item is pinned."""
    drawn = draws(item_lots(index.catalogue), "examples", index.config.seed)
    queries = judged.queries if judged else np.argsort(drawn)[:SAMPLE]
    whole = judged.lists if judged else [view[queries, : TOP + 1] for view in lists]
    before, after = (found[:, 1 : TOP + 1] for found in whole)
    new = (after[:, :, None] != before[:, None, :]).all(axis=2)
    if judged:
        hits = [(judged.labels[found] == judged.labels[queries, None]).sum(axis=1) for found in (before, after)]
        gain = hits[1] - hits[0] + (judged.after - judged.before) / 200  # average precision only breaks ties
        chosen = {"Most improved": _highest(gain), "Most harmed": _highest(-gain)}
    else:
        chosen = {"Most changed": _highest(new.sum(axis=1))}
    chosen["Drawn at random"] = np.argsort(drawn[queries])[:PER_GROUP]
    cards = _Cards(index)
    by_pins = _by_pins(index, cards, content, drawn) if content is not None else {}

    def example(place: int) -> Example:
        """Labels judge the ranking itself. Without them, the list is the one that users get."""
        if judged:
            return cards.example(queries[place], before[place], after[place], judged)
        return cards.explained(queries[place], before[place], index.shown(queries[place : place + 1], TOP)[0][0])

    groups = {
        title: list(map(example, places)) for title, places in chosen.items() if len(places) and (judged or not by_pins)
    }
    if cards.unreadable:
        log.warning("%d images could not be shown, such as %s", len(cards.unreadable), cards.unreadable[0])
    return Gallery(by_pins, groups, float(100 * new.sum() / max(new.size, 1)), cards.unreadable)


def _by_pins(index: Index, cards: "_Cards", content: InputOrderView, drawn: Array) -> dict[str, list[Example]]:
    assert cards.pinned is not None
    order = np.lexsort((drawn, -cards.pinned))
    pinned, unpinned = np.split(order, [np.count_nonzero(cards.pinned)])
    _, middle, last = np.array_split(pinned[PER_SHELF:], 3)
    groups = {
        "Most pinned": pinned[:PER_SHELF],
        "Typical items": middle[np.argsort(drawn[middle])[:PER_SHELF]],
        "Rarely pinned": last[np.argsort(drawn[last])[:PER_SHELF]],
        "Never pinned, as a new item is": unpinned[:PER_SHELF],
    }
    return {
        title: list(map(cards.explained, rows, content[rows, 1 : TOP + 1], index.shown(rows, TOP)[0]))
        for title, rows in groups.items()
        if len(rows)
    }


def _highest(values: Array) -> Array:
    places = np.argsort(-values, kind="stable")[:PER_GROUP]
    return places[values[places] > 0]


class _Cards:
    def __init__(self, index: Index) -> None:
        self.index, self.catalogue = index, index.catalogue
        self.pinned = np.bincount(index.pins.item[:], minlength=len(index)) if index.pins else None
        self.folder = Path(str(index.config.input.items or "")).parent
        self.thumbnails: dict[int, str | None] = {}
        self.unreadable: list[str] = []

    def example(self, query: int, before: Array, after: Array, judged: Judged | None = None) -> Example:
        def mark(row: int) -> str:
            if judged is None:
                return "" if row in before else "new"
            own, other = judged.labels[[query, row]]
            return "" if other < 0 else "hit" if other == own else "miss"

        lists = ([self._card(row, mark(row), judged) for row in rows[rows >= 0].tolist()] for rows in (before, after))
        return Example(self._card(int(query), "", judged), *lists)

    def explained(self, query: int, before: Array, shown: Array) -> Example:
        """With the reason for each item of a list as it is shown."""
        example = self.example(query, before, shown)
        reasons = (self.index.explain(example.query.id, card.id).reason for card in example.after)
        return replace(
            example, after=[replace(card, why=why) for card, why in zip(example.after, reasons, strict=True)]
        )

    def _card(self, row: int, mark: str, judged: Judged | None) -> Card:
        if row not in self.thumbnails:
            self.thumbnails[row] = self._thumbnail(row)
        caption = ""
        if judged:
            caption = judged.names[int(judged.labels[row])] if judged.labels[row] >= 0 else ""
        elif self.pinned is not None:
            caption = f"{self.pinned[row]:,} pin{'s' * int(self.pinned[row] != 1)}"
        title = "" if self.catalogue.titles is None else self.catalogue.titles[row]
        return Card(self.catalogue.ids[row], title, caption, self.thumbnails[row], mark)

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
