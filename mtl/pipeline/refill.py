"""Lists made among the items that may be shown, where the rules leave one short. docs/serving.md has the method."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.fusion.stage import fuse_new
from mtl.model import Array, Column, Lists, Nearest, Order, Table, spans
from mtl.pins.mates import Counter, Totals
from mtl.pins.signals import BY_STEPS, STEPS, Queries
from mtl.pins.stage import Counting, Ranker, blend_new
from mtl.pipeline.pool_search import PoolSearch
from mtl.pipeline.ranking import Ranking
from mtl.rules.filters import ANY_SCOPE, NEW, Rules
from mtl.rules.merging import Listed, continued, empty, is_first, lengths, packed
from mtl.rules.pools import Pools, drawn_on, one_of_each_group, pool_numbers
from mtl.rules.stored import DEPTH, Refilled
from mtl.runtime.memory import require
from mtl.runtime.shuffle import shuffle
from mtl.runtime.workspace import Workspace, compute_rows
from mtl.search.stage import closeness
from mtl.storage.views import input_rows

SPARE = BY_STEPS + 3 * STEPS  # places beyond those asked for: so many of the ranker's candidates may be hidden
POPULARITY_SLACK = 2  # with fewer items to choose from, one must be so much more pinned to count as a best-seller
WIDENINGS = (1, 4, 16)  # of the search, while groups and blocked pairs leave a list short
BLOCK_ROWS = 4096
COPY_SHARE = 1 / 8  # with so many lists to make, the pools' features are first copied side by side
log = logging.getLogger("mtl")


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
        if counter:  # a stored tuple comes back as a list
            counter = replace(counter, totals=Totals(*counter.totals), pools=put("pools", numbers[rows]))
        distinct = Pools.of(one_of_each_group(rules, rows, numbers[rows]), put)
        return cls(rules, ranking, ranker, counter, searches, distinct)

    @property
    def order(self) -> Order:
        return self.ranking.searched[0].order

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
        (neighbors, scores), short = empty(len(asking.rows), top), np.arange(len(asking.rows))
        is_searchable = any(one.space.metric != "lists" for one in self.ranking.searched)
        sizes = self.distinct.sizes(asking.pools)
        for widening in WIDENINGS if is_searchable else WIDENINGS[:1]:
            width = min(widening * (top + (SPARE if self.ranker else STEPS)), len(self.order.rows))
            ranked = self._ranked(asking[short], width if is_searchable else asking.content[0].shape[1])
            neighbors[short], scores[short] = self.rules.first(asking.rows[short], ranked, top, asking.scope)
            # An item's own group may be one of its pool's.
            short = np.flatnonzero(lengths(neighbors) < np.minimum(top, sizes - 1))
            if not len(short):
                break
        short = np.flatnonzero(lengths(neighbors) < np.minimum(top, sizes))
        if is_searchable and len(short):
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
        """The nearest allowed items and the allowed mates, in the order of the index's own ranking.

        The ranker also sees an item's first neighbours and mates of all. They say how close the allowed ones really
        are, and lead on to more.
        """
        require(100 * len(asking.rows) * (width + asking.content[0].shape[1]))
        near, distances = self._nearest(asking, width)
        allowed = self.rules.allows(asking.rows, asking.content[0], asking.scope)
        kept = packed(*asking.content, allowed, int(allowed.sum(axis=1).max()))
        content = continued(kept, (near, closeness(distances)), width)
        if self.ranker is None:
            return content
        positions, rows = self.order.positions[:], self.order.rows[:]
        ranker = replace(self.ranker, marks=[POPULARITY_SLACK * mark for mark in self.ranker.marks])
        if not asking.points:
            items, initial = positions[asking.rows], self.ranking.initial
            closest, gaps = (
                table.take(items, axis=0)[:, 1 : STEPS + 1] for table in (initial.neighbors, initial.distances)
            )
            joined = np.hstack([np.where(np.isfinite(gaps), rows[closest], -1), near]), np.hstack([gaps, distances])
            near, distances = packed(*joined, is_first(joined[0]), width)
            head = np.where(np.isfinite(gaps), asking.content[0][:, :STEPS], -1), asking.content[1][:, :STEPS]
            content = continued(head, content, width)
        # The ranker takes lists without gaps, and ignores what is infinitely far.
        (ranked, scores), (near, distances) = _padded(asking, content, 0), _padded(asking, (near, distances), np.inf)
        padded, ranked, near = ranked, positions[ranked], positions[near]
        if asking.points or self.counter is None:
            lists = blend_new(ranker, Lists(ranked, scores), Nearest(near, distances), self.ranking.initial)
            return _unpadded((input_rows(self.order, lists.neighbors[:]), lists.scores[:]), padded, content[0])
        pinned = *_mates(self.counter, items), ranker.traits.take(items, axis=0)
        found, scores = ranker.rank(Queries(items, ranked, near, scores, distances, *pinned), initial.neighbors)
        mates = np.where(pinned[0] >= 0, rows[pinned[0]], -1)
        return _unpadded((input_rows(self.order, found), scores), padded, np.hstack([content[0], mates]))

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


def _padded(asking: Asking, lists: Listed, value: float) -> Listed:
    """With the lists' ends filled by other items, at this value."""
    items, values, width = lists[0].copy(), lists[1].copy(), lists[0].shape[1]
    short = np.flatnonzero(items[:, -1] < 0)
    more = np.hstack([items[short], asking.content[0][short], np.tile(np.arange(width), (len(short), 1))])
    padded = np.pad(values[short], ((0, 0), (0, more.shape[1] - width)), constant_values=value)
    items[short], values[short] = packed(more, padded, is_first(more), width)
    return items, values


def _unpadded(lists: Listed, padded: Array, real: Array) -> Listed:
    """Without what `_padded` added, which would pass for a full list and so stop the search from widening."""
    padding = np.where(is_first(np.hstack([real, padded]))[:, real.shape[1] :], padded, -1)
    return packed(*lists, is_first(np.hstack([padding, lists[0]]))[:, padded.shape[1] :], padded.shape[1])


def _mates(counter: Counter, items: Array) -> tuple[Array, Array]:
    """Each item's first mates of all, then those in its pool."""
    (first, first_values), (own, own_values) = replace(counter, pools=None).mates(items), counter.mates(items)
    mates, values = np.hstack([first[:, :STEPS], own]), np.dstack([first_values[..., :STEPS], own_values])
    keep = is_first(mates)
    order = np.argsort(~keep, axis=1, kind="stable")[:, : own.shape[1]]
    mates, keep = np.take_along_axis(mates, order, axis=1), np.take_along_axis(keep, order, axis=1)
    return np.where(keep, mates, -1), np.take_along_axis(values, order[:, None], axis=2) * keep[:, None]


def count_pins(work: Workspace, counting: Counting, order: Order) -> Counter:
    """A stage of its own, which a change of rules does not repeat."""
    return counting.counter(work, order.positions)[0]


def refill(
    work: Workspace, rules: Rules, lists: Lists, ranking: Ranking, ranker: Ranker | None, counter: Counter | None
) -> Refilled | None:
    (count, size), order = lists.neighbors.shape, ranking.searched[0].order
    depth = min(DEPTH, size - 1)
    (is_short,) = work.fill(partial(_are_short, rules, lists, order, depth), count, short=Column(np.bool_))
    rows = order.rows[:][is_short[:]]
    if not len(rows):
        return None
    log.info("rules leave %d lists under %d items; they are made among what may be shown", len(rows), depth)
    rows = rows[np.argsort(rules.scopes_of(rows), kind="stable")]
    refiller = Refiller.of(rules, ranking, ranker, counter, work.put)
    if len(rows) > COPY_SHARE * count:
        refiller = replace(refiller, searches=tuple(_with_points(work, search) for search in refiller.searches))
    task = partial(refiller.of_range, work.put("rows", rows), depth)
    made = work.fill(task, len(rows), neighbors=Column(np.int32, depth), scores=Column(np.float32, depth))
    places = np.full(count, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return Refilled(places, *made)


def _are_short(rules: Rules, lists: Lists, order: Order, depth: int, part: slice) -> tuple[Array]:
    stored = input_rows(order, lists.neighbors[part]), lists.scores[part]
    has_list = lengths(stored[0][:, 1:2]) > 0  # nothing is known of an item with an empty one
    return (has_list & (lengths(rules.first(order.rows[:][part], stored, depth)[0]) < depth),)


def _with_points(work: Workspace, search: PoolSearch) -> PoolSearch:
    space, pools = search.searched.space, search.pools
    first = int(pools.starts[:][0])
    if not space.has_features or first == len(pools.members):
        return search
    members, starts = work.put("members", pools.members[first:]), work.put("starts", pools.starts[:] - first)
    return PoolSearch(search.searched, Pools(members, starts), shuffle(work, "points", space.values, members[:]))
