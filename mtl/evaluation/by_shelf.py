"""Scores each shelf, as it is shown, beside the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass

from mtl.evaluation.baselines import Baselines
from mtl.evaluation.by_pins import PinScores, score_by_pins
from mtl.evaluation.change import Score
from mtl.evaluation.exam import Exam
from mtl.evaluation.kinds import KindSource, kinds_of
from mtl.evaluation.lists import SomeLists, before_and_after, coverage, filtered_lists, shown_lists
from mtl.evaluation.shelf_measures import MEASURES, HeldOutMeasures, MakeUpMeasures, Values
from mtl.index import Index
from mtl.model import Catalogue

OWN_MEASURES = {
    "related": ("own", "rare", "commonest"),
    "together": ("complements", "commonest"),
    "similar": ("switch", "same_kind", "dead"),
}
ENTRIES_NAMED = 5


@dataclass(frozen=True)
class CommonEntry:
    """An item that many lists hold."""

    id: str
    title: str
    share: float  # the percentage of the lists


@dataclass(frozen=True)
class ShelfScores:
    measures: list[str]  # those that this shelf is judged by
    kinds: KindSource | None  # where the items' kinds come from
    systems: dict[str, dict[str, Score | None]]  # by system and measure; None where nothing counts for it
    commonest: list[CommonEntry]
    sampled: int  # the published lists that those shares are of


def score_shelves(
    published: Mapping[str, Index], examined: Mapping[str, Index], exam: Exam, baselines: Baselines
) -> tuple[PinScores, dict[str, ShelfScores]]:
    """Return the first shelf's recall, and every shelf's own measures.

    Both mappings are by shelf. The `examined` lists have not seen the exam's boards, and are scored by them.
    What the lists are made of is measured on the `published` ones.
    """
    first = next(iter(published))
    index, variant = published[first], examined[first]
    lots, seed = baselines.lots, index.config.seed
    source, kinds = kinds_of(published.values())
    _, examined_kinds = kinds_of(examined.values())
    held_out = HeldOutMeasures(exam, examined_kinds, lots, seed)
    make_up = MakeUpMeasures(index.pins, kinds, lots, seed)

    rivals = baselines.lists(held_out.rows, exam.known, examined_kinds)
    published_rivals = baselines.lists(make_up.rows, index.pins, kinds)
    names = [name for name in rivals if name in published_rivals]  # an old index has no kinds, though its variant has
    rival_values = {name: held_out.of(rivals[name]) | make_up.of(published_rivals[name]) for name in names}

    shelves = {}
    for shelf in published:
        examined_lists = SomeLists.of(shown_lists(examined[shelf]), held_out.rows)
        published_lists = SomeLists.of(shown_lists(published[shelf]), make_up.rows)
        values = rival_values | {"after": held_out.of(examined_lists) | make_up.of(published_lists)}
        rows, shares = make_up.commonest_entries(published_lists, ENTRIES_NAMED)
        shelves[shelf] = ShelfScores(
            measures=list(OWN_MEASURES[shelf]),
            kinds=source,
            systems={name: _compared(theirs, values["after"]) for name, theirs in values.items()},
            commonest=[_entry(index.catalogue, *pair) for pair in zip(rows.tolist(), shares.tolist(), strict=True)],
            sampled=len(make_up.sample),
        )

    ours = {"before": filtered_lists(variant, before_and_after(variant.built)[0]), "after": shown_lists(variant)}
    covered = {name: coverage(lists, variant.order) for name, lists in ours.items()}
    return score_by_pins(exam, {**rivals, **ours}, covered, lots), shelves


def _compared(theirs: Values, ours: Values) -> dict[str, Score | None]:
    return {name: Score.of(theirs[name], ours[name]) if name in ours else None for name in MEASURES}


def _entry(catalogue: Catalogue, row: int, share: float) -> CommonEntry:
    return CommonEntry(catalogue.ids[row], "" if catalogue.titles is None else catalogue.titles[row], share)
