"""Gathers what some pins say about a collection. Training gathers it again without the pins that it holds out."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.kernels.lots import mixed, uniform
from mtl.model import Array, Column, Lists, Nearest, Table, spans
from mtl.pins import votes
from mtl.pins.base_rates import BaseRates
from mtl.pins.best_sellers import BestSellers
from mtl.pins.kinds import Kinds
from mtl.pins.layout import Layout, lay_out
from mtl.pins.mates import Counter, shrinkage_of
from mtl.pins.partners import Partners, find_partners
from mtl.pins.reader import PinReader
from mtl.pins.records import selected
from mtl.pins.traits import FIRST_ATTRIBUTE, RECENT_USERS, traits_of, typical_users
from mtl.pins.votes import SUMMED_ROWS
from mtl.runtime.workspace import Workspace


@dataclass(frozen=True)
class Content:
    """What is known of the items without pins, by stored position."""

    lists: Lists  # re-ranked
    nearest: Nearest  # the initial lists, as far as traits and steps read them
    initial: Nearest
    kinds: Kinds
    hashes: Table  # of the ids
    attributes: Table | None  # see `traits.comparable`


@dataclass(frozen=True)
class Knowledge:
    """What the ranking reads about any item or kind that it meets. An index of format 2 has only the first two."""

    traits: Table
    typical_users: float
    kinds: Kinds | None = None
    partners: Partners | None = None
    best_sellers: BestSellers | None = None


class Counted(NamedTuple):
    counter: Counter
    named_sums: Table  # items x votes.SUMS
    all_sums: Table  # likewise, with guests and with items that have too few users


class Evidence(NamedTuple):
    counter: Counter
    knowledge: Knowledge


class Forgetting(NamedTuple):
    """Takes the pins from a share of the items, which then stand for new ones."""

    hashes: Table
    seed: int
    share: float


def count_pins(work: Workspace, reader: PinReader, min_users: int, forgetting: Forgetting | None = None) -> Counted:
    """Lay the pins out for counting. An item with fewer than `min_users` users counts as having no pins."""
    layout = lay_out(work, reader)
    count = len(layout.sums)
    sums, named_sums = work.fill(
        partial(_visible_sums, layout, min_users, forgetting),
        count,
        SUMMED_ROWS,
        sums=Column(np.float32, votes.PAIR_SUMS),
        named_sums=Column(np.float32, votes.SUMS),
    )
    totals = np.sum(work.map(partial(_column_sums, sums), spans(count, SUMMED_ROWS)), axis=0)
    counter = Counter(
        boards=layout.boards,
        sums=sums,
        min_users=min_users,
        weight=float(totals[votes.WEIGHT]),
        shrinkage=shrinkage_of(totals / count),
        first_guest=reader.first_guest,
    )
    return Counted(counter, named_sums, layout.sums)


def gather_evidence(
    work: Workspace,
    reader: PinReader,
    sample: Array,
    content: Content,
    min_users: int,
    forgetting: Forgetting | None = None,
) -> Evidence:
    """`sample` holds the `PIN` records of some of the reader's users, sorted by user and board."""
    counted = count_pins(work, reader, min_users, forgetting)
    attribute_count = 0 if content.attributes is None else content.attributes.shape[1]
    traits, popularity = work.fill(
        partial(_trait_rows, counted.named_sums, BaseRates.of(work, counted.all_sums), content),
        len(content.hashes),
        traits=Column(np.float32, FIRST_ATTRIBUTE + attribute_count),
        popularity=Column(np.float32),
    )
    partners = None
    if reader.kinds is None:  # otherwise no board holds two kinds
        of_named_users = selected(sample, sample["user"] < reader.first_guest)
        partners = find_partners(work, of_named_users, content.kinds, min_users)
    best_sellers = BestSellers.of(content.kinds.of_items[:], popularity[:], work.put)
    knowledge = Knowledge(traits, typical_users(popularity[:]), content.kinds, partners, best_sellers)
    return Evidence(counted.counter, knowledge)


def _visible_sums(layout: Layout, min_users: int, forgetting: Forgetting | None, rows: slice) -> tuple[Array, ...]:
    sums = layout.sums[rows]
    named_sums = layout.named_sums[rows]
    is_visible = sums[:, votes.VOTERS] >= min_users
    if forgetting:
        is_visible &= uniform(mixed(forgetting.hashes[rows], forgetting.seed)) >= forgetting.share
    named_sums = named_sums * (is_visible & (named_sums[:, votes.VOTERS] >= min_users))[:, None]
    # Guests' carts may make an item commonplace, which only lowers its scores.
    named_sums[:, votes.BOARDS] = sums[:, votes.BOARDS] * is_visible
    return sums[:, : votes.PAIR_SUMS] * is_visible[:, None], named_sums


def _column_sums(table: Table, rows: slice) -> Array:
    return table[rows].sum(axis=0, dtype=np.float64)


def _trait_rows(named_sums: Table, base_rates: BaseRates, content: Content, rows: slice) -> tuple[Array, Array]:
    sums = named_sums[rows]
    nearest = content.nearest.neighbors[rows][:, 1:]
    distances = content.nearest.distances[rows][:, 1:]
    traits = traits_of(sums, base_rates.of_items(sums), nearest, distances, named_sums)
    if content.attributes is not None:
        traits = np.hstack([traits, content.attributes[rows]])
    return traits, traits[:, RECENT_USERS]
