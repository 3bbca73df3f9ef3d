"""The order of the stages, from a checked collection to its final lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtl.config import Config
from mtl.embedding.embed import embed
from mtl.embedding.fit import check_fit, fit, wants_fit, wants_side
from mtl.embedding.projection import Projection, project_rows
from mtl.embedding.side import side
from mtl.errors import InputError
from mtl.inputs.checks import checked_array, descriptors_in
from mtl.model import Array, Lists, Pins, Space, Table, spans
from mtl.pins.stage import blend
from mtl.pipeline.ranking import Ranking, rank, rank_new, search
from mtl.runtime.workspace import RunStage, compute_rows

NEW_ITEM_BLOCK = 1024


@dataclass(frozen=True)
class Built:
    projections: tuple[Projection, ...]  # one for each descriptor
    ranking: Ranking
    lists: Lists  # the ranking's, with pins blended in
    trust: dict[str, float]  # what boards and users weighed in that; empty if pins were not blended


def build(
    run_stage: RunStage,
    spaces: Sequence[Space],
    labels: Table | None,
    pins: Pins | None,
    config: Config,
    kept: Sequence[Projection] = (),
    lots: Table | None = None,
) -> Built:
    """`kept` are an earlier version's projections, which stay unless held-out data favours new ones."""
    projections = _projections(run_stage, spaces, labels, pins, config, kept)
    embedded = [
        space if projection.components is None else run_stage("embed", embed, space, projection)
        for space, projection in zip(spaces, projections, strict=True)
    ]
    # The papers' methods break ties by input row, and take every row as it is.
    by_default = config.rerank.method == "auto"
    searched = search(run_stage, embedded, config.neighbors, config.seed, lots if by_default else None, by_default)
    ranking = rank(run_stage, searched, config.rerank)
    if pins is None or not config.rerank.uses_pins:
        return Built(projections, ranking, ranking.lists, {})
    blended = run_stage("blend", blend, ranking.lists, ranking.searched[0].order, pins, config.seed)
    return Built(projections, ranking, blended.lists, blended.trust)


def rank_new_items(built: Built, spaces: Sequence[Space], features: Any, config: Config) -> Lists:
    """Lists of stored positions for items outside the collection."""
    if not all(space.has_features for space in spaces):
        raise InputError("this index was built from a matrix or ranked lists, so it cannot place new features")
    given = descriptors_in(features)
    if len(given) != len(spaces):
        raise InputError(f"this index has {len(spaces)} descriptors, and the new items have {len(given)}")
    points: list[Array] = []
    for values, space, projection in zip(given, spaces, built.projections, strict=True):
        values = checked_array(values, name="new items")
        if values.shape[1] != space.values.shape[1]:
            raise InputError(
                f"new items have {values.shape[1]} values each, and the index's have {space.values.shape[1]}"
            )
        if points and len(values) != len(points[0]):
            raise InputError(f"new items: one descriptor has {len(points[0])} rows, and another {len(values)}")
        points.append(project_rows(projection, values.astype(space.values.dtype)))

    def rank_rows(rows: slice) -> tuple[Array, Array]:
        lists = rank_new(built.ranking, [values[rows] for values in points], config.rerank)
        return lists.neighbors[:], lists.scores[:]

    blocks = [compute_rows(rank_rows, rows) for rows in spans(len(points[0]), NEW_ITEM_BLOCK)]
    return Lists(*map(np.concatenate, zip(*blocks, strict=True)))


def _projections(
    run_stage: RunStage,
    spaces: Sequence[Space],
    labels: Table | None,
    pins: Pins | None,
    config: Config,
    kept: Sequence[Projection],
) -> tuple[Projection, ...]:
    settings, seed, vectors, projections = config.embed, config.seed, None, []
    pins = pins if wants_side(settings, pins) else None
    for place, space in enumerate(spaces):
        if not wants_fit(settings, space, pins):
            projections.append(Projection(space.metric))
        elif kept and not run_stage("check-fit", check_fit, kept[place], space, labels, pins, settings, seed).refit:
            projections.append(kept[place])
        else:
            if pins and not vectors:
                vectors = run_stage("side", side, pins, len(space.values), settings.side, settings.resolution, seed)
            projections.append(run_stage("fit", fit, space, labels, pins, vectors, settings, seed))
    return tuple(projections)
