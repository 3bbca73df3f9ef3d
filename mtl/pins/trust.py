"""Measures, without labels, how much a shared pile says about two items, relative to being content neighbours.

Related items meet on piles more often than chance has it. That excess is measured for content neighbours, and for
pairs from one pile with that pile held out.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mtl.model import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_PILES = 256  # items on more piles than this are left out of the sample, which bounds its cost
DEVIATIONS = 3
MIN_CONTENT_EXCESS = 0.1  # keeps the ratio of two excesses that are both noise small
EVEN_TRUST = 0.15  # for pins exactly as telling as strong content: enough to reorder a list, not to replace it
MIN_TRUST, MAX_TRUST = 0.002, 1.2


@dataclass(frozen=True)
class Excess:
    """A confidence interval on (observed / chance) - 1."""

    low: float
    high: float


def pile_mates(piles: "csr_array", members: "csr_array", items: Array, rng: np.random.Generator) -> Array:
    """Distinct rows of (item, another item, a pile that holds both), drawn evenly from each item's piles."""
    pile = piles.indices[rng.integers(piles.indptr[items], piles.indptr[items + 1])]
    other = members.indices[rng.integers(members.indptr[pile], members.indptr[pile + 1])]
    return _distinct(np.column_stack([items, other, pile])[items != other])


def trust(piles: "csr_array", neighbors: Array, mates: Array) -> float:
    """What a typical pair of `mates` should score, where the nearest of the content `neighbors` scores about 1."""
    content, pins = _excess(piles, _distinct(neighbors)), _excess(piles, mates)
    # Pins count as much as content until held-out piles show otherwise: items on one pile each cannot show anything.
    excess = np.clip(max(content.low, 0), pins.low, pins.high)
    strength = max(content.low, MIN_CONTENT_EXCESS)
    # Content that the piles barely confirm has little to lose, so proven pins count for more against it.
    ratio = (excess + max(pins.low, 0) / strength) / strength
    return float(np.clip(EVEN_TRUST * ratio, MIN_TRUST, MAX_TRUST))


def _distinct(pairs: Array) -> Array:
    """A pair counts once, whichever item comes first."""
    return np.unique(np.column_stack([np.sort(pairs[:, :2]), pairs[:, 2:]]), axis=0)


def _excess(piles: "csr_array", pairs: Array) -> Excess:
    """Compare the pairs' cosines with those of the same items paired at random. A third column is held out."""
    pairs = pairs[(np.diff(piles.indptr)[pairs[:, :2]] <= MAX_PILES).all(axis=1)]
    first, second = (_unit_rows(piles[pairs[:, side]], pairs[:, 2:]) for side in (0, 1))
    cosines = first.multiply(second).sum(axis=1)
    mean = (first.sum(axis=0) + second.sum(axis=0)) / 2
    able = len(pairs) - np.bincount(pairs[:, 2:].ravel(), minlength=len(mean))  # pairs that may meet on each pile
    chance = (mean**2 / np.maximum(able, 1)).sum()
    if not chance:
        return Excess(-1, np.inf)
    observed = cosines.sum()
    # A sum of rare events is near Poisson, so its square root has a constant spread, set by the size of an event.
    spread = DEVIATIONS / 2 * np.sqrt(cosines @ cosines / observed if observed else 1)
    low, high = np.maximum(np.sqrt(observed) + np.array([-spread, spread]), 0) ** 2 / chance - 1
    return Excess(low, high)


def _unit_rows(rows: "csr_array", held_out: Array) -> "csr_array":
    owner = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    kept = (held_out[owner] != rows.indices[:, None]).all(axis=1)
    rows.data = kept / np.sqrt(np.maximum(np.bincount(owner, kept), 1))[owner]
    return rows
