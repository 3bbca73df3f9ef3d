"""Reads all that the signals of some items need into memory, under local numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtl.kernels.renumber import renumber
from mtl.model import Array, Lists, Nearest, Table, read
from mtl.pins.evidence import Knowledge
from mtl.pins.kinds import NO_KIND
from mtl.pins.mates import NAMED_AFFINITY, Mates
from mtl.pins.partners import PARTNER_VALUES, PARTNERS
from mtl.pins.traits import FIRST_ATTRIBUTE, STEPS
from mtl.runtime.memory import require

SECOND_MATES = 32  # a second step goes to so many mates
NEW_ITEM = -1


class Quotas(NamedTuple):
    """How many candidates an item has from each source, beside its mates."""

    by_content: int  # of its re-ranked list
    by_distance: int  # of its initial list
    by_steps: int  # of the items that two steps reach most often
    own_best_sellers: int
    partners: int  # kinds, each of which brings its first best-sellers
    partners_best_sellers: int


class Queries(NamedTuple):
    """A row for each item that is to get a list. Its lists leave out the item itself, and are padded with -1."""

    items: Array  # NEW_ITEM for one outside the collection
    content: Array
    scores: Array
    nearest: Array
    distances: Array
    mates: Array
    values: Array  # see `Mates`
    traits: Array
    kinds: Array
    pools: Array  # see `BestSellers`

    @classmethod
    def of(cls, items: Array, lists: Lists, initial: Nearest, mates: Mates, traits: Array, kinds: Array) -> "Queries":
        """`lists` and `initial` hold these items' rows. Whatever is infinitely far in them is only filling."""
        distances = initial.distances[:]
        is_real = np.isfinite(distances)
        content = lists.neighbors[:]
        nearest = initial.neighbors[:]
        if not is_real.all():
            content = np.where(is_real, content, np.int32(-1))
            nearest = np.where(is_real, nearest, np.int32(-1))
        return cls(
            items=items,
            content=content,
            scores=lists.scores[:],
            nearest=nearest,
            distances=distances,
            mates=mates.items,
            values=mates.values,
            traits=traits,
            kinds=kinds,
            pools=np.zeros(len(items), np.int32),
        )

    @classmethod
    def stored(cls, rows: slice | Array, lists: Lists, initial: Nearest, mates: Mates, known: Knowledge) -> "Queries":
        """Read the queries at these stored positions."""
        items = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        require(query_bytes(len(items), lists.neighbors.shape[1]))
        own_lists = Lists(read(lists.neighbors, rows)[:, 1:], read(lists.scores, rows)[:, 1:])
        own_initial = Nearest(read(initial.neighbors, rows)[:, 1:], read(initial.distances, rows)[:, 1:])
        return cls.of(items, own_lists, own_initial, mates, read(known.traits, rows), kinds_of(known, items))


class SecondSteps(NamedTuple):
    """Where a step by pins leads from each of some items."""

    mates: Array  # items x SECOND_MATES, padded with -1
    shares: Array  # of the step, in 255ths

    @classmethod
    def of(cls, mates: Mates) -> "SecondSteps":
        affinities = mates.values[:, NAMED_AFFINITY, :SECOND_MATES]
        shares = 255 * affinities / np.maximum(affinities.sum(axis=1, keepdims=True), 1e-30)
        return cls(mates.items[:, :SECOND_MATES], np.rint(shares).astype(np.uint8))


class Sources(NamedTuple):
    """Where surroundings are read from."""

    knowledge: Knowledge
    second_steps: Callable[[Array], SecondSteps]  # of any ascending positions
    neighbors: Table  # the initial lists, or their start
    quotas: Quotas


class Links(NamedTuple):
    """The arrays of item numbers that lead away from some queries, beside their own lists."""

    pooled: Array  # queries x candidates by kind: the best-sellers of its own kind, and then of its partners
    their_mates: Array  # the items that first steps reach x SECOND_MATES
    their_neighbors: Array  # those items x STEPS


class Surroundings(NamedTuple):
    """Queries with all that their signals need. Items have local numbers, which index the last three arrays."""

    queries: Queries
    links: Links
    first_steps: Array  # queries x 2 STEPS: rows of `links`, for its first mates and then its neighbours; -1 for none
    their_shares: Array  # of `links.their_mates`
    partners: Array  # queries x PARTNERS kinds, padded with -1
    partner_values: Array  # those x PARTNER_VALUES
    kind_count: int
    quotas: Quotas
    positions: Array
    traits: Array
    kinds: Array


def query_bytes(count: int, size: int) -> int:
    """Return what it takes to rank so many lists of a size, beside their second steps."""
    return count * (5000 + 40 * size)


def kinds_of(knowledge: Knowledge, items: Array) -> Array:
    if knowledge.kinds is None:
        return np.full(len(items), NO_KIND, np.int32)
    return knowledge.kinds.of_items.take(items, axis=0)


def items_met(queries: Queries, sources: Sources) -> Array:
    """Return the positions of all items whose traits and kinds `surround` reads."""
    links, _, _ = _follow(queries, sources, _partners_of(queries.kinds, sources.knowledge)[0])
    return _joined(_item_arrays(queries, links))


def surround(queries: Queries, sources: Sources) -> Surroundings:
    knowledge = sources.knowledge
    partners, partner_values = _partners_of(queries.kinds, knowledge)
    links, first_steps, their_shares = _follow(queries, sources, partners)

    arrays = _item_arrays(queries, links)
    positions, local = renumber(_joined(arrays), len(knowledge.traits))
    items, content, nearest, mates, *local_links = _split(local, arrays)
    local_queries = Queries(
        items=items,
        content=content,
        scores=_for_kernels(queries.scores),
        nearest=nearest,
        distances=_for_kernels(queries.distances),
        mates=mates,
        values=_for_kernels(queries.values),
        traits=_with_base_rates(queries.traits),
        kinds=np.array(queries.kinds, np.int32),
        pools=np.array(queries.pools, np.int32),
    )
    return Surroundings(
        queries=local_queries,
        links=Links(*local_links),
        first_steps=first_steps,
        their_shares=np.array(their_shares),
        partners=partners,
        partner_values=partner_values,
        kind_count=knowledge.kinds.count if knowledge.kinds else 0,
        quotas=sources.quotas,
        positions=positions,
        traits=_with_base_rates(knowledge.traits.take(positions, axis=0)),
        kinds=kinds_of(knowledge, positions),
    )


def _item_arrays(queries: Queries, links: Links) -> list[Array]:
    return [queries.items, queries.content, queries.nearest, queries.mates, *links]


def _joined(arrays: list[Array]) -> Array:
    """Copy arrays of item numbers into one flat array."""
    flat = np.empty(sum(array.size for array in arrays), np.int32)
    for part, array in zip(_split(flat, arrays), arrays, strict=True):
        part[...] = array
    return flat


def _split(flat: Array, arrays: list[Array]) -> list[Array]:
    """Return consecutive parts of a flat array, in the shapes of some arrays."""
    parts = np.split(flat, np.cumsum([array.size for array in arrays[:-1]]))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


def _follow(queries: Queries, sources: Sources, partners: Array) -> tuple[Links, Array, Array]:
    """Return the queries' links, their first steps, and the shares of the second steps."""
    first_items = np.hstack([queries.mates[:, :STEPS], queries.nearest[:, :STEPS]], dtype=np.int32)
    if not sources.quotas.by_steps:
        first_items[:] = -1
    visited, first_steps = renumber(first_items.ravel(), len(sources.neighbors))
    require(query_bytes(*queries.content.shape) + len(visited) * (800 + 4 * sources.neighbors.shape[1]))
    second_steps = sources.second_steps(visited)
    links = Links(
        pooled=_pooled(queries, sources, partners),
        their_mates=second_steps.mates,
        their_neighbors=sources.neighbors.take(visited, axis=0)[:, 1 : STEPS + 1],
    )
    return links, first_steps.reshape(first_items.shape), second_steps.shares


def _pooled(queries: Queries, sources: Sources, partners: Array) -> Array:
    quotas = sources.quotas
    count = len(queries.items)
    if (best_sellers := sources.knowledge.best_sellers) is None:
        return np.full((count, quotas.own_best_sellers), -1, np.int32)
    # The queries of a block share few kinds.
    pool_and_kind = queries.pools.astype(np.int64) << 32 | (queries.kinds + 1)
    _, firsts, places = np.unique(pool_and_kind, return_index=True, return_inverse=True)
    pools = queries.pools[firsts]
    own = best_sellers.of_kinds(queries.kinds[firsts, None], pools, quotas.own_best_sellers)
    theirs = best_sellers.of_kinds(partners[firsts, : quotas.partners], pools, quotas.partners_best_sellers)
    return np.hstack([own[:, 0], theirs.reshape(len(firsts), -1)])[places]


def _partners_of(kinds: Array, knowledge: Knowledge) -> tuple[Array, Array]:
    """Return the partners of each kind, and what is known of them."""
    partners = np.full((len(kinds), PARTNERS), NO_KIND, np.int32)
    values = np.zeros((len(kinds), PARTNERS * PARTNER_VALUES), np.float32)
    if knowledge.partners is not None:
        has_kind = kinds >= 0
        distinct, places = np.unique(kinds[has_kind], return_inverse=True)
        partners[has_kind] = knowledge.partners.kinds.take(distinct, axis=0)[places]
        values[has_kind] = knowledge.partners.values.take(distinct, axis=0)[places]
    return partners, values.reshape(len(kinds), PARTNERS, PARTNER_VALUES)


def _for_kernels(values: Array) -> Array:
    """Return contiguous, read-only float32, without a needless copy. Each other layout would be compiled anew."""
    view = np.ascontiguousarray(values, np.float32).view()
    view.flags.writeable = False
    return view


def _with_base_rates(traits: Array) -> Array:
    """Copy traits. An index of format 2 has no base rates, which then count as 0."""
    copy = np.zeros((len(traits), max(traits.shape[1], FIRST_ATTRIBUTE)), np.float32)
    copy[:, : traits.shape[1]] = traits
    return copy
