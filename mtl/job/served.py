"""What a version serves, and how that differs from another's. Lists are sampled, so the cost is bounded."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import ceil

import numpy as np

from mtl.index import Index, UnknownItemError
from mtl.model import Array

TOP = 10
RUNS, RUN_ITEMS = 128, 16  # evenly spread runs of stored positions, which touch few chunks
COMPARED = 256
Listing = Callable[[Index, Array, int], Array]


def figures(index: Index) -> dict[str, int]:
    """How many items are eligible, and how the top tens come out under every rule. Estimates above 2,048 items."""
    count, top = len(index), min(TOP, index.neighbors.shape[1] - 1)
    eligible, blocked = index.catalogue.eligible, index.catalogue.blocked
    lengths = (shown(index, _sample(index, RUNS, RUN_ITEMS), TOP) >= 0).sum(axis=1)
    return {
        "eligible": count if eligible is None else int(eligible[:].sum()),
        "blocked": 0 if blocked is None else len(blocked),
        "rows": round(count * lengths.mean()),
        "short_lists": round(count * (lengths < top).mean()),
        "empty_lists": round(count * (lengths < min(1, top)).mean()),
    }


def shown(index: Index, rows: Array, top: int) -> Array:
    return index.shown(rows, top)[0]


def nearest(index: Index, rows: Array, top: int) -> Array:
    """By content alone, before pins and rules."""
    return index.view(index.built.ranking.initial.neighbors, holds_positions=True)[rows, 1 : top + 1]


def top_ten_change(old: Index, new: Index) -> float | None:
    """The share of top-ten entries that are new, among the items that both versions hold."""
    pairs = [pair for pair in _pairs(old, new, shown, TOP) if pair]
    shares = [len(after - before) / len(after) if after else bool(before) for before, after in pairs]
    return float(np.mean(shares)) if shares else None


def share_replaced(old: Index, new: Index, listing: Listing) -> float:
    """The share of the old top tens that is gone. Newcomers push entries down, so a grown list is read further."""
    pairs = _pairs(old, new, listing, max(TOP, round(TOP * len(new) / len(old))))
    shares = [len(pair[0] - pair[1]) / len(pair[0]) if pair else 1 for pair in pairs if not pair or pair[0]]
    return float(np.mean(shares)) if shares else 0.0


def share_of_pins_kept(old: Index, new: Index) -> float:
    """Of the pairs that follow each other on a board. The two versions must have the same rows."""
    before, after = _board_pairs(old), _board_pairs(new)
    return float(np.isin(before, after).mean()) if len(before) else 1.0


def _board_pairs(index: Index) -> Array:
    if index.pins is None:
        return np.empty(0, np.int64)
    order = np.argsort(index.pins.board[:], kind="stable")
    board, item = index.pins.board[:][order], index.pins.item[:][order].astype(np.int64)
    return (item[:-1] << 32 | item[1:])[board[:-1] == board[1:]]


def _sample(index: Index, runs: int, run_items: int) -> Array:
    starts = np.linspace(0, len(index), runs, endpoint=False).astype(np.int64)
    return index.order.rows.take(np.unique((starts[:, None] + np.arange(run_items)) % len(index)), axis=0)


def _pairs(old: Index, new: Index, listing: Listing, depth: int) -> list[tuple[set[str], set[str]] | None]:
    """For a sample of the old items, the ids in their old top ten and their new list. None for one that is gone."""
    rows, found = _sample(old, RUNS, ceil(COMPARED / RUNS)), {}
    for row in rows.tolist():
        with suppress(UnknownItemError):
            item = old.catalogue.ids[row]
            found[row] = row if row < len(new) and new.catalogue.ids[row] == item else new.row(item)
    gone: list[tuple[set[str], set[str]] | None] = [None] * (len(rows) - len(found))
    if not found:
        return gone
    before = map(partial(_names, old), listing(old, np.array(list(found)), TOP))
    after = map(partial(_names, new), listing(new, np.array(list(found.values())), depth))
    return [*zip(before, after, strict=True), *gone]


def _names(index: Index, rows: Array) -> set[str]:
    return {index.catalogue.ids[row] for row in rows.tolist() if row >= 0}
