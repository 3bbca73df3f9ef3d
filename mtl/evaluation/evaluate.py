"""Chooses what may score an index: nothing that built the lists ever scores them."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mtl.embedding.fit import wants_fit, wants_side
from mtl.errors import InputError
from mtl.evaluation.by_labels import MAX_ENTRIES, Judged, LabelScores, score_by_labels
from mtl.evaluation.by_pins import PinScores, draw_trials, score_by_pins
from mtl.evaluation.holdout import hold_out_items, split_pins
from mtl.evaluation.lists import before_and_after
from mtl.index import Index
from mtl.model import Array, Pins, Table, Texts
from mtl.pipeline.build import Built, build
from mtl.runtime.workspace import RunStage

Depth = int | Literal["all"] | None
Labels = tuple[Array, Texts]  # a code for each item, -1 for none, and the codes' names
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Evaluation:
    """Scores are None where there was nothing to score with."""

    built: Built  # the build that labels scored: the index's own, or a variant
    labels: LabelScores | None = None
    judged: Judged | None = None
    pins: PinScores | None = None


def evaluate(
    index: Index, stages: RunStage, labels: str | None = None, pins: str | None = None, depth: Depth = None
) -> Evaluation:
    """Score with the given files and the index's own labels and pins. `stages` builds any variant that this needs.

    With a file given, the index's own evidence is added only where it needs no variant.
    """
    given = bool(labels or pins)
    given_labels, given_pins = (
        _read_labels(index, labels) if labels else None,
        _read_pins(index, pins) if pins else None,
    )
    found = Evaluation(index.built)
    if labels or not (given and _labels_built(index)):
        found = _by_labels(index, stages, given_labels, depth)
    if pins or not (given and _pins_built(index)):
        found = replace(found, pins=_by_pins(index, stages, given_pins))
    return found


def _depth_and_size(index: Index, wanted: Depth, counted: int) -> tuple[int, int]:
    """The depth among the `counted` items that are scored, and the L that reaches it."""
    count, stored = index.neighbors.shape
    depth = counted if wanted == "all" else min(wanted or max(stored * counted // count, 1), counted)
    size = max(stored, -(-depth * count // counted)) if wanted else stored
    longest = stored if any(space.metric == "lists" for space in index.spaces) else max(stored, MAX_ENTRIES // count)
    if size > longest:
        raise InputError(
            f"--depth {wanted}: the greatest depth is {longest * counted // count:,}. The lists end at {stored:,}; "
            f"longer ones need features or distances, and are built up to {MAX_ENTRIES:,} entries in all"
        )
    return depth, size


def _read_labels(index: Index, location: str) -> Labels:
    from mtl.inputs.items import read_labels

    return read_labels(location, index.catalogue.ids, index.config.input.columns)


def _read_pins(index: Index, location: str) -> Pins:
    from mtl.inputs.pins import read_pins
    from mtl.inputs.sources import locate

    source, settings = locate(location), index.config.input
    pins = read_pins(source, index.catalogue.ids, settings.columns, settings.board_scope)
    if not draw_trials(pins, len(index), index.config.seed):
        raise InputError(f"{source.name}: no board holds two items of the index, so it cannot score a list")
    return pins


def _labels_built(index: Index) -> bool:
    from mtl.embedding.solve import SUPERVISED

    return any(projection.method in SUPERVISED for projection in index.built.projections)


def _pins_built(index: Index) -> bool:
    settings = index.config.embed
    fitted = any(wants_fit(settings, space, index.pins) for space in index.spaces)
    return bool(index.built.trust) or (fitted and wants_side(settings, index.pins))


def _variant(index: Index, stages: RunStage, labels: Table | None, pins: Pins | None, size: int = 0) -> Built:
    neighbors = index.config.neighbors
    longer = neighbors.model_copy(update={"size": max(size, neighbors.size)})
    config = index.config.model_copy(update={"neighbors": longer})
    return build(stages, index.spaces, labels, pins, config, lots=index.catalogue.lots)


def _by_labels(index: Index, stages: RunStage, given: Labels | None, wanted: Depth) -> Evaluation:
    own, seed = _own_labels(index), index.config.seed
    if not (scoring := given or own):
        return Evaluation(index.built)
    (labels, names), source = scoring, "The given labels" if given else "The items' labels"
    training, trained, basis = None, np.zeros(len(index), bool), f"{source} did not shape the lists."
    if own and _labels_built(index):
        # Even other labels may say the same, as categories do of sub-categories.
        trained, basis = own[0] >= 0, "Labels built the index."
        if trained[labels >= 0].all():
            training = np.where(hold_out_items(labels, seed), -1, own[0]).astype(np.int32)
            trained, basis = (
                training >= 0,
                "Labels built the index, so a hold-out variant learned from half of the items.",
            )
        basis += f" The {trained.sum():,} items that it learned from are left out of the queries and the lists."
    (depth, size), built = _depth_and_size(index, wanted, int((~trained).sum())), index.built
    if longer := size > index.neighbors.shape[1]:
        basis += f" The stored lists end at {index.neighbors.shape[1]:,}, so these were rebuilt with L = {size:,}."
    if longer or training is not None:
        log.info("building an unpublished variant to score by labels")
        built = _variant(index, stages, index.catalogue.labels if training is None else training, index.pins, size)
    return Evaluation(built, *score_by_labels(before_and_after(built), labels, names, trained, depth, basis, seed))


def _own_labels(index: Index) -> Labels | None:
    labels, names = index.catalogue.labels, index.catalogue.label_names
    return None if labels is None or names is None else (labels[:], names)


def _by_pins(index: Index, stages: RunStage, given: Pins | None) -> PinScores | None:
    own, count, seed = index.pins, len(index), index.config.seed
    if given and (trials := draw_trials(given, count, seed, seen=own)):
        basis = "The given pins played no part in building the lists."
        basis += " Any that repeat a board of the index are not queries." if own else ""
        return score_by_pins(before_and_after(index.built), trials, own, basis)
    if own is None:
        return None
    kept, held = split_pins(own, seed)
    if not (trials := draw_trials(held, count, seed)):
        log.warning("too few boards hold two items to set any aside, so pins do not score this index")
        return None
    built, basis = (
        index.built,
        "The index's pins played no part in building the lists; a fifth of the boards score them.",
    )
    if _pins_built(index):
        log.info("building an unpublished variant to score by pins")
        built = _variant(index, stages, index.catalogue.labels, kept)
        basis = "Pins built the index, so a hold-out variant was built without a fifth of the boards, which score it."
    basis = f"The given pins only repeat the index's own. {basis}" if given else basis
    return score_by_pins(before_and_after(built), trials, kept, basis)
