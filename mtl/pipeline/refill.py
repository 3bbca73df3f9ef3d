"""Lists made among the items that may be shown, where the rules leave one short. docs/serving.md has the method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.fusion.stage import fuse_new
from mtl.model import Array, Lists, Nearest, Order, Table, spans
from mtl.pins.mates import MATES, Counter, Mates, no_mates
from mtl.pins.ranker import Ranker
from mtl.pins.shelves import SHELVES
from mtl.pins.surroundings import Queries, kinds_of
from mtl.pins.traits import STEPS
from mtl.pipeline.pool_search import PoolSearch
from mtl.pipeline.ranking import Ranking
from mtl.rules.filters import ANY_SCOPE, NEW, Rules
from mtl.rules.merging import Listed, continued, empty, is_first, lengths, packed
from mtl.rules.pools import Pools, drawn_on, one_of_each_group, pool_numbers
from mtl.runtime.memory import require
from mtl.runtime.workspace import compute_rows
from mtl.search.stage import closeness
from mtl.storage.views import input_rows

SPARE = 4 * STEPS  # places beyond those asked for, which let the ranker choose
WIDENINGS = (1, 4, 16)  # of the search, while groups and blocked pairs leave a list short
BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Asking:
    """Items that are to get a list, with their lists by content in the whole collection, as input rows."""

    rows: Array
    pools: Array
    content: Listed
    points: Sequence[Array] = ()  # of new items, for each descriptor, as the search takes them
    scope: int = ANY_SCOPE  # of new items

    def __getitem__(self, some: Array) -> "Asking":
        content, points = (self.content[0][some], self.content[1][some]), [one[some] for one in self.points]
        return Asking(self.rows[some], self.pools[some], content, points, self.scope)


@dataclass(frozen=True)
class Refiller:
    rules: Rules
    ranking: Ranking
    ranker: Ranker | None
    counter: Counter | None
    searches: tuple[PoolSearch, ...]
    distinct: Pools  # one item of each group

    @classmethod
    def of(
        cls,
        rules: Rules,
        ranking: Ranking,
        ranker: Ranker | None,
        counter: Counter | None,
        put: Callable[[str, Array], Table] = lambda _, array: array,
    ) -> "Refiller":
        rows = ranking.searched[0].order.rows[:]
        numbers = pool_numbers(rules, np.arange(len(rows)))
        searches = tuple(PoolSearch.of(one, numbers, put) for one in ranking.searched)
        if ranker:
            ranker = ranker.among(numbers[rows], put)
        if counter:
            counter = replace(counter, pools=put("pools", numbers[rows]))
        distinct = Pools.of(one_of_each_group(rules, rows, numbers[rows]), put)
        return cls(rules, ranking, ranker, counter, searches, distinct)

    @property
    def order(self) -> Order:
        return self.ranking.searched[0].order

    @property
    def is_searchable(self) -> bool:
        return any(one.space.metric != "lists" for one in self.ranking.searched)

    @property
    def can_be_filled(self) -> bool:
        """Whether looking further finds more. It finds no complements, and no arbitrary item stands in for one."""
        return self.is_searchable and (self.ranker is None or SHELVES[self.ranker.shelf].ends_with_content)

    def of_stored(self, rows: Array, top: int) -> Listed:
        """Full lists for items of the collection."""
        by_pool = np.lexsort((self.order.positions[:][rows], self.rules.scopes_of(rows)))
        neighbors, scores = empty(len(rows), top)
        for block in spans(len(rows), BLOCK_ROWS):
            task = partial(self.of_range, rows[by_pool], top)
            neighbors[by_pool[block]], scores[by_pool[block]] = compute_rows(task, block)
        return neighbors, scores

    def of_range(self, asked: Table, top: int, part: slice) -> Listed:
        rows, lists = asked[part], self.ranking.lists
        positions = self.order.positions[:][rows]
        ranked, scores = (table.take(positions, axis=0)[:, 1:] for table in (lists.neighbors, lists.scores))
        pools = drawn_on(pool_numbers(self.rules, rows))
        return self._lists(Asking(rows, pools, (input_rows(self.order, ranked), scores)), top)

    def of_new(self, points: Sequence[Array], ranked: Listed, scope: int, top: int) -> Listed:
        """For new items, given their lists before the rules. Without a scope, the rules must have none."""
        count = len(points[0])
        asking = Asking(np.full(count, NEW), np.full(count, max(scope + 1, 0)), ranked, points, scope)
        blocks = [
            compute_rows(lambda part: self._lists(asking[np.arange(part.start, part.stop)], top), block)
            for block in spans(count, BLOCK_ROWS)
        ]
        return np.concatenate([block[0] for block in blocks]), np.concatenate([block[1] for block in blocks])

    def _lists(self, asking: Asking, top: int) -> Listed:
        neighbors, scores = empty(len(asking.rows), top)
        sizes = self.distinct.sizes(asking.pools)
        short = np.arange(len(asking.rows))
        for widening in WIDENINGS if self.can_be_filled else WIDENINGS[:1]:
            width = min(widening * (top + (SPARE if self.ranker else STEPS)), len(self.order.rows))
            ranked = self._ranked(asking[short], width if self.is_searchable else asking.content[0].shape[1])
            neighbors[short], scores[short] = self.rules.first(asking.rows[short], ranked, top, asking.scope)
            # An item's own group may be one of its pool's.
            short = np.flatnonzero(lengths(neighbors) < np.minimum(top, sizes - 1))
            if not len(short):
                break
        has_content = lengths(asking.content[0]) > 0
        short = np.flatnonzero(has_content & (lengths(neighbors) < np.minimum(top, sizes)))
        if self.can_be_filled and len(short):
            neighbors[short], scores[short] = self._filled(asking[short], (neighbors[short], scores[short]), top)
        return neighbors, scores

    def _filled(self, asking: Asking, lists: Listed, top: int) -> Listed:
        """With a score of 0: allowed items that no search reached, such as those without content."""
        most = int(np.diff(self.rules.blocked_spans(asking.rows)).max())
        require(64 * len(asking.rows) * (3 * top + most))
        spare = empty(len(asking.rows), 2 * top + 1 + most)[0]
        for pool in np.unique(asking.pools).tolist():
            members = self.order.rows[:][self.distinct[pool][: spare.shape[1]]]
            spare[asking.pools == pool, : len(members)] = members
        joined = continued(lists, (spare, np.zeros(spare.shape, np.float32)), top + spare.shape[1])
        return self.rules.first(asking.rows, joined, top, asking.scope)

    def _ranked(self, asking: Asking, width: int) -> Listed:
        """Return the nearest allowed items and the allowed mates, in the order of the index's own ranking."""
        require(100 * len(asking.rows) * (width + asking.content[0].shape[1]))
        nearest = self._nearest(asking, width)
        allowed = self.rules.allows(asking.rows, asking.content[0], asking.scope)
        kept = packed(*asking.content, allowed, int(allowed.sum(axis=1).max()))
        content = continued(kept, (nearest[0], closeness(nearest[1])), width)
        if self.ranker is None:
            return content
        if asking.points:
            queries = self.ranker.new_queries(*self._by_position(content, nearest))
        else:
            queries = self._stored_queries(asking, self.ranker, content, nearest)
        queries = queries._replace(pools=asking.pools)
        lists = self.ranker.rank(queries, self.ranking.initial.neighbors, partial(self._allows, asking))
        return input_rows(self.order, lists.neighbors[:]), lists.scores[:]

    def _stored_queries(self, asking: Asking, ranker: Ranker, content: Listed, nearest: Listed) -> Queries:
        """Put each item's first neighbours and mates in the whole collection before the allowed ones.

        They are never listed, but they say how close the allowed ones really are, and lead on to more.
        """
        items = self.order.positions[:][asking.rows]
        initial = self.ranking.initial
        closest = initial.neighbors.take(items, axis=0)[:, 1 : STEPS + 1]
        distances = initial.distances.take(items, axis=0)[:, 1 : STEPS + 1]
        closest = np.where(np.isfinite(distances), input_rows(self.order, closest), -1)
        width = content[0].shape[1] + STEPS
        joined = np.hstack([closest, nearest[0]])
        nearest = packed(joined, np.hstack([distances, nearest[1]]), is_first(joined), width)
        first_by_content = np.where(closest >= 0, asking.content[0][:, :STEPS], -1)
        content = continued((first_by_content, asking.content[1][:, :STEPS]), content, width)
        # Only an index with rules stores its counter.
        mates = _mates(self.counter, items) if self.counter else no_mates(len(items))
        traits = ranker.knowledge.traits.take(items, axis=0)
        lists, initial = self._by_position(content, nearest)
        return Queries.of(items, lists, initial, mates, traits, kinds_of(ranker.knowledge, items))

    def _by_position(self, content: Listed, nearest: Listed) -> tuple[Lists, Nearest]:
        """Turn padded lists of input rows into lists as the ranker takes them."""
        positions = self.order.positions[:]
        ranked = np.where(content[0] >= 0, positions[content[0]], -1)
        closest = np.where(nearest[0] >= 0, positions[nearest[0]], -1)
        return Lists(ranked, content[1]), Nearest(closest, np.where(closest >= 0, nearest[1], np.float32(np.inf)))

    def _allows(self, asking: Asking, part: slice, positions: Array) -> Array:
        return self.rules.allows(asking.rows[part], input_rows(self.order, positions), asking.scope)

    def _nearest(self, asking: Asking, width: int) -> Listed:
        neighbors, distances = empty(len(asking.rows), width)
        by_pool = np.argsort(asking.pools, kind="stable")
        for some in np.split(by_pool, np.flatnonzero(np.diff(asking.pools[by_pool])) + 1):
            pool, rows = int(asking.pools[some[0]]), asking.rows[some]
            found = [
                search.of_points(asking.points[number][some], pool, width + 1)
                if asking.points
                else search.of_stored(rows, pool, width + 1)
                for number, search in enumerate(self.searches)
            ]
            fused = self._fused(found)
            near, far = fused.neighbors[:], fused.distances[:]
            keep = self.rules.allows(rows, near, asking.scope) & np.isfinite(far)
            neighbors[some], distances[some] = packed(near, far, keep, width)
        return neighbors, distances

    def _fused(self, found: list[Nearest]) -> Nearest:
        if self.ranking.mixture is None:
            return found[0]
        positions = self.order.positions[:]
        shared = [Nearest(positions[one.neighbors[:]], one.distances) for one in found]
        fused = fuse_new(shared, self.ranking.mixture, self.ranking.lacking, len(positions))
        return Nearest(self.order.rows[:][fused.neighbors[:]], fused.distances)


def _mates(counter: Counter, items: Array) -> Mates:
    """Return each item's first mates of all, then those in its pool."""
    of_all = replace(counter, pools=None).mates(items)
    in_pool = counter.mates(items)
    mates = np.hstack([of_all.items[:, :STEPS], in_pool.items])
    values = np.dstack([of_all.values[..., :STEPS], in_pool.values])
    keep = is_first(mates)
    order = np.argsort(~keep, axis=1, kind="stable")[:, :MATES]
    keep = np.take_along_axis(keep, order, axis=1)
    mates = np.take_along_axis(mates, order, axis=1)
    return Mates(np.where(keep, mates, -1), np.take_along_axis(values, order[:, None], axis=2) * keep[:, None])
