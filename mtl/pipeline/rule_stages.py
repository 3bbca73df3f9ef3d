"""The stages that fill the lists which rules leave short. docs/serving.md has the method."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.model import Array, Column, Table, row_bytes
from mtl.pins.mates import Counter
from mtl.pins.ranker import Ranker
from mtl.pipeline.pool_search import PoolSearch
from mtl.pipeline.ranking import Ranking
from mtl.pipeline.refill import Refiller
from mtl.rules.borrowing import borrowed
from mtl.rules.filters import Rules
from mtl.rules.merging import empty, lengths
from mtl.rules.pools import Pools, drawn_on, pool_numbers
from mtl.rules.stored import DEPTH, ENTRY_BYTES, FIRST_READ, SCOPED_DEPTH, Layers, Refilled, StoredLists
from mtl.runtime.memory import require
from mtl.runtime.shuffle import shuffle
from mtl.runtime.workspace import Workspace, block_rows

FEWEST_LENDERS = 3  # a list with fewer allowed entries says too little of its item to be continued from them
COPY_SHARE = 1 / 64  # lists to make for each eligible item, from which their features are first copied side by side
UNCUT = -1  # in place of the length of a list that the rules do not leave short
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Method:
    """How a shelf ranks, which is all that it takes to make a list anew."""

    ranking: Ranking
    ranker: Ranker | None
    counter: Counter | None

    def refiller(self, work: Workspace, rules: Rules) -> Refiller:
        return Refiller.of(rules, self.ranking, self.ranker, self.counter, work.put)


@dataclass(frozen=True)
class Shortfall:
    """The lists that rules leave short, in stored order."""

    rows: Array
    attainable: Array  # the length that each could have, as far as the size of its pool says
    can_borrow: Array
    leads: Refilled  # what the rules leave of these lists, so that the long ones are read only once


def within_scopes(work: Workspace, scopes: Table, stored: StoredLists, method: Method) -> Layers:
    """Remake the lists that scopes leave short, as if no other rule held. A change of stock reuses them."""
    rules = Rules(eligible=None, scopes=scopes, groups=None, blocked=None)
    depth = min(SCOPED_DEPTH, stored.lists.neighbors.shape[1] - 1)
    rows = _shortfall(work, rules, stored, method.ranker, depth).rows
    if not len(rows):
        return ()
    log.info("scopes leave %d lists under %d items; they are made within their scopes", len(rows), depth)
    return _ranked_anew(work, method.refiller(work, rules), rows, depth)


def refill(work: Workspace, rules: Rules, stored: StoredLists, method: Method) -> Layers:
    """Fill the lists that all the rules leave short. They borrow where they can, which costs far less than ranking."""
    depth = min(DEPTH, stored.lists.neighbors.shape[1] - 1)
    if rules.eligible is not None:
        stored = replace(stored, eligible=work.put("eligible", rules.eligible[:][stored.order.rows[:]]))
    short = _shortfall(work, rules, stored, method.ranker, depth)
    if not len(short.rows):
        return ()
    log.info("rules leave %d lists under %d items; they are filled with what may be shown", len(short.rows), depth)
    refiller = method.refiller(work, rules)
    is_waiting = short.can_borrow & refiller.can_be_filled
    layers = _ranked_anew(work, refiller, short.rows[~is_waiting], depth)

    # Only eligible items lend, so theirs are filled first. Any that stay short get a second turn with the rest.
    is_eligible = pool_numbers(rules, short.rows) >= 0
    for has_turn in is_eligible, True:
        if len(asking := np.flatnonzero(is_waiting & has_turn)):
            layer, found = _borrowing(work, rules, stored.under(*layers, short.leads), short.rows[asking], depth)
            layers = (layer, *layers)
            is_waiting[asking] = found < short.attainable[asking]
    return (*_ranked_anew(work, refiller, short.rows[is_waiting], depth), *layers)


def _shortfall(work: Workspace, rules: Rules, stored: StoredLists, ranker: Ranker | None, depth: int) -> Shortfall:
    rows = stored.order.rows[:]
    task = partial(_filter_block, rules, stored, ranker.mates if ranker else None, depth)
    block = block_rows(len(rows), row_bytes(stored.lists.neighbors))  # as the lists are chunked
    columns = {"kept": Column(np.int8), "has_many_mates": Column(np.bool_), **_list_columns(depth)}
    kept, has_many_mates, *leads = work.fill(task, len(rows), block, **columns)
    cut = np.flatnonzero(kept[:] != UNCUT)

    # A list that holds the whole of its pool has nothing to gain.
    numbers = pool_numbers(rules, rows)
    pool_sizes = np.bincount(numbers[numbers >= 0], minlength=drawn_on(numbers).max() + 1)
    attainable = np.minimum(pool_sizes[drawn_on(numbers[cut])] - (numbers[cut] >= 0), depth)
    can_grow = kept[:][cut] < attainable
    short = cut[can_grow]
    can_borrow = (kept[:][short] >= FEWEST_LENDERS) & ~has_many_mates[:][short]
    places = _places(work, len(rows), rows[cut], cut)
    return Shortfall(rows[short], attainable[can_grow], can_borrow, Refilled(places, *leads))


def _filter_block(rules: Rules, stored: StoredLists, mates: Table | None, depth: int, part: slice) -> tuple[Array, ...]:
    """Find the lists in a range of the stored order that the rules leave under `depth`, and shorter than they were.

    For those, return their lengths, whether the item has many mates, and their neighbours and scores.
    """
    rows = stored.order.rows[part]
    require(ENTRY_BYTES * len(rows) * stored.lists.neighbors.shape[1])
    starts = stored.starts(rows, FIRST_READ * depth)
    unruled = np.minimum(lengths(starts), depth)
    allowed = rules.one_of_a_group(starts, rules.allows(rows, starts))
    doubtful = np.flatnonzero(np.count_nonzero(allowed, axis=1) < unruled)

    neighbors, scores = empty(len(rows), depth)
    neighbors[doubtful], scores[doubtful] = stored.first(rules, rows[doubtful], depth)
    found = lengths(neighbors)
    cut = doubtful[found[doubtful] < unruled[doubtful]]
    kept = np.full(len(rows), UNCUT, np.int8)
    kept[cut] = found[cut]

    # Where the table of mates is full, the list may have had no room for some. Only counting anew finds those.
    has_many_mates = np.zeros(len(rows), bool)
    if mates is not None:
        has_many_mates[cut] = mates.take(part.start + cut, axis=0)[:, -1] >= 0
    return kept, has_many_mates, neighbors, scores


def _ranked_anew(work: Workspace, refiller: Refiller, rows: Array, depth: int) -> Layers:
    """Search and rank for these input rows, which are in stored order. Without rows there is no layer."""
    if not len(rows):
        return ()
    rows = rows[np.argsort(refiller.rules.scopes_of(rows), kind="stable")]
    eligible_count = np.ptp(refiller.searches[0].pools.starts[:])
    if len(rows) > COPY_SHARE * eligible_count:
        refiller = replace(refiller, searches=tuple(_with_points(work, search) for search in refiller.searches))
    made = work.fill(partial(refiller.of_range, work.put("rows", rows), depth), len(rows), **_list_columns(depth))
    return (Refilled(_places(work, len(refiller.order.rows), rows, np.arange(len(rows))), *made),)


def _borrowing(work: Workspace, rules: Rules, stored: StoredLists, rows: Array, depth: int) -> tuple[Refilled, Array]:
    """Continue the lists of these input rows from those of their entries. Also return how long they have become."""
    task = partial(_borrow_block, rules, stored, work.put("rows", rows), depth)
    found, *made = work.fill(task, len(rows), lengths=Column(np.int8), **_list_columns(depth))
    return Refilled(_places(work, len(stored.order.rows), rows, np.arange(len(rows))), *made), found[:]


def _borrow_block(rules: Rules, stored: StoredLists, asked: Table, depth: int, part: slice) -> tuple[Array, ...]:
    neighbors, scores = borrowed(stored, rules, asked[part], depth)
    return lengths(neighbors), neighbors, scores


def _list_columns(depth: int) -> dict[str, Column]:
    return {"neighbors": Column(np.int32, depth), "scores": Column(np.float32, depth)}


def _places(work: Workspace, count: int, rows: Array, places: Array) -> Table:
    """Store the place of each of `count` input rows, which is -1 for all but `rows`."""
    of_rows = np.full(count, -1, np.int32)
    of_rows[rows] = places
    return work.put("places", of_rows)


def _with_points(work: Workspace, search: PoolSearch) -> PoolSearch:
    space, pools = search.searched.space, search.pools
    first = int(pools.starts[:][0])
    if not space.has_features or first == len(pools.members):
        return search
    members, starts = work.put("members", pools.members[first:]), work.put("starts", pools.starts[:] - first)
    return PoolSearch(search.searched, Pools(members, starts), shuffle(work, "points", space.values, members[:]))
