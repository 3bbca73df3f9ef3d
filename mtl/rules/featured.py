"""Featured pairs, which lead a list where the other rules allow them. Items are input rows."""

import numpy as np

from mtl.model import Array, Pairs
from mtl.rules.filters import Rules, pair_spans, unpacked
from mtl.rules.merging import Listed, is_first, packed

SCORE_ALONE = 1.0  # of the featured items of a list that has no others


def featured_under(featured: Pairs, rules: Rules, rows: Array) -> tuple[Array, Array]:
    """Find the featured pairs of these rows that the rules allow, in the order of their file.

    Returns two arrays with an entry for each pair: its item's place in `rows`, and its neighbour.
    """
    starts, stops = pair_spans(featured.keys, rows).T
    owners = np.repeat(np.arange(len(rows)), stops - starts)
    pairs = starts[owners] + _places_in_runs(owners)
    _, neighbors = unpacked(featured.keys[:][pairs])
    allowed = np.flatnonzero(rules.allows(rows[owners], neighbors[:, None]))
    allowed = allowed[np.argsort(featured.places[:][pairs[allowed]], kind="stable")]
    return owners[allowed], neighbors[allowed]


def with_featured(featured: Pairs, rules: Rules, rows: Array, lists: Listed) -> Listed:
    """Put each row's featured items before its list. The lists, which are rows x top, have passed the rules."""
    owners, neighbors = featured_under(featured, rules, rows)
    by_owner = np.argsort(owners, kind="stable")
    owners = owners[by_owner]
    neighbors = neighbors[by_owner]
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    items, scores = lists[0].copy(), lists[1].copy()
    # Rows are taken together by their number of pairs, so that one with thousands does not widen all the others.
    for count in np.unique(counts).tolist():
        firsts = starts[counts == count]
        some = owners[firsts]
        leaders = neighbors[firsts[:, None] + np.arange(count)]
        items[some], scores[some] = led_by(leaders, (items[some], scores[some]), rules, items.shape[1])
    return items, scores


def led_by(leaders: Array, lists: Listed, rules: Rules, top: int) -> Listed:
    """Join each row of `leaders` and its list, keeping one item of each group, and return the first `top`.

    Leaders take the list's best score, so that scores never rise. Each displaces at most one entry, so a full list
    stays full.
    """
    items, scores = lists
    best = np.fmax.reduce(scores, axis=1, keepdims=True, initial=np.nan)
    best[np.isnan(best)] = SCORE_ALONE
    items = np.hstack([leaders, items])
    scores = np.hstack([np.broadcast_to(best, leaders.shape), scores])
    return packed(items, scores, rules.one_of_a_group(items, is_first(items)), top)


def _places_in_runs(ascending: Array) -> Array:
    """Count from 0 within each run of equal values."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
