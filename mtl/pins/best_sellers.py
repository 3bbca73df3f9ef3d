"""The best-sellers of each kind, which stand for it in lists."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mtl.kernels.renumber import renumber
from mtl.model import Array, Table
from mtl.pins.records import run_starts

BEST_SELLERS = 16


@dataclass(frozen=True)
class BestSellers:
    """A row for each kind that has any. Under rules there is one for each kind in each pool of allowed items."""

    keys: Table  # int64, ascending: (pool << 32) | kind
    items: Table  # int32, rows x BEST_SELLERS, padded with -1

    @classmethod
    def of(
        cls, kinds: Array, popularity: Array, put: Callable[[str, Array], Table], pools: Array | int = 0
    ) -> "BestSellers":
        """Arrays are by stored position. An item with a negative pool, or without popularity, is left out."""
        item_keys = np.left_shift(pools, 32, dtype=np.int64) | kinds
        items = np.flatnonzero((item_keys >= 0) & (popularity > 0))
        items = items[np.lexsort((-popularity[items], item_keys[items]))]
        starts = run_starts(item_keys[items])
        places = starts[:-1, None] + np.arange(BEST_SELLERS)
        best = np.where(places < starts[1:, None], np.append(items, -1)[np.minimum(places, len(items))], -1)
        # A last row without items answers for every key that is absent.
        keys = np.append(item_keys[items[starts[:-1]]], np.iinfo(np.int64).max)
        best = np.vstack([best, np.full(BEST_SELLERS, -1)]).astype(np.int32)
        return cls(put("seller_keys", keys), put("best_sellers", best))

    def of_kinds(self, kinds: Array, pools: Array, most: int) -> Array:
        """Return rows x kinds x `most` items for rows x kinds, padded with -1. Each row has one of the `pools`."""
        keys = self.keys[:]
        wanted = pools[:, None].astype(np.int64) << 32 | kinds
        places = np.searchsorted(keys, wanted)
        places[keys[places] != wanted] = len(keys) - 1
        distinct, local = renumber(places.astype(np.int32).ravel(), len(keys))
        return self.items.take(distinct, axis=0)[:, :most].take(local, axis=0).reshape(*kinds.shape, most)
