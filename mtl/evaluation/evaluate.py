"""Chooses what may score an index: nothing that built the lists ever scores them."""

import logging
import os
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from mtl.config import Rerank
from mtl.embedding.solve import SUPERVISED
from mtl.errors import InputError
from mtl.evaluation.baselines import Baselines
from mtl.evaluation.by_labels import MAX_ENTRIES, Judged, LabelScores, score_by_labels
from mtl.evaluation.by_pins import PinScores
from mtl.evaluation.by_shelf import ShelfScores, score_shelves
from mtl.evaluation.exam import Exam
from mtl.evaluation.holdout import hold_out_items, item_lots, splits
from mtl.evaluation.lists import RULES_DEPTH, before_and_after, top_of
from mtl.evaluation.other_lists import OtherLists, read_other_lists
from mtl.evaluation.trials import draw_trials
from mtl.evaluation.variant import Variant, build_variant
from mtl.index import Index
from mtl.inputs.items import read_labels
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import Location, locate
from mtl.inputs.times import DAY
from mtl.model import Array, Pins, Table, Texts
from mtl.pipeline.build import Built
from mtl.pipeline.ranking import rank, search
from mtl.runtime.workspace import RunStage
from mtl.storage.views import InputOrderView

Depth = int | Literal["all"] | None
Labels = tuple[Array, Texts]  # a code for each item, -1 for none, and the codes' names
HELD = {"latest": "the latest fifth of the pins", "users": "a fifth of the users", "boards": "a fifth of the boards"}
log = logging.getLogger("mtl")


class Frame(Protocol):
    """A pandas, polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Given = str | os.PathLike[str] | Frame | None


@dataclass(frozen=True)
class Evaluation:
    """Scores are None where there was nothing to score with."""

    built: Built  # the build that labels scored: the index's own, or a variant
    labels: LabelScores | None = None
    judged: Judged | None = None
    pins: PinScores | None = None
    shelves: dict[str, ShelfScores] = field(default_factory=dict)
    content: InputOrderView | None = None  # the lists by content alone, where they were scored


def evaluate(
    index: Index,
    stages: RunStage,
    labels: Given = None,
    pins: Given = None,
    lists: Given = None,
    depth: Depth = None,
    shelf: str | None = None,
) -> Evaluation:
    """Score with the given files and the index's own labels and pins. `stages` builds any variant that this needs.

    With labels or pins given, the index's own evidence is added only where it needs no variant.
    Pins score every shelf, or the one that is named. Labels and recall score the first of those.
    """
    shelves = chosen_shelves(index, shelf)
    index = index.on_shelf(shelf)
    if depth not in (None, "all") and not (isinstance(depth, int | np.integer) and depth > 0):
        raise InputError(f'depth must be "all" or a whole number above 0, not {depth!r}')
    ids, columns, given = index.catalogue.ids, index.config.input.columns, labels is not None or pins is not None
    lots = item_lots(index.catalogue)
    given_labels = None if labels is None else read_labels(labels, ids, columns)
    given_pins = None if pins is None else _read_pins(index, locate(pins, "pins"), lots)
    other = None if lists is None else read_other_lists(locate(lists, "lists"), ids, columns)
    found = Evaluation(index.built)
    if given_labels or not (given and _labels_built(index)):
        found = _by_labels(index, stages, given_labels, other, depth, lots)
    if given_pins or not (given and _pins_built(index)):
        found = _with_pin_scores(found, shelves, stages, given_pins, other, lots)
    return found


def chosen_shelves(index: Index, shelf: str | None) -> dict[str, Index]:
    """Return the named shelf, or else all of them, starting with the one that `index` answers from."""
    return {one.shelf: one for one in (index.on_shelf(shelf), *index.each_shelf(shelf))}


def content_lists(index: Index, stages: RunStage) -> InputOrderView:
    """The neighbour search on the descriptors as they were given, which owes nothing to labels or pins."""
    for shelf in index.each_shelf():
        if all(projection.components is None for projection in shelf.built.projections):
            return before_and_after(shelf.built)[0]
    config = index.config
    neighbors = config.neighbors.model_copy(update={"size": min(config.neighbors.size, RULES_DEPTH + 1)})
    searched = search(stages, index.spaces, neighbors, config.seed, index.catalogue.lots, skip_placeholders=True)
    return InputOrderView(rank(stages, searched, Rerank(method="none")).initial.neighbors, searched[0].order, True)


def _depth_and_size(index: Index, wanted: Depth, counted: int) -> tuple[int, int]:
    """The depth among the `counted` items that are scored, and the L that reaches it."""
    count, stored = index.neighbors.shape
    depth = counted if wanted == "all" else min(wanted or max(stored * counted // count, 1), counted)
    size = max(stored, -(-depth * count // counted)) if wanted else stored
    longest = stored if any(space.metric == "lists" for space in index.spaces) else max(stored, MAX_ENTRIES // count)
    if size > longest:
        raise InputError(
            f"--depth {wanted}: the greatest depth is {longest * counted // count:,}. The lists end at {stored:,}",
            f"longer ones need features or distances, and are built up to {MAX_ENTRIES:,} entries in all",
        )
    return depth, size


def _read_pins(index: Index, source: Location, lots: Array) -> Pins:
    settings = index.config.input
    pins = read_pins(source, index.catalogue.ids, settings.columns, settings.board_scope)
    if not draw_trials(pins, lots, index.config.seed):
        raise InputError(f"{source.name}: no board holds two items of the index, so it cannot score a list")
    return pins


def _records_of_training(index: Index) -> list[Table | None]:
    """For each projection that labels trained, the hashes of those items' ids, or None if it does not say."""
    return [one.trained for one in index.built.projections if one.trained is not None or one.method in SUPERVISED]


def _labels_built(index: Index) -> bool:
    return bool(_records_of_training(index))


def _pins_built(index: Index) -> bool:
    method = index.config.embed.method
    learned = method.endswith("-side") or (method == "auto" and any(space.has_features for space in index.spaces))
    return index.pins is not None and (learned or index.config.rerank.uses_pins)


def _by_labels(
    index: Index, stages: RunStage, given: Labels | None, other: OtherLists | None, wanted: Depth, lots: Array
) -> Evaluation:
    own, seed = _own_labels(index), index.config.seed
    if not (scoring := given or own):
        return Evaluation(index.built)
    (labels, names), source = scoring, "The given labels" if given else "The items' labels"
    training, trained, basis = None, np.zeros(len(index), bool), f"{source} did not shape the lists."
    if _labels_built(index):
        # Even other labels may say the same, as categories do of sub-categories.
        trained, basis = _may_have_trained(index, own, lots), "Labels built the index."
        if trained[labels >= 0].all():
            training = own[0] if own else np.full(len(index), -1, np.int32)
            basis = "Labels built the index, so a hold-out variant learned from the items' present labels alone."
            if (training[labels >= 0] >= 0).all():
                training = np.where(hold_out_items(labels, lots, seed), -1, training).astype(np.int32)
                basis = "Labels built the index, so a hold-out variant learned from half of the items."
            trained = training >= 0
        basis += f" The {trained.sum():,} items that it learned from are left out of the queries and the lists."
    (depth, size), built = _depth_and_size(index, wanted, int((~trained).sum())), index.built
    if longer := size > index.neighbors.shape[1]:
        basis += f" The stored lists end at {index.neighbors.shape[1]:,}, so these were rebuilt with L = {size:,}."
    if longer or training is not None:
        log.info("building an unpublished variant to score by labels")
        taught = index.catalogue.labels if training is None else training
        built = build_variant(index, stages, [index.shelf], taught, index.pins, size)[index.shelf]
    scored = score_by_labels(before_and_after(built), other, labels, names, trained, depth, basis, lots, seed)
    return Evaluation(built, *scored)


def _may_have_trained(index: Index, own: Labels | None, lots: Array) -> Array:
    """A projection that `--refresh` kept may have learned from items that have no label today."""
    trained = own[0] >= 0 if own else np.zeros(len(index), bool)
    for record in _records_of_training(index):
        if record is None or index.catalogue.lots is None:
            return np.ones(len(index), bool)
        trained = trained | np.isin(lots, record[:])
    return trained


def _own_labels(index: Index) -> Labels | None:
    labels, names = index.catalogue.labels, index.catalogue.label_names
    return None if labels is None or names is None else (labels[:], names)


def _with_pin_scores(
    found: Evaluation,
    published: dict[str, Index],
    stages: RunStage,
    given: Pins | None,
    other: OtherLists | None,
    lots: Array,
) -> Evaluation:
    index = next(iter(published.values()))
    own, examined = index.pins, published
    if given and (trials := draw_trials(given, lots, index.config.seed, seen=own)):
        basis = "The given pins played no part in building the lists."
        basis += " Any that repeat the index's own are not queries." if own else ""
        exam = Exam("given", basis, trials, own, np.zeros(len(index), bool), given)
    elif own and (held := _held_out_exam(index, own, lots)):
        exam = replace(held, basis=f"The given pins only repeat the index's own. {held.basis}") if given else held
        if other:
            warning = "If the other system learned from those pins, it is flattered: give later ones as --pins."
            exam = replace(exam, basis=f"{exam.basis} {warning}")
        if _pins_built(index):
            log.info("building an unpublished variant to score by pins")
            built = build_variant(index, stages, list(published), index.catalogue.labels, exam.known)
            examined = {name: Variant(shelf, stages, built[name], exam.known) for name, shelf in published.items()}
    else:
        return found
    baselines = Baselines(content_lists(index, stages), other, index.rules, lots, top_of(index))
    pins, shelves = score_shelves(published, examined, exam, baselines)
    return replace(found, pins=pins, shelves=shelves, content=baselines.content)


def _held_out_exam(index: Index, pins: Pins, lots: Array) -> Exam | None:
    seed, half_life = index.config.seed, index.config.input.half_life_days
    for split in splits(pins, lots, seed, half_life and half_life * DAY):
        trials, held = draw_trials(split.held, lots, seed), HELD[split.held_out]
        if all(split.made_new[trial.queries].all() for trial in trials):
            continue
        basis = f"The index's pins played no part in building the lists; {held} score them."
        if _pins_built(index):
            basis = f"Pins built the index, so a hold-out variant was built without {held}, which score it."
        basis += " A tenth of the items lost their pins, to stand for new ones." * bool(split.made_new.any())
        return Exam(split.held_out, basis, trials, split.kept, split.made_new, split.held)
    log.warning("too few boards hold two items to set any aside, so pins do not score this index")
    return None
