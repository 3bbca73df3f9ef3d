"""One set of initial lists out of several descriptors': a weighted geometric mean of their distances."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.fusion.mixture import Mixture, choose_mixture
from mtl.fusion.rules import BEYOND, FLOOR
from mtl.kernels.places import ascending, places_in, take_places
from mtl.model import Array, Column, Measure, Nearest, Table
from mtl.runtime.halo import gather
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace

_UNKNOWN = 1e300  # sorts after every distance, and before repeats

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Fused:
    nearest: Nearest
    mixture: Mixture
    lacking: Table  # bool: whether each descriptor has no content for each item


def fuse(work: Workspace, found: Sequence[Nearest], measures: Sequence[Measure]) -> Fused:
    count = len(found[0].neighbors)
    mixture = choose_mixture(work, found, measures)
    log.info("fuse: weights %s", ", ".join(f"{weight:.2f}" for weight in mixture.weights))
    (lacking,) = work.fill(partial(_lacking, found), count, lacking=Column(np.bool_, len(found)))
    size, task = _size(found, mixture), partial(_fuse_rows, found, mixture, lacking, count, 1)
    nearest = Nearest(*work.fill(task, count, neighbors=Column(np.int32, size), distances=Column(np.float32, size)))
    return Fused(nearest, mixture, lacking)


def fuse_new(found: Sequence[Nearest], mixture: Mixture, lacking: Table | None, count: int) -> Nearest:
    """The fused lists of items outside a collection of `count`."""
    return Nearest(*_fuse_rows(found, mixture, lacking, count, 0, slice(0, len(found[0].neighbors))))


def _size(found: Sequence[Nearest], mixture: Mixture) -> int:
    return max(one.neighbors.shape[1] for one, weight in zip(found, mixture.weights, strict=True) if weight)


def _lacking(found: Sequence[Nearest], rows: slice) -> tuple[Array]:
    return (np.column_stack([np.isinf(one.distances[rows][:, :2]).any(axis=1) for one in found]),)


def _fuse_rows(
    found: Sequence[Nearest], mixture: Mixture, lacking: Table | None, count: int, fixed: int, rows: slice
) -> tuple[Array, Array]:
    """The first `fixed` items of each row stay first. A descriptor that lacks either item of a pair has no say."""
    used = [number for number, weight in enumerate(mixture.weights) if weight]
    require(64 * (rows.stop - rows.start) * sum(found[number].neighbors.shape[1] for number in used))
    candidates = np.hstack([found[number].neighbors[rows] for number in used])
    (lacks,), local = ([np.zeros((1, len(found)), bool)], 0) if lacking is None else gather([lacking], candidates)
    logs, say = np.zeros(candidates.shape), np.zeros(candidates.shape)
    is_repeat, end = np.zeros(candidates.shape, bool), 0
    for number in used:
        distances = np.maximum(found[number].distances[rows], 0) / np.float64(FLOOR * mixture.units[number])
        places = places_in(found[number].neighbors[rows], candidates, count)
        terms = take_places(np.log1p(np.hstack([distances, BEYOND * distances[:, -1:]])), places)
        is_known = np.isfinite(terms) & ~lacks[local, number]
        logs += mixture.powers[number] * np.where(is_known, terms, 0)
        say += mixture.powers[number] * is_known
        end += distances.shape[1]
        is_repeat[:, end:] |= places[:, end:] < distances.shape[1]
    logs = np.divide(logs * sum(mixture.powers), say, out=np.full(say.shape, _UNKNOWN), where=say > 0)
    logs[is_repeat], logs[:, :fixed] = np.inf, 0
    order = ascending(logs, _size(found, mixture))
    logs = take_places(logs, order)
    distances = FLOOR * np.expm1(np.where(logs < _UNKNOWN, logs, np.inf))
    return take_places(candidates, order), distances.astype(np.float32)
