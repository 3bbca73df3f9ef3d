"""The stages after the build, which make its lists fit to be shown, and their use on demand."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mtl.config import Config
from mtl.embedding.projection import project_rows
from mtl.inputs.checks import checked_array
from mtl.model import Array, Catalogue, Pins, Space
from mtl.pins.counting import Counting, counter_of
from mtl.pins.mates import Counter
from mtl.pins.scales import WeightScale
from mtl.pins.shelves import SHELVES
from mtl.pipeline.build import Built
from mtl.pipeline.refill import Refiller
from mtl.pipeline.rule_stages import Method, refill, within_scopes
from mtl.rules.baskets import PinSample
from mtl.rules.filters import ANY_SCOPE, Rules
from mtl.rules.pin_sample import sample_pins
from mtl.rules.stored import StoredLists
from mtl.runtime.workspace import RunStage, Workspace
from mtl.search.nearest import prepared


def serve(run_stage: RunStage, built: Built, catalogue: Catalogue, pins: Pins | None, config: Config) -> dict[str, Any]:
    """All that a version stores for one shelf, by name."""
    sample = counter = None
    count, settings, rules = len(catalogue.ids), config.rerank, Rules.of(catalogue)
    if pins and built.ranker and built.ranker.shelf != "similar":
        sample = run_stage("baskets", pins_for_baskets, pins, count, settings.min_users, config.seed)
    if rules and pins and built.ranker:
        lots = np.arange(count, dtype=np.uint64) if catalogue.lots is None else catalogue.lots
        counting = Counting(pins, lots, settings.min_users, config.seed)
        kinds = built.ranker.kinds if SHELVES[built.ranker.shelf].learns_within_kinds else None
        counter = run_stage("boards", counter_of, counting, built.ranking.searched[0].order, kinds)
    stored = StoredLists(built.lists, built.ranking.searched[0].order)
    method = Method(built.ranking, built.ranker, counter)
    has_neighbors = built.lists.neighbors.shape[1] > 1
    if has_neighbors and rules.scopes is not None:
        stored = stored.under(*run_stage("rules", within_scopes, rules.scopes, stored, method))
    if has_neighbors and rules:
        stored = stored.under(*run_stage("rules", refill, rules, stored, method))
    return {
        "order": built.ranking.searched[0].order,
        "lists": built.lists,
        "built": built,
        "pin_sample": sample,
        "counter": counter,
        "refilled": stored.layers or None,
    }


def pins_for_baskets(work: Workspace, pins: Pins, count: int, min_users: int, seed: int) -> PinSample:
    """Baskets cap the pins' weights where the ranking does."""
    return sample_pins(work, pins, count, min_users, seed, WeightScale.of(work, pins).cap)


def refiller_for(rules: Rules, built: Built, counter: Counter | None, scope: int | None = None) -> Refiller:
    """`scope` is that of new items, which without one draw on all scopes."""
    rules = replace(rules, scopes=None) if scope == ANY_SCOPE else rules
    return Refiller.of(rules, built.ranking, built.ranker, counter)


def searched_points(built: Built, spaces: Sequence[Space], features: Sequence[Array]) -> list[Array]:
    """New items' features, as the neighbour search takes them."""
    checked = (checked_array(values, queries=True) for values in features)
    parts = zip(checked, spaces, built.projections, built.ranking.searched, strict=True)
    return [
        prepared(project_rows(projection, values.astype(space.values.dtype)), searched.space.metric)
        for values, space, projection, searched in parts
    ]
