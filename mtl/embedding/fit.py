"""Learns one descriptor's projection, or finds that it is better off without one."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from mtl.config import Embed
from mtl.embedding.auto import Mates, Sample, learn_from_mates
from mtl.embedding.learn import Evidence, learn
from mtl.embedding.projection import Projection
from mtl.embedding.refit import TASK_PINS, provenance_of
from mtl.embedding.side import SideVectors, board_matrix
from mtl.embedding.solve import SUPERVISED
from mtl.embedding.sources import Source
from mtl.errors import InputError
from mtl.model import Pins, Space, Table, spans
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")


def wants_fit(settings: Embed, space: Space, pins: Pins | None) -> bool:
    """Whether there is anything to learn. Where there is not, the side, fit and embed stages can be left out."""
    if settings.method == "auto":
        return space.has_features and pins is not None
    if settings.method != "none" and not space.has_features:
        raise InputError(f'embed.method = "{settings.method}" needs input.features, not a matrix or ranked lists')
    return settings.method != "none"


def wants_side(settings: Embed) -> bool:
    """Whether the method learns from pins."""
    return settings.method in ("auto", "lfda-side", "lpp-side")


def fit(
    work: Workspace,
    space: Space,
    labels: Table | None,
    pins: Pins | None,
    side: SideVectors | None,
    settings: Embed,
    seed: int,
    lots: Table,
) -> Projection:
    """By a named method."""
    count = len(space.values)
    evidence = Evidence(
        count,
        labels=None if labels is None else labels[:],
        side=None if side is None else side.matrix(),
        boards=None if pins is None else board_matrix(pins, count),
    )
    source = Source(space.values, work.runner, unit=space.metric == "cosine")
    projection = learn(source, space.metric, evidence, settings, seed)
    if labels is not None and settings.method in SUPERVISED:
        projection = replace(projection, trained=np.sort(lots[:][labels[:] >= 0]))
    log.info("embedding: %s", projection.summary)
    return replace(projection, provenance=provenance_of(work, space, labels, pins, lots))


def fit_to_mates(
    work: Workspace,
    space: Space,
    labels: Table | None,
    pins: Pins,
    mates: Mates,
    settings: Embed,
    seed: int,
    lots: Table,
) -> Projection:
    """By the default method, which may answer that there is none."""
    pinned = sum(work.map(partial(_newly_pinned, pins.item), spans(len(pins.item), TASK_PINS))) / len(lots)
    sample = Sample.of(mates, lots[:], None if labels is None else labels[:], space.values.shape[1], pinned, seed)
    with work.runner.large_tasks():
        projection = work.runner.call(partial(learn_from_mates, space, sample, settings.dimensions, seed))
    log.info("embedding: %s", projection.summary)
    return replace(projection, provenance=provenance_of(work, space, labels, pins, lots))


def _newly_pinned(items: Table, rows: slice) -> int:
    """How many items have their first pin among these."""
    return np.count_nonzero(np.diff(items[max(rows.start - 1, 0) : rows.stop])) + (rows.start == 0)
