"""Figures for monitoring: what a version serves, and how a sample of its lists differs from another's."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mtl.index import Index, UnknownItemError
from mtl.model import Array, spans
from mtl.rules.merging import lengths
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import block_rows

TOP = 10
RUNS, RUN_ITEMS = 128, 2  # that are compared: evenly spread runs of stored positions, which touch few chunks


def figures(index: Index, runner: Runner) -> dict[str, Any]:
    """What each shelf serves. `served` has the default shelf's figures, beside those of the rules."""
    shelves = {one.shelf: list_figures(one, runner) for one in index.each_shelf()}
    return {"served": rule_figures(index) | shelves[index.shelf], "shelves": shelves}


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
        neighbors = index.shown(index.order.rows[positions], TOP)[0]
    else:
        neighbors = index.lists.neighbors[positions][:, 1 : top + 1]
    return np.bincount(lengths(neighbors), minlength=top + 1)


def top_ten_change(old: Index, new: Index) -> float | None:
    """The share of top-ten entries that are new, among the items and shelves that both versions hold."""
    old_rows, new_rows = _sample(old, new)
    if not len(old_rows):
        return None
    shelves = [(old.on_shelf(name), new.on_shelf(name)) for name in new.shelf_names if name in old.shelf_names]
    shares = []
    for old_shelf, new_shelf in shelves or [(old, new)]:
        for before, after in zip(_top_tens(old_shelf, old_rows), _top_tens(new_shelf, new_rows), strict=True):
            shares.append(len(after - before) / len(after) if after else float(bool(before)))
    return float(np.mean(shares))


def _sample(old: Index, new: Index) -> tuple[Array, Array]:
    """The old and the new input rows of some items that both versions hold."""
    starts = np.linspace(0, len(old), RUNS, endpoint=False).astype(np.int64)
    positions = np.unique((starts[:, None] + np.arange(RUN_ITEMS)) % len(old))
    found = {}
    for row in old.order.rows.take(positions, axis=0).tolist():
        item = old.catalogue.ids[row]
        with suppress(UnknownItemError):
            found[row] = row if row < len(new) and new.catalogue.ids[row] == item else new.row(item)
    return np.array(list(found)), np.array(list(found.values()))


def _top_tens(index: Index, rows: Array) -> list[set[str]]:
    lists = index.shown(rows, TOP)[0].tolist()
    return [{index.catalogue.ids[row] for row in neighbors if row >= 0} for neighbors in lists]
