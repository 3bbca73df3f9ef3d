"""One set of initial lists out of several descriptors': a weighted geometric mean of their distances."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.diffusion.closure import closure, sampled
from mtl.kernels.places import ascending, places_in
from mtl.model import Nearest
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace
from mtl.tables import Array, Column

NEAR, FAR = 8, 32  # the places between which the growth of distances is measured
MATCHES, FOUND_WITHIN, MISS_POWER = 2, 10, 3
MIN_LIFT, MIN_SIGMAS = 1.2, 4  # over chance, for two descriptors to count as related
MIN_UNEVENNESS = 0.02  # above what noise reaches
MAX_GROWTH_RATIO = 1.5
FLOOR = 0.05  # of the mean distance: one descriptor's 0 must not silence the others
BEYOND = 1.1  # times a list's last distance, for an item that is not in it

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Mixture:
    """For each descriptor: its weight (they sum to 1), the power of its distances, and their unit."""

    weights: list[float]
    powers: list[float]
    units: list[float]


@dataclass(frozen=True)
class Fused:
    nearest: Nearest
    mixture: Mixture


def fuse(work: Workspace, found: Sequence[Nearest]) -> Fused:
    count = len(found[0].neighbors)
    mixture = _mixture(work, found)
    log.info("fuse: weights %s", ", ".join(f"{weight:.2f}" for weight in mixture.weights))
    size = _size(found, mixture)
    columns = {"neighbors": Column(np.int32, size), "distances": Column(np.float32, size)}
    return Fused(Nearest(*work.fill(partial(_fuse_rows, found, mixture, count, 1), count, None, **columns)), mixture)


def fuse_new(found: Sequence[Nearest], mixture: Mixture, count: int) -> Nearest:
    """The fused lists of items outside a collection of `count`."""
    rows = slice(0, len(found[0].neighbors))
    return Nearest(*_fuse_rows(found, mixture, count, 0, rows))


def _size(found: Sequence[Nearest], mixture: Mixture) -> int:
    return max(one.neighbors.shape[1] for one, weight in zip(found, mixture.weights, strict=True) if weight)


def _fuse_rows(found: Sequence[Nearest], mixture: Mixture, count: int, fixed: int, rows: slice) -> tuple[Array, Array]:
    """The first `fixed` items of each row stay first."""
    used = [number for number, weight in enumerate(mixture.weights) if weight]
    require(48 * (rows.stop - rows.start) * sum(found[number].neighbors.shape[1] for number in used))
    candidates = np.hstack([found[number].neighbors[rows] for number in used])
    logs, is_repeat, end = np.zeros(candidates.shape), np.zeros(candidates.shape, bool), 0
    for number in used:
        distances = np.maximum(found[number].distances[rows], 0) / np.float64(FLOOR * mixture.units[number])
        terms = mixture.powers[number] * np.log1p(np.hstack([distances, BEYOND * distances[:, -1:]]))
        places = places_in(found[number].neighbors[rows], candidates, count)
        logs += np.take_along_axis(terms, places, axis=1)
        end += distances.shape[1]
        is_repeat[:, end:] |= places[:, end:] < distances.shape[1]
    logs[is_repeat], logs[:, :fixed] = np.inf, 0
    order = ascending(logs, _size(found, mixture))
    distances = FLOOR * np.expm1(np.take_along_axis(logs, order, axis=1))
    return np.take_along_axis(candidates, order, axis=1), distances.astype(np.float32)


def _mixture(work: Workspace, found: Sequence[Nearest]) -> Mixture:
    count = len(found[0].neighbors)
    shapes = [_shape(sampled(work, partial(_landmarks, one), count)) for one in found]
    units, growths, unevenness = map(np.array, zip(*shapes, strict=True))
    depth = max(1, min(count // 10, *(one.neighbors.shape[1] - 1 for one in found)))
    samples = sampled(work, partial(_agreement, found, depth), count)
    (shared, recalled), chance = samples.mean(axis=0), depth**2 / max(count - 1, 1)
    error = samples[:, 0].std(axis=0) / np.sqrt(len(samples))
    related = (shared > MIN_LIFT * chance) & (shared > chance + MIN_SIGMAS * error) & ~np.eye(len(found), dtype=bool)
    if related.any():
        misses = 1 - (recalled * related).sum(axis=1) / np.maximum(related.sum(axis=1), 1)
        weights = related.any(axis=1) * (misses + 0.01) ** -MISS_POWER * np.sqrt(np.maximum(unevenness, 0.005))
    else:  # they share nothing, so all but one may be noise
        structure = [
            (uneven * (uneven > MIN_UNEVENNESS), closure(work, one.neighbors)[1].max(initial=0))
            for one, uneven in zip(found, unevenness, strict=True)
        ]
        weights = np.eye(len(found))[structure.index(max(structure))]
    weights /= weights.sum()
    # Distances that grow fast along a list, as in few dimensions, would otherwise drown the rest.
    powers = weights * np.minimum(1, MAX_GROWTH_RATIO * growths[weights > 0].min() / growths)
    return Mixture(weights.tolist(), powers.tolist(), units.tolist())


def _landmarks(one: Nearest, positions: Array) -> Array:
    distances = one.distances.take(positions, axis=0)
    return distances[:, np.minimum([NEAR, FAR], distances.shape[1] - 1)].astype(np.float64)


def _shape(landmarks: Array) -> tuple[float, float, float]:
    """A typical near distance, how fast distances grow, and how much more that varies between items than in noise.

    Among independent points of any dimension, the steps in log distance are exponential with means 1 / place.
    """
    near, far = landmarks[landmarks[:, 0] > 0].T
    growths = np.log(far / near)
    if not growths.any():
        return float(landmarks.max()) or 1.0, 1.0, 0.0
    steps = 1 / np.arange(NEAR, FAR)
    return near.mean(), growths.mean(), growths.var() / growths.mean() ** 2 - (steps**2).sum() / steps.sum() ** 2


def _agreement(found: Sequence[Nearest], depth: int, positions: Array) -> Array:
    """At [item, 0, a, b], the neighbours that a and b share; at [item, 1, a, b], how much of b's nearest a finds."""
    lists = [np.ascontiguousarray(one.neighbors.take(positions, axis=0)[:, 1 : depth + 1]) for one in found]
    measures = np.zeros((len(positions), 2, len(found), len(found)), np.float32)
    for a, b in np.ndindex(len(found), len(found)):
        places = places_in(lists[a], lists[b], len(found[0].neighbors))
        measures[:, 0, a, b] = (places < depth).sum(axis=1)
        measures[:, 1, a, b] = (places[:, :MATCHES] < min(FOUND_WITHIN - 1, depth)).sum(axis=1) / MATCHES
    return measures
