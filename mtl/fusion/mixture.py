"""How much each descriptor counts in a fusion, judged without labels on a sample of items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.fusion import rules
from mtl.fusion.detail import dimension_of, worths_of
from mtl.kernels.places import places_in
from mtl.model import Array, Measure, Nearest
from mtl.runtime.list_sample import sampled
from mtl.runtime.workspace import Workspace


@dataclass(frozen=True)
class Mixture:
    """For each descriptor: its weight (they sum to 1), the power of its distances, and their unit."""

    weights: list[float]
    powers: list[float]
    units: list[float]


class Shape(NamedTuple):
    """How distances grow along lists.

    Among independent points of any dimension, the steps in log distance are exponential, with means in proportion to
    1 / place. The last two fields measure departures from that, so both are near 0 for noise.
    """

    unit: float  # the mean distance at NEAR
    growth: float  # of log distance, from NEAR to FAR
    unevenness: float  # of that growth between items
    gap: float  # the largest change in the log of the rate of growth from one octave of places to the next


def choose_mixture(work: Workspace, found: Sequence[Nearest], measures: Sequence[Measure]) -> Mixture:
    count = len(found[0].neighbors)
    distances = [sampled(work, partial(_distances, one), count) for one in found]
    has_content = np.array([np.isfinite(part[:, :2]).all(axis=1) for part in distances])
    distances = [part[known] for part, known in zip(distances, has_content, strict=True)]
    shapes = [_shape(part, count) for part in distances]
    units, growths, unevenness, gaps = np.array(shapes).T
    related, recalled = _relations(work, found, has_content)
    worths = worths_of(np.array(list(map(dimension_of, distances, measures))), recalled)
    related &= np.outer(worths, worths) > 0  # or a price and its logarithm would vouch for each other
    if related.any():
        misses = 1.01 - (recalled * related).sum(axis=1) / np.maximum(related.sum(axis=1), 1)
        structure = np.clip(unevenness / rules.CLEAR_UNEVENNESS, *rules.STRUCTURE_RANGE)
        weights = related.any(axis=1) * misses**-rules.MISS_POWER * np.sqrt(structure) * worths
    else:  # all but one may be noise; where none stands out, the first is kept
        evidence = np.maximum(unevenness / rules.CLEAR_UNEVENNESS, (gaps / rules.CLEAR_GAP) ** 2)
        standing = np.where(evidence > 1, 1 + evidence * worths, 1) * (worths > 0)
        weights = np.eye(len(found))[standing.argmax()]
    weights /= weights.sum()
    # Distances that grow fast along a list, as in few dimensions, would otherwise drown the rest.
    powers = weights * np.minimum(1, rules.MAX_GROWTH_RATIO * growths[weights > 0].min() / growths)
    return Mixture(weights.tolist(), powers.tolist(), units.tolist())


def _distances(one: Nearest, positions: Array) -> Array:
    return one.distances.take(positions, axis=0)[:, : 4 * rules.FAR + 1].astype(np.float64)


def _shape(distances: Array, count: int) -> Shape:
    distances = distances[:, np.isfinite(distances).all(axis=0)]
    last = distances.shape[1] - 1
    near, far = distances[:, min(rules.NEAR, last)], distances[:, min(rules.FAR, last)]
    near, growths = near[near > 0], np.log(far[near > 0] / near[near > 0])
    if not growths.any():
        return Shape(distances.max(initial=0) or 1, 1, 0, 0)
    steps = 1 / np.arange(rules.NEAR, rules.FAR)
    unevenness = growths.var() / growths.mean() ** 2 - (steps**2).sum() / steps.sum() ** 2
    means = distances[:, 2 ** np.arange(min(last, count // 4).bit_length())].mean(axis=0)
    rates = np.diff(np.log(means[means > 0]))
    gap = np.abs(np.diff(np.log(rates[rates > 0]))).max(initial=0)
    return Shape(near.mean(), growths.mean(), unevenness, gap)


def _relations(work: Workspace, found: Sequence[Nearest], has_content: Array) -> tuple[Array, Array]:
    """At [a, b]: whether two descriptors share more neighbours than by chance, and how often a finds b's nearest.

    Both are judged on the sampled items that have content in both.
    """
    count = len(found[0].neighbors)
    depth = max(1, min(count // 10, *(one.neighbors.shape[1] - 1 for one in found)))
    samples = sampled(work, partial(_agreement, found, depth), count)
    both = has_content.T[:, :, None] & has_content.T[:, None, :]
    judged = np.maximum(both.sum(axis=0), 1)
    shared, recalled = (samples * both[:, None]).sum(axis=0) / judged
    error = np.sqrt(((samples[:, 0] - shared) ** 2 * both).sum(axis=0)) / judged
    others = count * has_content.mean(axis=1) - 1
    chance = depth**2 / np.maximum(np.maximum.outer(others, others), 1)
    related = (shared > rules.MIN_LIFT * chance) & (shared > chance + rules.MIN_SIGMAS * error)
    return related & ~np.eye(len(found), dtype=bool), recalled


def _agreement(found: Sequence[Nearest], depth: int, positions: Array) -> Array:
    """At [item, 0, a, b], the neighbours that a and b share; at [item, 1, a, b], whether a finds b's nearest."""
    lists = [one.neighbors.take(positions, axis=0)[:, 1 : depth + 1] for one in found]
    measures = np.zeros((len(positions), 2, len(found), len(found)), np.float32)
    for a, b in np.ndindex(len(found), len(found)):
        places = places_in(lists[a], lists[b], len(found[0].neighbors))
        measures[:, 0, a, b] = (places < depth).sum(axis=1)
        measures[:, 1, a, b] = (places[:, :1] < min(rules.NEAR, depth)).any(axis=1)
    return measures
