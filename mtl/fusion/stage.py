"""One set of initial lists out of several descriptors': a weighted geometric mean of their distances."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.fusion.mixture import Mixture, choose_mixture
from mtl.kernels.places import ascending, places_in
from mtl.model import Array, Column, Nearest
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace

FLOOR = 0.05  # units: one descriptor's 0 must not silence the others
BEYOND = 1.1  # times a list's last distance, for an item that is not in it

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Fused:
    nearest: Nearest
    mixture: Mixture


def fuse(work: Workspace, found: Sequence[Nearest]) -> Fused:
    count = len(found[0].neighbors)
    mixture = choose_mixture(work, found)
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
