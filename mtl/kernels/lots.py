"""Random numbers that follow the hashes of names, so that neither row order nor new rows move them."""

import numpy as np

from mtl.model import Array


def mixed(lots: Array, other: Array | int) -> Array:
    """A new uint64 hash for each of `lots` and `other`, which is a seed or more hashes."""
    bits = (np.asarray(lots, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(other, np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def uniform(lots: Array) -> Array:
    """Each hash as a number from 0 up to 1."""
    return (lots >> np.uint64(11)) * 2.0**-53
