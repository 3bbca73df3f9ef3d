"""Whether a column is as varied as it was."""

import numpy as np

from mtl.model import Array

FEW = 30  # fewer cells show nothing
MOST_GAINED = 0.25  # by the commonest value, as a share of the cells


def commonest_share(codes: Array) -> float:
    """Return the share of the cells that hold the commonest value."""
    return float(np.unique(codes, return_counts=True)[1].max() / len(codes)) if len(codes) else 0.0


def lost_variety(old: Array, new: Array) -> str:
    """Describe how one value, such as "NULL", has taken over a column. Return "" if none has."""
    if min(len(old), len(new)) < FEW:
        return ""
    before = commonest_share(old)
    after = commonest_share(new)
    if after - before <= MOST_GAINED and not before < after == 1:
        return ""
    return f"has one value in {after:.0%} of its cells, up from {before:.0%}"
