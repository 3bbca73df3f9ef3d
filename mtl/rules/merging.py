"""Lists as two arrays, of items and of scores, whose rows are padded with -1 and NaN."""

import numpy as np

from mtl.model import Array

Listed = tuple[Array, Array]


def empty(count: int, width: int) -> Listed:
    return np.full((count, width), -1, np.int32), np.full((count, width), np.nan, np.float32)


def lengths(items: Array) -> Array:
    return np.count_nonzero(items >= 0, axis=1)


def packed(items: Array, scores: Array, keep: Array, width: int) -> Listed:
    """The first `width` kept entries of each row."""
    counts = np.count_nonzero(keep, axis=1)
    if counts.max(initial=0) > width:
        keep = keep & (keep.cumsum(axis=1, dtype=np.int32) <= width)
    (first, their_scores), target = empty(len(items), width), np.arange(width) < counts[:, None]
    first[target], their_scores[target] = items[keep], scores[keep]
    return first, their_scores


def is_first(keys: Array) -> Array:
    """Marks the first of each key in its row. Negative keys are never marked."""
    ordered = np.sort(keys.astype(np.int64) << 32 | np.arange(keys.shape[1]), axis=1)
    rows, places = np.nonzero(ordered[:, 1:] >> 32 == ordered[:, :-1] >> 32)
    marks = keys >= 0
    marks[rows, ordered[rows, places + 1] & 0xFFFFFFFF] = False
    return marks


def continued(head: Listed, tail: Listed, width: int) -> Listed:
    """`head`, then the rest of `tail`. Its scores are scaled down where they would rise above the head's last."""
    items, size = np.hstack([head[0], tail[0]]), head[0].shape[1]
    keep = is_first(items)
    last = np.fmin.reduce(head[1], axis=1, initial=np.inf, keepdims=True)
    best = np.max(tail[1], axis=1, initial=0, where=keep[:, size:], keepdims=True)
    scale = np.divide(last, best, out=np.ones_like(best), where=best > np.maximum(last, 0))
    return packed(items, np.hstack([head[1], np.minimum(tail[1] * scale, last)]), keep, width)


def doubling(first: int, top: int, most: int) -> list[int]:
    """Return the lengths by which a list grows from `first` until it holds `top`, or the `most` that there can be.

    A search's order depends on its width. These widths do not depend on `top`, so a short list starts a long one.
    """
    sizes = [first]
    while sizes[-1] < min(top, most):
        sizes.append(min(2 * sizes[-1], most))
    return sizes
