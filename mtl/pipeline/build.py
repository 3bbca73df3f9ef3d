"""The order of the stages, from a checked collection to its final lists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mtl.config import Config, Embed
from mtl.embedding import auto
from mtl.embedding.embed import embed
from mtl.embedding.fit import fit, fit_to_mates, wants_fit, wants_side
from mtl.embedding.projection import Projection, project_rows
from mtl.embedding.refit import check_fit
from mtl.embedding.side import side
from mtl.errors import InputError
from mtl.inputs.checks import checked_array, descriptors_in
from mtl.model import Array, Catalogue, Lists, Pins, Space, Table, spans
from mtl.pins.counting import Counting, sample_mates
from mtl.pins.kinds import find_kinds
from mtl.pins.ranker import Ranker
from mtl.pins.shelves import SHELVES
from mtl.pins.stage import Blended, ByContent, blend
from mtl.pipeline.ranking import Ranking, continued_new, nearest_new, rank, rank_new, search
from mtl.runtime.workspace import RunStage, Workspace, compute_rows

NEW_ITEM_BLOCK = 1024


@dataclass(frozen=True)
class Built:
    projections: tuple[Projection, ...]  # one for each descriptor
    ranking: Ranking
    lists: Lists  # the ranking's, with pins blended in
    trust: dict[str, float]  # in what pins taught; empty if they were not blended
    ranker: Ranker | None = None


def build(
    run_stage: RunStage,
    spaces: Sequence[Space],
    labels: Table | None,
    pins: Pins | None,
    config: Config,
    kept: Sequence[Projection] = (),
    catalogue: Catalogue | None = None,
) -> dict[str, Built]:
    """Build each shelf of `rerank.shelf`, in that order.

    `kept` are an earlier version's projections, which stay while they fit the features, pins and labels.
    """
    lots = catalogue.lots if catalogue else None
    id_hashes = np.arange(len(spaces[0].values), dtype=np.uint64) if lots is None else lots
    counting = Counting(pins, id_hashes, config.rerank.min_users, config.seed) if pins and len(pins.item) else None
    names = config.rerank.shelves

    # The default projection would bring buns close to hot dogs, so shelves that tell kinds apart go without it.
    plain = tuple(Projection(space.metric, facts={"reason": "this shelf tells kinds apart"}) for space in spaces)
    projected = [name for name in names if SHELVES[name].is_projected or config.embed.method != "auto" or not counting]
    learned = _projections(run_stage, spaces, labels, id_hashes, counting, config, kept) if projected else plain
    groups = [(learned, list(names))]
    if any(projection.components is not None for projection in learned):
        groups = [(learned, projected), (plain, [name for name in names if name not in projected])]

    shelves: dict[str, Built] = {}
    for projections, group in groups:
        if not group:
            continue
        ranking = _rank_by_content(run_stage, spaces, projections, config, lots)
        blended = {}
        if counting and config.rerank.uses_pins:
            blended = _rank_with_pins(run_stage, ranking, counting, catalogue, group, config.rerank.popularity)
        for name in group:
            shelves[name] = Built(learned if name in projected else plain, ranking, ranking.lists, trust={})
            if one := blended.get(name):
                trust = {"pins": one.ranker.trust}
                shelves[name] = replace(shelves[name], lists=one.lists, trust=trust, ranker=one.ranker)
    return {name: shelves[name] for name in names}


def _rank_by_content(
    run_stage: RunStage, spaces: Sequence[Space], projections: Sequence[Projection], config: Config, lots: Table | None
) -> Ranking:
    embedded = [
        space if projection.components is None else run_stage("embed", embed, space, projection)
        for space, projection in zip(spaces, projections, strict=True)
    ]
    # The papers' methods break ties by input row, and take every row as it is.
    by_default = config.rerank.method == "auto"
    searched = search(run_stage, embedded, config.neighbors, config.seed, lots if by_default else None, by_default)
    return rank(run_stage, searched, config.rerank)


def _rank_with_pins(
    run_stage: RunStage,
    ranking: Ranking,
    counting: Counting,
    catalogue: Catalogue | None,
    names: Sequence[str],
    popularity: float,
) -> dict[str, Blended]:
    """Shelves that learn from the same boards share one stage, and so their counts, training and candidates."""
    order = ranking.searched[0].order
    kinds = run_stage("kinds", find_kinds, ranking.initial, order, catalogue.categories if catalogue else None)
    by_content = ByContent(ranking.lists, ranking.initial, order, kinds, catalogue.attributes if catalogue else None)
    blended: dict[str, Blended] = {}
    for within_kinds in False, True:
        if alike := sorted(name for name in names if SHELVES[name].learns_within_kinds == within_kinds):
            blended |= run_stage("blend", blend, by_content, counting, alike, popularity)
    return blended


def rank_new_items(
    built: Built, spaces: Sequence[Space], features: Any, config: Config, size: int | None = None
) -> Lists:
    """Lists of stored positions for items outside the collection: as long as the stored ones, or of a `size`."""
    if not all(space.has_features for space in spaces):
        raise InputError("this index was built from a matrix or ranked lists, so it cannot place new features")
    given = descriptors_in(features)
    if len(given) != len(spaces):
        raise InputError(f"this index has {len(spaces)} descriptors, and the new items have {len(given)}")
    points: list[Array] = []
    for values, space, projection in zip(given, spaces, built.projections, strict=True):
        values = checked_array(values, name="new items", queries=True)
        if values.shape[1] != space.values.shape[1]:
            raise InputError(
                f"new items have {values.shape[1]} values each, and the index's have {space.values.shape[1]}"
            )
        if points and len(values) != len(points[0]):
            raise InputError(f"new items: one descriptor has {len(points[0])} rows, and another {len(values)}")
        points.append(project_rows(projection, values.astype(space.values.dtype)))

    def rank_rows(rows: slice) -> tuple[Array, Array]:
        own = [values[rows] for values in points]
        initial = nearest_new(built.ranking, own)
        lists = rank_new(built.ranking, own, config.rerank, initial)
        if built.ranker:
            lists = built.ranker.rank_new(lists, initial, built.ranking.initial.neighbors)
        ends_with_content = built.ranker is None or SHELVES[built.ranker.shelf].ends_with_content
        if size and size > lists.neighbors.shape[1] and ends_with_content:
            lists = continued_new(built.ranking, lists, own, config.rerank, size)
        return lists.neighbors[:], lists.scores[:]

    blocks = [compute_rows(rank_rows, rows) for rows in spans(len(points[0]), NEW_ITEM_BLOCK)]
    return Lists(*map(np.concatenate, zip(*blocks, strict=True)))


def _projections(
    run_stage: RunStage,
    spaces: Sequence[Space],
    labels: Table | None,
    lots: Table,
    counting: Counting | None,
    config: Config,
    kept: Sequence[Projection],
) -> tuple[Projection, ...]:
    settings, seed, vectors, projections = config.embed, config.seed, None, []
    pins = counting.pins if counting and wants_side(settings) else None
    for place, space in enumerate(spaces):
        if not wants_fit(settings, space, pins):
            projection = Projection(space.metric)
        elif kept and run_stage("check-fit", check_fit, kept[place].provenance, space, labels, pins, lots).holds:
            projection = kept[place]
        elif settings.method == "auto" and counting:
            projection = run_stage("fit", fit_to_pins, space, labels, counting, settings)
        else:
            if pins and not vectors:
                vectors = run_stage("side", side, pins, len(space.values), settings.side, settings.resolution, seed)
            projection = run_stage("fit", fit, space, labels, pins, vectors, settings, seed, lots)
        projections.append(projection)
    return tuple(projections)


def fit_to_pins(work: Workspace, space: Space, labels: Table | None, counting: Counting, settings: Embed) -> Projection:
    """The default projection sees pins only as the ranking does: as pairs that enough users share."""
    items, taught, judged = sample_mates(work, counting, auto.SAMPLE_ITEMS, auto.MATES)
    mates = auto.Mates(items, auto.Links(*taught), auto.Links(*judged))
    return fit_to_mates(work, space, labels, counting.pins, mates, settings, counting.seed, counting.id_hashes)
