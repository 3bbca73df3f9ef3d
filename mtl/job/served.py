"""What a version serves, and how that differs from another's. Differences come from a sample of the lists."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from mtl.index import Index, UnknownItemError
from mtl.kernels.lots import mixed
from mtl.model import Array, spans
from mtl.rules.merging import lengths
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import block_rows

TOP = 10
RUNS, RUN_ITEMS = 128, 2  # that are compared: evenly spread runs of stored positions, which touch few chunks
HELD_PINS = 2**23
Listing = Callable[[Index, Array, int], Array]


def rule_figures(index: Index) -> dict[str, int]:
    """How many items are eligible, and how many pairs are blocked."""
    eligible, blocked = index.catalogue.eligible, index.catalogue.blocked
    return {
        "eligible": len(index) if eligible is None else int(eligible[:].sum()),
        "blocked": 0 if blocked is None else len(blocked),
    }


def list_figures(index: Index, runner: Runner) -> dict[str, int]:
    """How all the top tens of one shelf come out under every rule."""
    count, size = index.neighbors.shape
    top = min(TOP, size - 1)
    opened = partial(Index, index.store, index.manifest, index.shelf)
    blocks = spans(count, block_rows(count, 4 * size))
    of_length = np.sum(runner.map(partial(_count_lengths, opened, top), blocks), axis=0)
    return {
        "rows": int(of_length @ np.arange(top + 1)),
        "short_lists": int(of_length[:top].sum()),
        "empty_lists": int(of_length[0]) if top else 0,
    }


def _count_lengths(opened: Callable[[], Index], top: int, positions: slice) -> Array:
    """How many shown lists in a range of the stored order have each length from 0 to `top`."""
    index = opened()
    if index.under_rules:
        neighbors = shown(index, index.order.rows[positions], TOP)
    else:
        neighbors = index.lists.neighbors[positions][:, 1 : top + 1]
    return np.bincount(lengths(neighbors), minlength=top + 1)


def shown(index: Index, rows: Array, top: int) -> Array:
    return index.shown(rows, top)[0]


def before_rules(index: Index, rows: Array, top: int) -> Array:
    return index.neighbors[rows, 1 : top + 1]


def nearest(index: Index, rows: Array, top: int) -> Array:
    """By content alone, before pins and rules."""
    return index.view(index.built.ranking.initial.neighbors, holds_positions=True)[rows, 1 : top + 1]


def same_shelves(old: Index, new: Index) -> list[tuple[Index, Index]]:
    """Both versions on each shelf that they share, or on their default shelves if they share none."""
    shared = [name for name in new.shelf_names if name in old.shelf_names]
    return [(old.on_shelf(name), new.on_shelf(name)) for name in shared] or [(old, new)]


def top_ten_change(old: Index, new: Index) -> float | None:
    """The share of top-ten entries that are new, among the items and shelves that both versions hold."""
    pairs = [pair for shelves in same_shelves(old, new) for pair in _pairs(*shelves, shown, TOP) if pair]
    shares = [len(after - before) / len(after) if after else bool(before) for before, after in pairs]
    return float(np.mean(shares)) if shares else None


def share_replaced(old: Index, new: Index, listing: Listing) -> float:
    """The share of the old top tens that is gone. Newcomers push entries down, so a grown list is read further."""
    pairs = _pairs(old, new, listing, max(TOP, round(TOP * len(new) / len(old))))
    shares = [len(pair[0] - pair[1]) / len(pair[0]) if pair else 1 for pair in pairs if not pair or pair[0]]
    return float(np.mean(shares)) if shares else 0.0


def share_of_pins_kept(old: Index, new: Index) -> float:
    """Of the pairs that follow each other on a board, in an order that ids decide."""
    rounds = 1 + max((len(index.pins.item) for index in (old, new) if index.pins), default=0) // HELD_PINS
    before, after = _board_pairs(old, rounds), _board_pairs(new, rounds)
    return float(np.isin(before, after).mean()) if len(before) else 1.0


def share_of_features_kept(old: Index, new: Index) -> float:
    """Of the old items, those whose every descriptor is as it was."""
    rows, found = _matched(old, new)
    same = np.ones(len(found), bool)
    for before, after in zip(old.spaces, new.spaces, strict=True):
        if not found or before.values.shape[1] != after.values.shape[1]:
            return 0.0
        old_rows, new_rows = np.array(list(found.items())).T
        same &= (before.values.take(old_rows, axis=0) == after.values.take(new_rows, axis=0)).all(axis=1)
    return float(same.sum() / len(rows))


def _board_pairs(index: Index, rounds: int) -> Array:
    """A share of their hashes, from as large a share of the boards in each round."""
    if (pins := index.pins) is None:
        return np.empty(0, np.uint64)
    lots, found = index.catalogue.lots, []
    for turn in range(rounds):
        parts = ((pins.board[rows], pins.item[rows]) for rows in spans(len(pins.item), HELD_PINS))
        board, item = np.hstack([np.array(part)[:, part[0] % rounds == turn] for part in parts])
        item = item.astype(np.uint64) if lots is None else lots.take(item, axis=0)
        order = np.lexsort((item, board))
        board, item = board[order], item[order]
        pairs = mixed(item[:-1], item[1:])[board[:-1] == board[1:]]
        found.append(pairs[pairs % rounds == 0])
    return np.concatenate(found)


def _sample(index: Index) -> Array:
    starts = np.linspace(0, len(index), RUNS, endpoint=False).astype(np.int64)
    return index.order.rows.take(np.unique((starts[:, None] + np.arange(RUN_ITEMS)) % len(index)), axis=0)


def _matched(old: Index, new: Index) -> tuple[Array, dict[int, int]]:
    """A sample of old rows, and the new row of each that is still there."""
    rows, found = _sample(old), {}
    for row in rows.tolist():
        with suppress(UnknownItemError):
            item = old.catalogue.ids[row]
            found[row] = row if row < len(new) and new.catalogue.ids[row] == item else new.row(item)
    return rows, found


def _pairs(old: Index, new: Index, listing: Listing, depth: int) -> list[tuple[set[str], set[str]] | None]:
    """For a sample of the old items, the ids in their old top ten and their new list. None for one that is gone."""
    rows, found = _matched(old, new)
    gone: list[tuple[set[str], set[str]] | None] = [None] * (len(rows) - len(found))
    if not found:
        return gone
    before = map(partial(_names, old), listing(old, np.array(list(found)), TOP))
    after = map(partial(_names, new), listing(new, np.array(list(found.values())), depth))
    return [*zip(before, after, strict=True), *gone]


def _names(index: Index, rows: Array) -> set[str]:
    return {index.catalogue.ids[row] for row in rows.tolist() if row >= 0}
