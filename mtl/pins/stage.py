"""Ranks by content and pins together, as the collection's own held-out pins teach. docs/pins.md gives the method."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.lots import mixed
from mtl.model import Array, Column, Lists, Nearest, Order, Pins, Table
from mtl.pins.boards import Boards, Links, link
from mtl.pins.mates import AFFINITY, MATES, NO_FOLD, PAIR_VALUES, PINS, SUMS, WEIGHT, Counter, item_sums
from mtl.pins.network import Network
from mtl.pins.shelves import SHELVES, popularity_marks, rank
from mtl.pins.signals import SECOND_MATES, STEPS, TRAITS, Queries, own_traits, second_steps, surround
from mtl.pins.training import Content, learn
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Ranker:
    """All that ranking one more item needs. Tables are in stored order."""

    shelf: str
    trust: float  # in what was learned; at 0, lists follow content and the pairs that chance cannot explain
    network: list[Table]
    marks: list[float]  # of popularity
    lots: Table
    traits: Table
    mates: Table
    shares: Table

    def rank(self, queries: Queries, nearest: Table) -> tuple[Array, Array]:
        around = surround(queries, self._second_steps, nearest, self.lots, self.traits)
        network = Network(*(np.array(table[:]) for table in self.network))
        return rank(around, network, float(self.trust), SHELVES[self.shelf], np.array(self.marks))

    def _second_steps(self, items: Array) -> tuple[Array, Array]:
        return self.mates.take(items, axis=0), self.shares.take(items, axis=0)


@dataclass(frozen=True)
class Blended:
    lists: Lists
    ranker: Ranker


@dataclass(frozen=True)
class Counting:
    """How pairs are counted. `lots` are the hashes of the items' ids, by input row."""

    pins: Pins
    lots: Table
    min_users: int
    seed: int

    def item_lots(self) -> Array:
        return mixed(self.lots[:], self.seed)

    def counter(self, work: Workspace, rows: Array) -> tuple[Links, Counter]:
        """With items numbered by their place in `rows`."""
        links = link(self.pins, rows, self.item_lots()[rows], self.seed)
        least = 1 if self.pins.user is None else self.min_users
        users, sums = item_sums(links, NO_FOLD)
        sums[users < least] = 0
        return links, Counter.of(work, Boards.stored(work, links), sums, least)


def blend(work: Workspace, lists: Lists, initial: Nearest, order: Order, counting: Counting, shelf: str) -> Blended:
    """`lists` and `initial` are the final and the initial lists by content."""
    (count, size), rows = lists.neighbors.shape, order.rows[:]
    links, counter = counting.counter(work, rows)
    mates, values, first_mates, shares, traits, nearest = work.fill(
        partial(_find_mates, counter, initial),
        count,
        all_mates=Column(np.int32, MATES),
        values=Column(np.float32, PAIR_VALUES * MATES),
        mates=Column(np.int32, SECOND_MATES),
        shares=Column(np.uint8, SECOND_MATES),
        traits=Column(np.float32, TRAITS),
        nearest=Column(np.int32, min(size, STEPS + 1)),  # second steps read only these columns
    )
    content = Content(lists, initial, work.put("lots", counting.item_lots()[rows].astype(np.uint32)), traits, nearest)
    network, trust = learn(work, links, counter.boards, content, counter.totals.min_users, counting.seed)
    log.info("trust in the ranking that pins taught: %.2g", trust)
    marks = popularity_marks(counter.sums[:][:, PINS])
    ranker = Ranker(shelf, trust, list(network), marks, content.lots, traits, first_mates, shares)
    task = partial(_rank_rows, ranker, content, mates, values)
    ranked = work.fill(task, count, neighbors=Column(np.int32, size), scores=Column(np.float32, size))
    return Blended(Lists(*ranked), ranker)


def blend_new(ranker: Ranker, lists: Lists, initial: Nearest, stored: Nearest) -> Lists:
    """Lists for items outside the collection, made as those of stored items without pins are."""
    nearest, distances, count = initial.neighbors[:], initial.distances[:], len(initial.neighbors)
    traits = own_traits(np.zeros((count, SUMS + 1)), nearest, distances, ranker.traits)
    no_mates = np.full((count, MATES), -1), np.zeros((count, PAIR_VALUES, MATES))
    queries = Queries(np.full(count, -1), lists.neighbors[:], nearest, lists.scores[:], distances, *no_mates, traits)
    return Lists(*ranker.rank(queries, stored.neighbors))


def sample_mates(work: Workspace, counting: Counting, most: int, width: int) -> tuple[Array, Array, Array]:
    """Up to `most` pinned items by hash, their first `width` mates, and their affinities. Items are input rows."""
    rows = np.argsort(counting.item_lots(), kind="stable")
    counter = counting.counter(work, rows)[1]
    drawn = np.flatnonzero(counter.sums[:][:, WEIGHT])[:most]
    found = work.map(partial(_first_mates, counter, width), np.array_split(drawn, max(2, len(drawn) // 4096)))
    mates, affinities = map(np.concatenate, zip(*found, strict=True))
    return rows[drawn], np.where(mates >= 0, rows[mates], -1), affinities


def _first_mates(counter: Counter, width: int, items: Array) -> tuple[Array, Array]:
    mates, values = counter.mates(items)
    return mates[:, :width].copy(), values[:, AFFINITY, :width].copy()


def _find_mates(counter: Counter, initial: Nearest, rows: slice) -> tuple[Array, ...]:
    mates, values = counter.mates(np.arange(rows.start, rows.stop))
    nearest, distances = initial.neighbors[rows][:, 1:], initial.distances[rows][:, 1:]
    traits = own_traits(counter.sums[rows], nearest, distances, counter.sums)
    return (
        mates,
        values.reshape(len(mates), -1),
        *second_steps(mates, values),
        traits,
        initial.neighbors[rows][:, : STEPS + 1],
    )


def _rank_rows(ranker: Ranker, content: Content, mates: Table, values: Table, rows: slice) -> tuple[Array, Array]:
    items = np.arange(rows.start, rows.stop, dtype=np.int32)
    own = mates[rows], values[rows].reshape(-1, PAIR_VALUES, MATES), content.traits[rows]
    queries = Queries.stored(items, content.lists, content.initial, *own)
    neighbors, scores = ranker.rank(queries, content.nearest)
    return np.column_stack([items, neighbors]), np.column_stack([np.ones(len(items), np.float32), scores])
