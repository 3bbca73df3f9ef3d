"""Picks the queries that the report shows, and makes their thumbnails."""

import base64
import io
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mtl.descriptors.images import open_image
from mtl.errors import InputError
from mtl.evaluation.by_labels import Judged
from mtl.evaluation.holdout import draws, item_lots
from mtl.evaluation.lists import TOP, filtered_lists, shown_lists
from mtl.index import Index
from mtl.model import Array
from mtl.storage.views import InputOrderView

PER_GROUP = 4
PER_POPULARITY = 2
POPULARITY_STEPS = 5  # the most groups that `by_popularity` gives
THUMBNAIL_SIDE = 144
SAMPLE = 2_000
CONTENT_ALONE = "content alone"
HIDDEN_BY = {
    "eligible": "not eligible",
    "scope": "in another scope",
    "blocked": "blocked here",
    "group": "its group is already here",
}
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Card:
    id: str
    title: str
    caption: str  # its label, or how often it is pinned
    image: str | None  # a data: URL
    mark: str = ""  # "hit" or "miss" by labels, "new" without them, or nothing
    why: str = ""  # a short line on why it is listed
    hidden: str = ""  # why users never see it in this list


@dataclass(frozen=True)
class Example:
    query: Card
    lists: dict[str, list[Card]]  # by heading


@dataclass(frozen=True)
class Gallery:
    by_pins: dict[str, list[Example]]  # each shelf as users get it, and content alone
    groups: dict[str, list[Example]]  # before and after re-ranking
    replaced: float  # the percentage of the first ten neighbours that re-ranking replaced
    unreadable: list[str]  # why each image that is missing is


def gallery(
    shelves: Mapping[str, Index],
    lists: tuple[InputOrderView, InputOrderView],
    judged: Judged | None,
    content: InputOrderView | None,
) -> Gallery:
    """`content` is for an index with pins, whose examples go by how often an item is pinned."""
    index = next(iter(shelves.values()))
    drawn = draws(item_lots(index.catalogue), "examples", index.config.seed)
    queries = judged.queries if judged else np.argsort(drawn)[:SAMPLE]
    whole = judged.lists if judged else [view[queries, : TOP + 1] for view in lists]
    before, after = (found[:, 1 : TOP + 1] for found in whole)
    new = (after[:, :, None] != before[:, None, :]).all(axis=2) & (after >= 0)
    if judged:
        own = judged.labels[queries, None]
        hits = [((judged.labels[found] == own) & (found >= 0)).sum(axis=1) for found in (before, after)]
        gain = hits[1] - hits[0] + (judged.after - judged.before) / 200  # average precision only breaks ties
        chosen = {"Most improved": _highest(gain), "Most harmed": _highest(-gain)}
    else:
        chosen = {"Most changed": _highest(new.sum(axis=1))}
    chosen["Drawn at random"] = np.argsort(drawn[queries])[:PER_GROUP]
    cards = _Cards(index)
    by_pins = _by_pins(shelves, cards, content, drawn) if content is not None else {}

    def example(place: int) -> Example:
        """Labels judge the ranking itself. Without them, the list is the one that users get."""
        query = int(queries[place])
        listed = cards.listed(query, after[place], judged) if judged else cards.shown(index, query, before[place])
        return Example(
            cards.query(query, judged), {"Before": cards.listed(query, before[place], judged), "After": listed}
        )

    groups = {
        title: list(map(example, places)) for title, places in chosen.items() if len(places) and (judged or not by_pins)
    }
    if cards.unreadable:
        log.warning("%d images could not be shown, such as %s", len(cards.unreadable), cards.unreadable[0])
    return Gallery(by_pins, groups, float(100 * new.sum() / max(new.size, 1)), cards.unreadable)


def by_popularity(pinned: Array, drawn: Array, size: int) -> dict[str, Array]:
    """Pick `size` items for each step from the best-sellers to the never pinned. `drawn` is a hash of each item."""
    order = np.lexsort((drawn, -pinned))
    sold, unsold = np.split(order, [np.count_nonzero(pinned)])
    often, middling, seldom = (rows[np.argsort(drawn[rows])] for rows in np.array_split(sold[size:], 3))
    groups = {
        "Most pinned": sold,
        "Often pinned": often,
        "Typical items": middling,
        "Rarely pinned": seldom,
        "Never pinned, as a new item is": unsold,
    }
    return {title: rows[:size] for title, rows in groups.items() if len(rows)}


def _by_pins(
    shelves: Mapping[str, Index], cards: "_Cards", content: InputOrderView, drawn: Array
) -> dict[str, list[Example]]:
    assert cards.pinned is not None
    content_alone = filtered_lists(cards.index, content)

    def example(query: int) -> Example:
        alike = content_alone(np.array([query]))[0]
        lists = {name: cards.shown(shelf, query, alike) for name, shelf in shelves.items()}
        return Example(cards.query(query), lists | {CONTENT_ALONE: cards.listed(query, alike)})

    groups = by_popularity(cards.pinned, drawn, PER_POPULARITY)
    return {title: [example(query) for query in rows.tolist()] for title, rows in groups.items()}


def _highest(values: Array) -> Array:
    places = np.argsort(-values, kind="stable")[:PER_GROUP]
    return places[values[places] > 0]


class _Cards:
    def __init__(self, index: Index) -> None:
        self.index, self.catalogue = index, index.catalogue
        self.rules = index.rules
        self.pinned = np.bincount(index.pins.item[:], minlength=len(index)) if index.pins else None
        self.folder = Path(str(index.config.input.items or "")).parent
        self.thumbnails: dict[int, str | None] = {}
        self.unreadable: list[str] = []

    def query(self, row: int, judged: Judged | None = None) -> Card:
        """Make the card of the item that an example is about."""
        is_eligible = self.catalogue.eligible is None or self.catalogue.eligible[row : row + 1][0]
        return replace(self._card(row, judged), hidden="" if is_eligible else HIDDEN_BY["eligible"])

    def listed(self, query: int, rows: Array, judged: Judged | None = None) -> list[Card]:
        """Make the cards of a list that may not have passed the rules. They say what the rules would hide."""
        rows = rows[rows >= 0]
        cards = []
        for row, hidden in zip(rows.tolist(), self._hidden(query, rows), strict=True):
            mark = ""
            if judged and judged.labels[row] >= 0:
                mark = "hit" if judged.labels[row] == judged.labels[query] else "miss"
            cards.append(replace(self._card(row, judged), mark=mark, hidden=hidden))
        return cards

    def shown(self, shelf: Index, query: int, rival: Array) -> list[Card]:
        """Make the cards of a list as users get it, each with its reason, and marked if `rival` lacks it."""
        rows = shown_lists(shelf)(np.array([query]))[0]
        cards = []
        for row in rows[rows >= 0].tolist():
            card = self._card(row, None)
            why = shelf.explain(self.catalogue.ids[query], card.id).reason
            cards.append(replace(card, mark="" if row in rival else "new", why=why))
        return cards

    def _hidden(self, query: int, rows: Array) -> list[str]:
        """Say why the rules hide each entry of a list, or nothing where they do not."""
        queries, lists = np.array([query]), rows[None]
        allowed = self.rules.allows(queries, lists)
        reasons = np.where(self.rules.one_of_a_group(lists, allowed), "", HIDDEN_BY["group"])
        for rule, hides in self.rules.broken(queries, lists).items():
            reasons = np.where(hides, HIDDEN_BY[rule], reasons)
        return reasons[0].tolist()

    def _card(self, row: int, judged: Judged | None) -> Card:
        if row not in self.thumbnails:
            self.thumbnails[row] = self._thumbnail(row)
        caption = ""
        if judged:
            caption = judged.names[int(judged.labels[row])] if judged.labels[row] >= 0 else ""
        elif self.pinned is not None:
            caption = f"{self.pinned[row]:,} pin{'s' * int(self.pinned[row] != 1)}"
        title = "" if self.catalogue.titles is None else self.catalogue.titles[row]
        return Card(self.catalogue.ids[row], title, caption, self.thumbnails[row])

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
