"""A collection with some of its users and items held out, and the measures of lists against them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mtl.model import Array

TOP, HELD_USERS, NEW_ITEMS, MOST_BOARDS = 10, 0.2, 0.1, 3000


@dataclass(frozen=True)
class Collection:
    features: Array
    ids: Array
    labels: Array | None
    pins: pd.DataFrame  # item (a row number), and board or user or both

    @classmethod
    def read(cls, folder: Path) -> "Collection":
        items = pd.read_csv(folder / "items.csv", dtype=str, keep_default_na=False)
        pins = pd.read_csv(min(folder.glob("pins.csv*")), dtype=str, usecols=lambda c: c in ("item", "board", "user"))
        pins["item"] = pd.Index(items["id"]).get_indexer(pins["item"])
        labels = items["label"].to_numpy() if "label" in items else None
        return cls(np.load(folder / "features.npy").astype(np.float32), items["id"].to_numpy(), labels, pins)


class Scores(NamedTuple):
    """In percent; docs/pins.md defines them."""

    recall: float
    tail: float
    new: float
    spread: float


def board_matrix(pins: pd.DataFrame, count: int) -> csr_array:
    """Boards (users, without boards) x items, of zeros and ones."""
    boards = pd.factorize(pins["board" if "board" in pins else "user"], sort=True)[0]
    return csr_array((np.ones(len(pins), bool), (boards, pins["item"])), (boards.max() + 1, count)).astype(np.float32)


class Trial:
    """`pins` are those that a method may see. Up to ten items of each held-out board ask for the rest of it."""

    def __init__(self, collection: Collection, seed: int) -> None:
        rng, pins, self.count = np.random.default_rng(seed), collection.pins, len(collection.ids)
        owner, owners = pd.factorize(pins["user" if "user" in pins else "board"], sort=True)
        is_held = (rng.random(len(owners)) < HELD_USERS)[owner]
        self.is_new = rng.random(self.count) < NEW_ITEMS
        self.pins = pins[~is_held & ~self.is_new[pins["item"]]]
        # What only held-out users pinned is not scored, or guessing that from its lack of pins would pay.
        held = board_matrix(pins[is_held & pins["item"].isin(pins["item"][~is_held])], self.count)
        self.held = held[rng.permutation(np.flatnonzero(held.sum(axis=1) > 1))[:MOST_BOARDS]]
        asking = [rng.permutation(items)[:TOP] for items in np.split(self.held.indices, self.held.indptr[1:-1])]
        self.board, self.query = np.arange(len(asking)).repeat([*map(len, asking)]), np.concatenate(asking)
        counts = self.pins["item"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
        self.in_tail = ~np.isin(np.arange(self.count), counts.index[counts.cumsum() <= len(self.pins) / 3])

    @cached_property
    def queries(self) -> Array:
        return np.unique(self.query)

    def score(self, lists: Array) -> Scores:
        """`lists` has ten rows of the collection for each of `queries`."""
        shown, is_new = lists[np.searchsorted(self.queries, self.query)], self.is_new[self.query]
        hits = self.held[self.board.repeat(TOP), shown.ravel()].reshape(shown.shape)
        recall = hits.sum(axis=1) / np.minimum(self.held.sum(axis=1)[self.board] - 1, TOP)
        wanted = (self.held @ self.in_tail)[self.board] - self.in_tail[self.query]
        tail = (hits * self.in_tail[shown]).sum(axis=1) / np.clip(wanted, 1, TOP)
        parts = (recall, ~is_new), (tail, ~is_new & (wanted > 0)), (recall, is_new)
        means = [100 * pd.Series(values[kept]).groupby(self.board[kept]).mean().mean() for values, kept in parts]
        return Scores._make([*means, 100 * len(np.unique(lists)) / self.count])
