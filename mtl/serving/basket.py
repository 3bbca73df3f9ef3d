"""A basket's list, from a version's lists and under its rules."""

from typing import TYPE_CHECKING

import numpy as np

from mtl.model import Array, Table
from mtl.rules.baskets import PinSample, ranked, summed, varied
from mtl.rules.featured import featured_under, led_by
from mtl.rules.filters import Rules
from mtl.rules.merging import Listed, continued, empty
from mtl.serving.ruled_lists import RuledLists
from mtl.storage import records
from mtl.storage.views import picked

if TYPE_CHECKING:
    from mtl.index import Index


def basket_list(index: "Index", basket: Array, top: int) -> Listed:
    """One row, padded like `Index.shown`. `basket` holds distinct input rows."""
    longest = index.neighbors.shape[1] - 1
    if not longest:
        return empty(1, 0)
    top = min(top, longest)
    rules = index.rules
    stored = index.under_rules.as_stored(basket, longest) if index.under_rules else index.shown(basket, longest)
    found = _joined(index, basket, stored, index.pin_sample)
    if found[0].shape[1] < top:
        more = _joined(index, basket, _lists_beyond(index, basket, longest), None)
        found = continued(found, more, found[0].shape[1] + more[0].shape[1])
        keep = rules.one_of_a_group(found[0], found[0] >= 0)
        found = found[0][keep][None], found[1][keep][None]
    if featured := index.catalogue.featured:
        _, leaders = featured_under(featured, rules, basket)
        return led_by(leaders[_may_join(rules, basket, leaders)][None], found, rules, top)
    return found[0][:, :top], found[1][:, :top]


def _may_join(rules: Rules, basket: Array, items: Array) -> Array:
    """Mark the items that are neither in the basket nor barred by anything in it."""
    return ~np.isin(items, basket) & ~rules.barred_by_any(basket, items)


def _lists_beyond(index: "Index", basket: Array, top: int) -> Listed:
    """The list of each of the basket's items, made among the items that the basket itself may be shown."""
    allowed = _may_join(index.rules, basket, np.arange(len(index)))
    if index.rules.eligible is not None:
        allowed &= index.rules.eligible[:]
    return RuledLists(index, allowed).without_featured(basket, top)


def _kinds_to_vary(index: "Index") -> Table | None:
    """Return the kind at each stored position, if the shelf is one of complements and knows them."""
    ranker = index.data["built"].get("ranker")  # not through `index.built`, which would load every method
    kinds = ranker["knowledge"].get("kinds") if ranker and index.shelf == "together" else None
    return records.decode(kinds["of_items"], Table, index.store.root) if kinds else None


def _joined(index: "Index", basket: Array, lists: Listed, pins: PinSample | None) -> Listed:
    rules = index.rules
    items, sums = summed(*lists)
    keep = _may_join(rules, basket, items)
    items, scores = ranked(basket, items[keep], sums[keep], pins)
    if (kinds := _kinds_to_vary(index)) is not None:
        their_kinds = picked(kinds, picked(index.order.positions, items))
        basket_kinds = picked(kinds, picked(index.order.positions, basket))
        items, scores = varied(items, scores, their_kinds, basket_kinds)
    keep = rules.one_of_a_group(items[None], items[None] >= 0)[0]
    return items[keep][None], scores[keep].astype(np.float32)[None]
