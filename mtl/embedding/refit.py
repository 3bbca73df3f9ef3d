"""Whether an earlier projection still fits: the same items have the same features, and most pins and labels stand."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.embedding.projection import Provenance
from mtl.kernels.lots import mixed
from mtl.model import Array, Pins, Space, Table, spans
from mtl.runtime.halo import looked_up
from mtl.runtime.workspace import Workspace

PROBES, HASHES = 32, 256
TASK_PINS = 2**19
DRIFT = 0.1  # of the usual distance between two items
SHARED = 2 / 3  # of the probes, and of today's pins and labels
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Verdict:
    holds: bool


def provenance_of(work: Workspace, space: Space, labels: Table | None, pins: Pins | None, lots: Table) -> Provenance:
    names, none = lots[:], np.empty(0, np.uint64)
    rows = np.argsort(mixed(names, 0))[:PROBES]
    labelled = none if labels is None else mixed(names, labels[:])[labels[:] >= 0]
    pinned = none
    if pins is not None:
        task = partial(_smallest_pins, pins, lots)
        pinned = np.unique(np.concatenate([none, *work.map(task, spans(len(pins.item), TASK_PINS))]))[:HASHES]
    features = work.runner.call(partial(space.values.take, rows, axis=0))
    return Provenance(names[rows], features, pinned, _smallest(labelled, len(labelled)), space.metric)


def _smallest_pins(pins: Pins, lots: Table, rows: slice) -> Array:
    owners = (pins.board if pins.user is None else pins.user)[rows]
    names = owners if pins.owner_lots is None else looked_up(pins.owner_lots, owners)
    return _smallest(mixed(lots.take(pins.item[rows], axis=0), names), len(pins.item))


def check_fit(
    work: Workspace, then: Provenance | None, space: Space, labels: Table | None, pins: Pins | None, lots: Table
) -> Verdict:
    now = provenance_of(work, space, labels, pins, lots)
    if then is None or not _same_features(then, now):
        change = "the features are not those that it was learned from"
    elif min(_known(then.pins[:], now.pins[:]), _known(then.labels[:], now.labels[:])) < SHARED:
        change = "over a third of the pins or labels are new"
    else:
        change = ""
    log.info("embedding: %s", f"learning it again, since {change}" if change else "as before")
    return Verdict(not change)


def _same_features(then: Provenance, now: Provenance) -> bool:
    _, before, after = np.intersect1d(then.lots[:], now.lots[:], return_indices=True)
    if (then.metric, then.features.shape[1]) != (now.metric, now.features.shape[1]) or not len(before):
        return False
    old, new = then.features[:][before].astype(np.float64), now.features[:][after]
    # Column by column, since a loud one that stayed would hide the others.
    spread = then.features[:].std(axis=0, dtype=np.float64)
    moved = np.square((old - new) / np.maximum(spread, 1e-30)).clip(max=4).mean(axis=1)
    return bool((moved <= 2 * DRIFT**2).mean() >= SHARED)


def _smallest(hashes: Array, total: int) -> Array:
    few = np.uint64(min(2**64 - 1, 2**64 * 16 * HASHES // max(total, 1)))  # spares sorting them all
    return np.unique(hashes[hashes <= few])[:HASHES]


def _known(old: Array, new: Array) -> float:
    """The share of a new set that is in an old one, estimated from their smallest hashes."""
    new = new[new <= old[-1]] if len(old) == HASHES else new
    return float(np.isin(new, old).mean()) if len(new) else 1.0
