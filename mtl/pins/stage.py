"""Ranks by content and pins together, as the collection's own held-out pins teach. docs/pins.md gives the method."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.kernels.lots import mixed
from mtl.kernels.rounding import rounded
from mtl.model import Array, Column, Lists, Nearest, Order, Pins, Table, spans
from mtl.pins.layout import lay_out
from mtl.pins.mates import AFFINITY, MATES, PAIR_VALUES, PINS, SUMMED_ROWS, SUMS, WEIGHT, Counter, vouched
from mtl.pins.network import Network
from mtl.pins.shelves import SHELVES, popularity_marks, rank
from mtl.pins.signals import (
    SECOND_MATES,
    STEPS,
    TRAITS,
    Queries,
    own_traits,
    query_bytes,
    reach,
    second_steps,
    surround,
)
from mtl.pins.training import Content, learn
from mtl.runtime.delivery import Delivery, deliver
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace, block_rows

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
        around = surround(queries, self.second_steps, nearest, self.lots, self.traits)
        network = Network(*(np.array(table[:]) for table in self.network))
        neighbors, scores = rank(around, network, float(self.trust), SHELVES[self.shelf], np.array(self.marks))
        return neighbors, rounded(scores)

    def second_steps(self, items: Array) -> tuple[Array, Array]:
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

    def counter(self, work: Workspace, positions: Table, hold_out: bool = False) -> tuple[Counter, list[Table]]:
        """With the item of input row r numbered `positions[r]`. Also `item_sums` without each fold, if held out."""
        boards, (sums, *of_folds) = lay_out(work, self.pins, positions, self.lots, self.seed, hold_out)
        least = 1 if self.pins.user is None else self.min_users
        [sums] = work.fill(partial(_vouched, sums, least), len(sums), SUMMED_ROWS, sums=Column(np.float32, SUMS + 1))
        return Counter.of(work, boards, sums, least), of_folds


def blend(work: Workspace, lists: Lists, initial: Nearest, order: Order, counting: Counting, shelf: str) -> Blended:
    """`lists` and `initial` are the final and the initial lists by content."""
    count, size = lists.neighbors.shape
    (counter, of_folds), block = (
        counting.counter(work, order.positions, True),
        block_rows(count, 4 * PAIR_VALUES * MATES),
    )
    mates, values, first_mates, shares, traits, nearest = work.fill(
        partial(_find_mates, counter.delivered(work, block), counter.sums, initial),
        count,
        block,
        all_mates=Column(np.int32, MATES),
        values=Column(np.float32, PAIR_VALUES * MATES),
        mates=Column(np.int32, SECOND_MATES),
        shares=Column(np.uint8, SECOND_MATES),
        traits=Column(np.float32, TRAITS),
        nearest=Column(np.int32, min(size, STEPS + 1)),  # second steps read only these columns
    )
    lots = work.put("lots", mixed(counting.lots[:], counting.seed).astype(np.uint32)[order.rows[:]])
    content = Content(lists, initial, lots, traits, nearest)
    network, trust = learn(work, counter, of_folds, content, counting.seed)
    work.clear_scratch()
    log.info("trust in the ranking that pins taught: %.2g", trust)
    marks = popularity_marks(np.concatenate(work.map(partial(_pinned, counter.sums), spans(count, SUMMED_ROWS))))
    ranker = Ranker(shelf, trust, list(network), marks, lots, traits, first_mates, shares)

    block, queries = block_rows(count, 4 * size), partial(_queries, content, mates, values)
    steps = deliver(work, [first_mates, shares, nearest], partial(_first_steps, mates, nearest), count, block)
    facts = deliver(work, [lots, traits], partial(_named, ranker, queries, steps), count, block)
    task = partial(_rank_rows, ranker, queries, steps, facts)
    ranked = work.fill(task, count, block, neighbors=Column(np.int32, size), scores=Column(np.float32, size))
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
    order = Order.of(np.argsort(mixed(counting.lots[:], counting.seed), kind="stable"))
    rows, counter = order.rows[:], counting.counter(work, work.put("positions", order.positions[:]))[0]
    drawn = np.empty(0, np.int64)
    for some in spans(len(rows), SUMMED_ROWS):
        if len(drawn) < most:
            drawn = np.r_[drawn, some.start + np.flatnonzero(counter.sums[some][:, WEIGHT])][:most]
    found = work.map(partial(_first_mates, counter, width), np.array_split(drawn, max(2, len(drawn) // 4096)))
    mates, affinities = map(np.concatenate, zip(*found, strict=True))
    return rows[drawn], np.where(mates >= 0, rows[mates], -1), affinities


def _first_mates(counter: Counter, width: int, items: Array) -> tuple[Array, Array]:
    mates, values = counter.mates(items)
    return mates[:, :width].copy(), values[:, AFFINITY, :width].copy()


def _vouched(sums: Table, min_users: int, rows: slice) -> tuple[Array]:
    return (vouched(sums[rows], min_users),)


def _pinned(sums: Table, rows: slice) -> Array:
    return sums[rows][:, PINS].copy()


def _find_mates(counter: Callable[[slice], Counter], sums: Table, initial: Nearest, rows: slice) -> tuple[Array, ...]:
    mates, values = counter(rows).mates(np.arange(rows.start, rows.stop))
    nearest, distances = initial.neighbors[rows][:, 1:], initial.distances[rows][:, 1:]
    traits = own_traits(sums[rows], nearest, distances, sums)
    return (
        mates,
        values.reshape(len(mates), -1),
        *second_steps(mates, values),
        traits,
        initial.neighbors[rows][:, : STEPS + 1],
    )


def _queries(content: Content, mates: Table, values: Table, rows: slice) -> Queries:
    require(query_bytes(rows.stop - rows.start, content.lists.neighbors.shape[1]))
    own = mates[rows], values[rows].reshape(-1, PAIR_VALUES, MATES), content.traits[rows]
    return Queries.stored(np.arange(rows.start, rows.stop, dtype=np.int32), content.lists, content.initial, *own)


def _first_steps(mates: Table, nearest: Table, rows: slice) -> Array:
    return np.hstack([mates[rows][:, :STEPS], nearest[rows][:, 1:]])


def _named(ranker: Ranker, queries: Callable[[slice], Queries], steps: Delivery, rows: slice) -> Array:
    mates, shares, nearest = steps.at(rows)
    return reach(queries(rows), replace(ranker, mates=mates, shares=shares).second_steps, nearest).names


def _rank_rows(
    ranker: Ranker, queries: Callable[[slice], Queries], steps: Delivery, facts: Delivery, rows: slice
) -> tuple[Array, Array]:
    (mates, shares, nearest), (lots, traits), own = steps.at(rows), facts.at(rows), queries(rows)
    neighbors, scores = replace(ranker, mates=mates, shares=shares, lots=lots, traits=traits).rank(own, nearest)
    return np.column_stack([own.items, neighbors]), np.column_stack([np.ones(len(scores), np.float32), scores])
