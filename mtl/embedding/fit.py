"""Learns one descriptor's projection, or finds that it is better off without one."""

import logging
from dataclasses import dataclass

from mtl.config import Embed
from mtl.embedding.projection import Projection
from mtl.embedding.side import SideVectors
from mtl.errors import InputError
from mtl.model import Pins, Space, Table
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Verdict:
    refit: bool


def wants_fit(settings: Embed, space: Space, pins: Pins | None) -> bool:
    """Whether there is anything to learn. Where there is not, the side, fit and embed stages can be left out."""
    if settings.method == "auto":
        return space.has_features and pins is not None and len(pins.item) > 0
    if settings.method != "none" and not space.has_features:
        raise InputError(f'embed.method = "{settings.method}" needs input.features, not a matrix or ranked lists')
    return settings.method != "none"


def wants_side(settings: Embed, pins: Pins | None) -> bool:
    """Whether `fit` reads pins and side vectors."""
    return pins is not None and settings.method in ("auto", "lfda-side", "lpp-side")


def fit(
    work: Workspace,
    space: Space,
    labels: Table | None,
    pins: Pins | None,
    side: SideVectors | None,
    settings: Embed,
    seed: int,
) -> Projection:
    if not wants_fit(settings, space, pins):
        return Projection(space.metric)
    from mtl.embedding.learn import Evidence, learn
    from mtl.embedding.side import board_matrix
    from mtl.embedding.sources import Source

    count = len(space.values)
    evidence = Evidence(
        count,
        labels=None if labels is None else labels[:],
        side=None if side is None else side.matrix(),
        boards=None if pins is None else board_matrix(pins, count),
    )
    source = Source(space.values, work.runner, unit=space.metric == "cosine")
    projection = learn(source, space.metric, evidence, settings, seed)
    log.info("embedding: %s", projection.summary)
    return projection


def check_fit(
    work: Workspace,
    previous: Projection,
    space: Space,
    labels: Table | None,
    pins: Pins | None,
    settings: Embed,
    seed: int,
) -> Verdict:
    """Whether held-out items show that `fit` would clearly beat an earlier projection. It needs no side stage."""
    if not wants_fit(settings, space, pins):
        return Verdict(refit=previous.components is not None)
    if previous.metric != space.metric or (
        previous.origin is not None and len(previous.origin) != space.values.shape[1]
    ):
        return Verdict(refit=True)
    from mtl.embedding.refit import would_gain
    from mtl.embedding.sources import Source

    source = Source(space.values, work.runner, unit=space.metric == "cosine")
    refit = would_gain(source, previous, len(space.values), None if labels is None else labels[:], pins, settings, seed)
    log.info("embedding: %s", "held-out items favour a refit" if refit else "as before; a refit shows no clear gain")
    return Verdict(refit)
