"""Scores keep the digits that mean something. The others would be a third of their size when compressed."""

import numpy as np

from mtl.model import Array


def rounded(scores: Array) -> Array:
    """float32 with 16 binary digits, nearly five decimal ones. The order of scores is kept."""
    return ((scores.astype(np.float32, copy=False).view(np.uint32) + 0x80) & 0xFFFFFF00).view(np.float32)
