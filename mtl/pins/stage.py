"""Ranks by content and pins together, as the collection's own held-out pins teach. docs/pins.md gives the method."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.kernels.lots import mixed
from mtl.model import Array, Attributes, Column, Lists, Nearest, Order, Table
from mtl.pins.counting import Counting
from mtl.pins.evidence import Content, gather_evidence
from mtl.pins.kinds import Kinds
from mtl.pins.mates import MATES, PAIR_VALUES, Counter, Mates
from mtl.pins.ranker import Ranker
from mtl.pins.shelves import SHELVES
from mtl.pins.surroundings import SECOND_MATES, Queries, SecondSteps, items_met
from mtl.pins.training import learn
from mtl.pins.traits import RADIUS_PLACE, STEPS, comparable
from mtl.runtime.delivery import Delivery, deliver
from mtl.runtime.workspace import Workspace, block_rows

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class ByContent:
    """What the stages before this one know of the items."""

    lists: Lists
    initial: Nearest
    order: Order
    kinds: Kinds
    attributes: Attributes | None


@dataclass(frozen=True)
class Blended:
    lists: Lists
    ranker: Ranker


@dataclass(frozen=True)
class _Ranking:
    """The last pass, which ranks every item of the collection."""

    shelves: Sequence[str]
    ranker: Ranker
    content: Content
    mates: Table
    values: Table  # of the mates, with each item's in one row

    def first_steps(self, rows: slice) -> Array:
        if not SHELVES[self.ranker.shelf].quotas.by_steps:
            return np.empty(0, np.int32)
        return np.hstack([self.mates[rows][:, :STEPS], self.content.nearest.neighbors[rows][:, 1 : STEPS + 1]])

    def items_met(self, steps: Delivery, rows: slice) -> Array:
        mates, shares, neighbors = steps.at(rows)
        return items_met(self._queries(rows), replace(self.ranker, mates=mates, shares=shares).sources(neighbors))

    def rank(self, steps: Delivery, facts: Delivery, rows: slice) -> tuple[Array, ...]:
        """Return the neighbours and then the scores of each shelf in turn, with each item first in its own list."""
        mates, shares, neighbors = steps.at(rows)
        traits, kinds = facts.at(rows)
        knowledge = replace(self.ranker.knowledge, traits=traits, kinds=replace(self.content.kinds, of_items=kinds))
        ranker = replace(self.ranker, knowledge=knowledge, mates=mates, shares=shares)
        queries = self._queries(rows)
        arrays = []
        for lists in ranker.rank_shelves(self.shelves, queries, neighbors):
            arrays.append(np.column_stack([queries.items.astype(np.int32), lists.neighbors[:]]))
            arrays.append(np.column_stack([np.ones(len(queries.items), np.float32), lists.scores[:]]))
        return tuple(arrays)

    def _queries(self, rows: slice) -> Queries:
        mates = Mates(self.mates[rows], self.values[rows].reshape(-1, PAIR_VALUES, MATES))
        return Queries.stored(rows, self.content.lists, self.content.initial, mates, self.ranker.knowledge)


def blend(
    work: Workspace, by_content: ByContent, counting: Counting, shelves: Sequence[str], popularity: float
) -> dict[str, Blended]:
    """Rank every item for each of some shelves, which must have the same candidates and learn from the same boards."""
    shelf = SHELVES[shelves[0]]
    content = _content(work, by_content, counting)
    reader = counting.reader(work, by_content.order.positions, content.kinds if shelf.learns_within_kinds else None)
    sample = reader.sample(work)
    network, trust = learn(work, reader, sample, content, shelf.quotas, counting.fewest_users)
    log.info("%s: trust in the ranking that pins taught: %.2g", " and ".join(shelves), trust)
    work.clear_scratch()

    evidence = gather_evidence(work, reader, sample, content, counting.fewest_users)
    del sample
    count, size = content.lists.neighbors.shape
    block = block_rows(count, 4 * PAIR_VALUES * MATES)
    mates, values, second_mates, second_shares = work.fill(
        partial(_mate_rows, evidence.counter.delivered(work, block)),
        count,
        block,
        all_mates=Column(np.int32, MATES),
        values=Column(np.float32, PAIR_VALUES * MATES),
        mates=Column(np.int32, SECOND_MATES),
        shares=Column(np.uint8, SECOND_MATES),
    )
    work.clear_scratch()

    ranker = Ranker(shelves[0], trust, list(network), evidence.knowledge, second_mates, second_shares, popularity)
    ranking = _Ranking(shelves, ranker, content, mates, values)
    block = block_rows(count, 4 * size)
    steps = deliver(work, [second_mates, second_shares, content.nearest.neighbors], ranking.first_steps, count, block)
    item_facts = [evidence.knowledge.traits, content.kinds.of_items]
    facts = deliver(work, item_facts, partial(ranking.items_met, steps), count, block)
    columns = {}
    for name in shelves:
        columns[f"{name}_neighbors"] = Column(np.int32, size)
        columns[f"{name}_scores"] = Column(np.float32, size)
    tables = work.fill(partial(ranking.rank, steps, facts), count, block, **columns)
    return {
        name: Blended(Lists(neighbors, scores), replace(ranker, shelf=name))
        for name, neighbors, scores in zip(shelves, tables[::2], tables[1::2], strict=True)
    }


def _content(work: Workspace, given: ByContent, counting: Counting) -> Content:
    count, size = given.initial.neighbors.shape
    width = min(size, max(STEPS, RADIUS_PLACE) + 1)
    neighbors, distances = work.fill(
        partial(_list_starts, given.initial, width),
        count,
        nearest=Column(np.int32, width),
        distances=Column(np.float32, width),
    )
    hashes = mixed(counting.id_hashes[:], counting.seed).astype(np.uint32)[given.order.rows[:]]
    return Content(
        lists=given.lists,
        nearest=Nearest(neighbors, distances),
        initial=given.initial,
        kinds=given.kinds,
        hashes=work.put("hashes", hashes),
        attributes=work.put("attributes", comparable(given.attributes, given.order)) if given.attributes else None,
    )


def _list_starts(initial: Nearest, width: int, rows: slice) -> tuple[Array, Array]:
    return initial.neighbors[rows][:, :width], initial.distances[rows][:, :width]


def _mate_rows(counter: Callable[[slice], Counter], rows: slice) -> tuple[Array, ...]:
    mates = counter(rows).mates(np.arange(rows.start, rows.stop))
    return mates.items, mates.values.reshape(len(mates.items), -1), *SecondSteps.of(mates)
