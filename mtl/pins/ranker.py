"""What an index keeps of the ranking, and how it ranks any items with that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.kernels.rounding import rounded
from mtl.model import Array, Lists, Nearest, Table
from mtl.pins import votes
from mtl.pins.best_sellers import BestSellers
from mtl.pins.candidates import assess, make_lists
from mtl.pins.evidence import Knowledge
from mtl.pins.kinds import NO_KIND, Kinds, kinds_of_new
from mtl.pins.mates import no_mates
from mtl.pins.network import Network
from mtl.pins.shelves import SHELVES, Setting
from mtl.pins.surroundings import NEW_ITEM, Queries, SecondSteps, Sources, Surroundings, surround
from mtl.pins.traits import FIRST_ATTRIBUTE, RECENT_USERS, traits_of
from mtl.runtime.workspace import in_strips

Allowed = Callable[[slice, Array], Array]  # which of these stored positions may be listed under a range of queries


@dataclass(frozen=True)
class Ranker:
    """All that it takes to rank one more item. Tables are in stored order."""

    shelf: str
    trust: float  # in what was learned; at 0, lists follow content and the pairs that chance cannot explain
    network: list[Table]
    knowledge: Knowledge
    mates: Table  # and their shares: see `SecondSteps`
    shares: Table
    popularity: float = 0.0

    @property
    def kinds(self) -> Kinds | None:
        return self.knowledge.kinds

    def among(self, pools: Array, put: Callable[[str, Array], Table]) -> "Ranker":
        """Return a ranker that knows the best-sellers of each pool. An item whose pool is negative is in none."""
        if self.kinds is None:
            return self
        popularity = self.knowledge.traits[:][:, RECENT_USERS]
        best_sellers = BestSellers.of(self.kinds.of_items[:], popularity, put, pools)
        return replace(self, knowledge=replace(self.knowledge, best_sellers=best_sellers))

    def sources(self, neighbors: Table) -> Sources:
        """`neighbors` are the collection's initial lists, or their start."""
        return Sources(self.knowledge, self._second_steps, neighbors, SHELVES[self.shelf].quotas)

    def rank(self, queries: Queries, neighbors: Table, allowed: Allowed | None = None) -> Lists:
        """Return lists as long as those of the queries, padded with -1 and NaN."""
        [lists] = self.rank_shelves([self.shelf], queries, neighbors, allowed)
        return lists

    def rank_shelves(
        self, shelves: Sequence[str], queries: Queries, neighbors: Table, allowed: Allowed | None = None
    ) -> list[Lists]:
        """Like `rank`, for several shelves that have the same candidates and network."""
        around = surround(queries, self.sources(neighbors))
        network = Network(*(np.array(table[:]) for table in self.network))
        arrays = in_strips(partial(self._rank_strip, shelves, around, network, allowed), len(queries.items))
        return [Lists(items, scores) for items, scores in zip(arrays[::2], arrays[1::2], strict=True)]

    def rank_new(self, lists: Lists, initial: Nearest, neighbors: Table) -> Lists:
        """Rank items outside the collection as stored items without pins are, given their lists by content."""
        return self.rank(self.new_queries(lists, initial), neighbors)

    def new_queries(self, lists: Lists, initial: Nearest) -> Queries:
        nearest = initial.neighbors[:]
        distances = initial.distances[:]
        count = len(nearest)
        stored_traits = self.knowledge.traits
        traits = traits_of(np.zeros((count, votes.SUMS)), np.zeros(count), nearest, distances, stored_traits)
        attributes = np.full((count, max(stored_traits.shape[1] - FIRST_ATTRIBUTE, 0)), np.nan)
        kinds = kinds_of_new(self.kinds, initial) if self.kinds else np.full(count, NO_KIND)
        items = np.full(count, NEW_ITEM)
        return Queries.of(items, lists, initial, no_mates(count), np.hstack([traits, attributes]), kinds)

    def _second_steps(self, items: Array) -> SecondSteps:
        return SecondSteps(self.mates.take(items, axis=0), self.shares.take(items, axis=0))

    def _rank_strip(
        self, shelves: Sequence[str], around: Surroundings, network: Network, allowed: Allowed | None, rows: slice
    ) -> tuple[Array, ...]:
        """Return the neighbours and then the scores of each shelf in turn."""
        found = assess(around, rows.start, rows.stop, network, float(self.trust))
        if allowed:
            is_hidden = ~allowed(rows, np.where(found.items >= 0, around.positions[found.items], -1))
            found.items[is_hidden] = -1
            found.chances[is_hidden] = 0
        setting = Setting(
            popularity=self.popularity,
            trust=self.trust,
            typical_users=self.knowledge.typical_users,
            kind_count=around.kind_count,
            has_categories=self.kinds is not None and self.kinds.are_named,
        )
        content = around.queries.content[rows]
        arrays: list[Array] = []
        for name in shelves:
            shelf = SHELVES[name]
            scores = shelf.score(found, setting).astype(np.float32, copy=False)
            spare = content if shelf.ends_with_content else np.empty((len(content), 0), np.int32)
            neighbors, scores = make_lists(found.items, scores, spare, around.positions, content.shape[1])
            arrays += [neighbors, rounded(scores)]
        return tuple(arrays)
