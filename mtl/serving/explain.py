"""Gathers the facts of an `Explanation` from a version."""

from bisect import bisect_left
from typing import TYPE_CHECKING

import numpy as np

from mtl.model import Array, Nearest, Pins, Space
from mtl.rules.stored import DEPTH
from mtl.serving.explanation import Explanation, Likeness
from mtl.storage import records

if TYPE_CHECKING:
    from mtl.index import Index


def explain(index: "Index", row: int, other: int) -> Explanation:
    catalogue, longest, settings = index.catalogue, index.neighbors.shape[1] - 1, index.config.rerank
    broken = index.rules.broken(np.array([row]), np.array([[other]]))
    hidden_by = [rule for rule, hides in broken.items() if hides.any()]
    rank = score = instead = None
    if not hidden_by and (found := _listed(index, row, other)):
        if found[1] == other:
            rank, score = found[0], found[2]
        else:
            hidden_by, instead = ["group"], catalogue.ids[found[1]]
    people = with_both = boards = min_users = None
    if index.pins and index.pins.user is None:
        own, theirs = (index.pins.board[_pins_of(index.pins, one)] for one in (row, other))
        boards = len(np.intersect1d(own, theirs))
    elif index.pins:
        min_users = settings.min_users
        people, with_both = (count if count >= min_users else None for count in _people(index.pins, row, other))
    item_title, other_title = ("" if catalogue.titles is None else catalogue.titles[one] for one in (row, other))
    return Explanation(
        item=catalogue.ids[row],
        other=catalogue.ids[other],
        item_title=item_title,
        other_title=other_title,
        rank=rank,
        score=score,
        longest=longest,
        featured=catalogue.featured is not None and (row << 32 | other) in catalogue.featured.keys[:],
        hidden_by=hidden_by,
        shown_instead=instead,
        content_rank=_content_rank(index, row, other),
        projected=any(one["components"] for one in index.data["built"]["projections"]),
        likeness=[Likeness(space.metric, _distance(space, row, other)) for space in index.spaces],
        people=people,
        people_with_both=with_both,
        boards=boards,
        min_users=min_users,
        pins_used=index.pins is not None and settings.uses_pins,
    )


def _listed(index: "Index", row: int, other: int) -> tuple[int, int, float] | None:
    """The rank, row and score of `other`, or of the item of its group that is shown."""
    groups = index.catalogue.groups
    for top in DEPTH, index.neighbors.shape[1]:  # the longer list may need a search
        (neighbors,), (scores,) = index.shown(np.array([row]), top)
        matches = neighbors == other
        if groups is not None and groups[:][other] >= 0:
            matches = (groups[:][neighbors] == groups[:][other]) & (neighbors >= 0)
        if matches.any():
            place = int(matches.argmax())
            return place + 1, int(neighbors[place]), float(scores[place])
    return None


def _content_rank(index: "Index", row: int, other: int) -> int | None:
    # Not through `index.built`, which would load every method.
    initial = records.decode(index.data["built"]["ranking"]["initial"], Nearest, index.store.root)
    neighbors, distances = index.view(initial.neighbors, holds_positions=True)[row], index.view(initial.distances)[row]
    places = np.flatnonzero((neighbors == other) & np.isfinite(distances))
    return int(places[0]) if len(places) else None


def _distance(space: Space, row: int, other: int) -> float | None:
    own = space.values[row : row + 1][0].astype(np.float64)
    if space.metric == "lists":
        return float(np.argmax(own == other)) or None
    if space.metric == "precomputed":
        return float(own[other]) if np.isfinite(own[other]) else None
    theirs = space.values[other : other + 1][0].astype(np.float64)
    if space.metric != "cosine":
        return float(np.linalg.norm(own - theirs, 1 if space.metric == "manhattan" else 2))
    lengths = np.linalg.norm(own) * np.linalg.norm(theirs)
    return max(float(1 - own @ theirs / lengths), 0.0) if lengths else None


def _pins_of(pins: Pins, row: int) -> slice:
    places = range(len(pins.item))
    return slice(*(bisect_left(places, one, key=lambda at: pins.item[at : at + 1][0]) for one in (row, row + 1)))


def _people(pins: Pins, row: int, other: int) -> tuple[int, int]:
    """How many users put both items on one board, and how many pinned both."""
    assert pins.user is not None
    users: list[Array] = []
    places: list[Array] = []
    for part in _pins_of(pins, row), _pins_of(pins, other):
        users.append(pins.user[part].astype(np.int64))
        places.append(users[-1] << 32 | pins.board[part])
    return len(np.unique(np.intersect1d(places[0], places[1]) >> 32)), len(np.intersect1d(users[0], users[1]))
