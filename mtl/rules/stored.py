"""What a version stores so that rules leave no list short, and how it is read."""

from dataclasses import dataclass, replace

import numpy as np

from mtl.model import Array, Lists, Order, Table
from mtl.rules.filters import Rules
from mtl.rules.merging import Listed, empty, lengths, packed
from mtl.storage.views import InputOrderView, input_rows, picked

DEPTH = 20  # a list that the rules leave shorter is filled with what may be shown
SCOPED_DEPTH = 2 * DEPTH  # of lists made within scopes, so that they outlast most changes of stock
ENTRY_BYTES = 24  # while a stored list is filtered
FIRST_READ = 2  # times the length asked for: enough for most lists, unless the rules hide much


@dataclass(frozen=True)
class Refilled:
    """The lists that were made anew: input rows and scores, padded with -1 and NaN where too few items exist."""

    places: Table  # int32: each input row's row in the other two, or -1
    neighbors: Table
    scores: Table


Layers = tuple[Refilled, ...]  # the first that has a list for an item counts


@dataclass(frozen=True)
class StoredLists:
    """A shelf's lists as they were built, and the layers of remade lists that replace some of them."""

    lists: Lists
    order: Order
    layers: Layers = ()
    eligible: Table | None = None  # by stored position. It only speeds up the reading of many lists

    def under(self, *layers: Refilled) -> "StoredLists":
        """Return these lists with more layers on top."""
        return replace(self, layers=(*layers, *self.layers))

    def starts(self, rows: Array, width: int) -> Array:
        """Return rows x `width` items, padded with -1: the start of each list before any rule."""
        items = np.full((len(rows), width), -1, np.int32)
        remade, built = self._sources(rows)
        for layer, own, places in remade:
            items[own, : layer.neighbors.shape[1]] = layer.neighbors.take(places, axis=0)[:, :width]
        found = InputOrderView(self.lists.neighbors, self.order, holds_positions=True)[rows[built], 1 : width + 1]
        items[built, : found.shape[1]] = found
        return items

    def first(self, rules: Rules, rows: Array, top: int) -> Listed:
        """Return the first `top` entries that the rules allow, for some input rows."""
        neighbors, scores = empty(len(rows), top)
        remade, waiting = self._sources(rows)
        for layer, own, places in remade:
            listed = layer.neighbors.take(places, axis=0), layer.scores.take(places, axis=0)
            neighbors[own], scores[own] = rules.first(rows[own], listed, top)

        size = self.lists.neighbors.shape[1]
        widths = {min(FIRST_READ * top + 1, size), size} if self.eligible is None else {size}
        for width in sorted(widths):
            if len(some := rows[waiting]):
                neighbors[waiting], scores[waiting] = rules.first(some, self._built(some, width), top)
                waiting = waiting[lengths(neighbors[waiting]) < top]
        return neighbors, scores

    def _sources(self, rows: Array) -> tuple[list[tuple[Refilled, Array, Array]], Array]:
        """Return each layer with the indices into `rows` that it answers and their places, and then the rest."""
        remade = []
        waiting = np.arange(len(rows))
        for layer in self.layers:
            places = picked(layer.places, rows[waiting])
            if (is_own := places >= 0).any():
                remade.append((layer, waiting[is_own], places[is_own]))
                waiting = waiting[~is_own]
        return remade, waiting

    def _built(self, rows: Array, width: int) -> Listed:
        """Return the first columns of the lists as they were built, less the items known not to be eligible."""
        positions = InputOrderView(self.lists.neighbors, self.order, holds_positions=False)[rows, :width]
        scores = InputOrderView(self.lists.scores, self.order, holds_positions=False)[rows, :width]
        if self.eligible is not None:
            keep = self.eligible[:].take(positions)
            positions, scores = packed(positions, scores, keep, int(np.count_nonzero(keep, axis=1).max(initial=1)))
        return input_rows(self.order, positions), scores
