"""The worth of a descriptor that tells few items apart, such as a price or a one-hot brand.

Agreement cannot expose one: it shares as many neighbours with a rich descriptor as that does with it. But what is near
by price is any kind of thing, and that shows in its low intrinsic dimension.
"""

import numpy as np

from mtl.fusion import rules
from mtl.model import Array, Measure


def dimension_of(distances: Array, measure: Measure) -> float:
    """Estimate a descriptor's intrinsic dimension from the distances (items x places) along some initial lists.

    It is the highest over a few octaves of places, since the gap around a tight class looks like few dimensions too.
    """
    if measure == "lists":  # they come without distances, and get the benefit of the doubt
        return rules.ENOUGH_DIMENSIONS
    distances = distances[:, np.isfinite(distances).all(axis=0)]
    lengths = np.sqrt(np.maximum(distances, 0)) if measure == "cosine" else distances
    last = lengths.shape[1] - 1
    ends = [last >> octave for octave in range(rules.DETAIL_OCTAVES)]
    return max((_dimension_between(lengths, end // 2, end) for end in ends if end > 1), default=0)


def _dimension_between(lengths: Array, near: int, far: int) -> float:
    """In d dimensions, lengths grow as the d-th root of the place.

    Ties can make any d appear, so an item counts at most one dimension for each step up that its lengths take.
    """
    lengths = lengths[lengths[:, near] > 0, near : far + 1]  # an item among many copies shows nothing
    if not len(lengths):
        return 0
    growths = np.log(lengths[:, -1] / lengths[:, 0])
    dimensions = np.divide(np.log(far / near), growths, out=np.zeros(len(growths)), where=growths > 0)
    steps = (np.diff(lengths) > 0).sum(axis=1)
    return float(np.median(np.minimum(dimensions, steps)))


def worths_of(dimensions: Array, recalled: Array) -> Array:
    """Give each descriptor a factor for its weight, from 0 to 1.

    `recalled[a, b]` is how often a finds b's nearest. A descriptor is trusted as far as it finds those of the richest
    one, and for the rest as far as it has enough dimensions.
    """
    richest = dimensions.argmax()
    enough = min(dimensions[richest], rules.ENOUGH_DIMENSIONS)
    if not enough:
        return np.ones(len(dimensions))
    detail = np.minimum(dimensions / enough, 1)
    found = recalled[:, richest]
    worths = (found + (1 - found) * detail) ** rules.WORTH_POWER
    return np.where(worths < rules.LEAST_WORTH, 0, worths)
