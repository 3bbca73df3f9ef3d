"""One list for several items. docs/serving.md gives the method."""

from dataclasses import dataclass

import numpy as np

from mtl.model import Array, Table

CANDIDATES, MOST_ITEMS = 200, 200  # that enter the regression: of the summed list, and of the basket
RIDGE = 100


@dataclass(frozen=True)
class PinSample:
    """Each item's pins, or for a much pinned one those of the users whose hash is below its share."""

    starts: Table  # int64: where each input row's pins start, then their end
    shares: Table  # float32
    boards: Table  # this and the next two have one column
    users: Table | None
    weights: Table  # float32: the product of two is what their board counts for that pair
    min_users: int
    board_weight: float = 0.0  # of all boards; an index of format 2 does not know it

    def shared(self, rows: Array) -> Array:
        """The weight of the boards that each two of these items share, or 0 where too few users pinned both."""
        first = self.starts.take(rows, axis=0)
        counts = self.starts.take(rows + 1, axis=0) - first
        starts = np.r_[0, counts.cumsum()]
        pins = np.repeat(first - starts[:-1], counts) + np.arange(starts[-1])
        shared = _products(self.boards.take(pins, axis=0)[:, 0], starts, self.weights.take(pins, axis=0)[:, 0])
        if self.users is not None:
            shared *= _products(self.users.take(pins, axis=0)[:, 0], starts, None) >= self.min_users
        shares = self.shares.take(rows, axis=0)
        return shared / np.minimum.outer(shares, shares)


def _products(columns: Array, starts: Array, weights: Array | None) -> Array:
    """Of sparse rows. Without weights, the number of distinct columns that two rows share."""
    from scipy.sparse import csr_array

    names, local = np.unique(columns, return_inverse=True)
    values = np.ones(len(local)) if weights is None else weights.astype(np.float64)
    rows = csr_array((values, local, starts.copy()), shape=(len(starts) - 1, len(names)))
    if weights is None:
        rows.sum_duplicates()
        rows.data[:] = 1
    return (rows @ rows.T).toarray()


def summed(neighbors: Array, scores: Array) -> tuple[Array, Array]:
    """The items of several lists, by the root of their summed squared scores, and then by their best place.

    Squares let one strong tie outweigh a few weak ones.
    """
    listed = neighbors.T >= 0
    items, first, inverse = np.unique(neighbors.T[listed], return_index=True, return_inverse=True)
    sums = np.bincount(inverse, np.maximum(scores.T[listed], 0).astype(np.float64) ** 2, len(items))
    order = np.lexsort((first, -sums))
    return items[order], np.sqrt(sums[order])


def ranked(basket: Array, items: Array, scores: Array, pins: PinSample | None) -> tuple[Array, Array]:
    """`summed` items, corrected by the pins."""
    if pins is None or not len(items):
        return items, scores
    scores = scores.copy()
    scores[:CANDIDATES] += _regression(pins, basket[-MOST_ITEMS:], items[:CANDIDATES])
    order = np.argsort(-scores, kind="stable")
    return items[order], np.maximum(scores[order], 0)


def varied(items: Array, scores: Array, kinds: Array, basket_kinds: Array) -> tuple[Array, Array]:
    """Turn a ranked list into complements: none of the basket's kinds, and one of each other kind before any second.

    `kinds` are those of the `items`. A negative one stands for none.
    """
    is_other = (kinds < 0) | ~np.isin(kinds, basket_kinds)
    items = items[is_other]
    kinds = kinds[is_other]
    is_first = kinds < 0
    is_first[np.unique(kinds, return_index=True)[1]] = True
    order = np.argsort(~is_first, kind="stable")
    return items[order], np.minimum.accumulate(scores[is_other][order])


def _regression(pins: PinSample, basket: Array, candidates: Array) -> Array:
    """How well the basket predicts each candidate on a board, beside the other candidates.

    This is Steck's EASE (2019) on these items alone. It discounts what only goes with the basket by way of others.
    """
    shared = pins.shared(np.r_[basket, candidates])
    if pins.board_weight:  # take off what popularity alone would have two items share
        own = shared.diagonal().copy()
        shared -= np.outer(own, own) / max(pins.board_weight, own.max())
    precision = np.linalg.inv(shared + RIDGE * np.eye(len(shared)))
    return -precision[: len(basket), len(basket) :].sum(axis=0) / precision.diagonal()[len(basket) :]
