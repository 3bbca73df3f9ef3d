"""How much each descriptor counts in a fusion, judged without labels on a sample of items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.kernels.places import places_in
from mtl.model import Array, Nearest
from mtl.runtime.list_sample import closure, sampled
from mtl.runtime.workspace import Workspace

NEAR, FAR = 8, 32  # the places between which the growth of distances is measured
OCTAVES = 2 ** np.arange(8)
MATCHES, FOUND_WITHIN, MISS_POWER = 2, 9, 3
MIN_LIFT, MIN_SIGMAS = 1.2, 4  # over chance, for two descriptors to count as related
NOISE_UNEVENNESS, CLEAR_UNEVENNESS, CLEAR_GAP = 0.002, 0.02, 0.28
FIRST_FAVOUR = 1.25
MAX_GROWTH_RATIO = 1.5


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


def choose_mixture(work: Workspace, found: Sequence[Nearest]) -> Mixture:
    count = len(found[0].neighbors)
    shapes = [_shape(sampled(work, partial(_distances, one), count), count) for one in found]
    units, growths, unevenness, _ = np.array(shapes).T
    depth = max(1, min(count // 10, *(one.neighbors.shape[1] - 1 for one in found)))
    samples = sampled(work, partial(_agreement, found, depth), count)
    (shared, recalled), chance = samples.mean(axis=0), depth**2 / max(count - 1, 1)
    error = samples[:, 0].std(axis=0) / np.sqrt(len(samples))
    related = (shared > MIN_LIFT * chance) & (shared > chance + MIN_SIGMAS * error) & ~np.eye(len(found), dtype=bool)
    if related.any():
        misses = 1.01 - (recalled * related).sum(axis=1) / np.maximum(related.sum(axis=1), 1)
        weights = related.any(axis=1) * misses**-MISS_POWER * np.sqrt(np.maximum(unevenness, NOISE_UNEVENNESS))
    else:
        weights = np.eye(len(found))[_least_like_noise(work, found, shapes)]
    weights /= weights.sum()
    # Distances that grow fast along a list, as in few dimensions, would otherwise drown the rest.
    powers = weights * np.minimum(1, MAX_GROWTH_RATIO * growths[weights > 0].min() / growths)
    return Mixture(weights.tolist(), powers.tolist(), units.tolist())


def _least_like_noise(work: Workspace, found: Sequence[Nearest], shapes: list[Shape]) -> int:
    """Of descriptors that share nothing, all but one may be noise. Ranked lists show no shape, only closure."""
    evidence = [max(shape.unevenness / CLEAR_UNEVENNESS, (shape.gap / CLEAR_GAP) ** 2) for shape in shapes]
    if max(evidence) > 1:
        return int(np.argmax(evidence))
    closures = [closure(work, one.neighbors)[1].max(initial=0) for one in found]
    return int(np.argmax([FIRST_FAVOUR * closures[0], *closures[1:]]))


def _distances(one: Nearest, positions: Array) -> Array:
    return one.distances.take(positions, axis=0)[:, : OCTAVES[-1] + 1].astype(np.float64)


def _shape(distances: Array, count: int) -> Shape:
    last = distances.shape[1] - 1
    near, far = distances[:, min(NEAR, last)], distances[:, min(FAR, last)]
    near, growths = near[near > 0], np.log(far[near > 0] / near[near > 0])
    if not growths.any():
        return Shape(distances.max() or 1, 1, 0, 0)
    steps = 1 / np.arange(NEAR, FAR)
    unevenness = growths.var() / growths.mean() ** 2 - (steps**2).sum() / steps.sum() ** 2
    places = OCTAVES[: np.searchsorted(OCTAVES, min(last, count // 4), side="right")]
    means = distances[:, places].mean(axis=0)
    rates = np.diff(np.log(means[means > 0]))
    gap = np.abs(np.diff(np.log(rates[rates > 0]))).max(initial=0)
    return Shape(near.mean(), growths.mean(), unevenness, gap)


def _agreement(found: Sequence[Nearest], depth: int, positions: Array) -> Array:
    """At [item, 0, a, b], the neighbours that a and b share; at [item, 1, a, b], how much of b's nearest a finds."""
    lists = [np.ascontiguousarray(one.neighbors.take(positions, axis=0)[:, 1 : depth + 1]) for one in found]
    measures = np.zeros((len(positions), 2, len(found), len(found)), np.float32)
    for a, b in np.ndindex(len(found), len(found)):
        places = places_in(lists[a], lists[b], len(found[0].neighbors))
        measures[:, 0, a, b] = (places < depth).sum(axis=1)
        measures[:, 1, a, b] = (places[:, :MATCHES] < min(FOUND_WITHIN, depth)).sum(axis=1) / MATCHES
    return measures
