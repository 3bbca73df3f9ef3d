"""Scores lists by whether they hold the query's class."""

from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from mtl.evaluation.change import Change, Score
from mtl.evaluation.holdout import draws
from mtl.evaluation.measures import BULLS_EYE_DEPTH, Chance, Hits
from mtl.evaluation.other_lists import OtherLists
from mtl.model import Array, Texts
from mtl.storage.views import InputOrderView

MAX_QUERIES = 20_000
MAX_ENTRIES = 25_000_000
CUTS = (5, 10, 20, 100)


@dataclass(frozen=True)
class ClassScore:
    """One class's MAP."""

    label: str
    items: int
    queries: int
    before: float
    after: float


@dataclass(frozen=True)
class LabelScores:
    basis: str  # which labels scored which lists, in a sentence
    depth: int
    queries: int
    population: int  # the items that could have been queries; more than `queries` in a sample
    measures: dict[str, Change]  # "map", "precision@k", "recall@k" and "bulls_eye"
    classes: list[ClassScore]
    lists: dict[str, Score] | None  # another system's, for the measures that its lists are long enough for


@dataclass(frozen=True)
class Judged:
    """The queries behind the scores, with each one's average precision."""

    labels: Array
    names: Texts
    queries: Array
    lists: list[Array]  # before and after, as they were scored
    before: Array
    after: Array


def score_by_labels(
    lists: tuple[InputOrderView, InputOrderView],
    other: OtherLists | None,
    labels: Array,
    names: Texts,
    trained: Array,
    depth: int,
    basis: str,
    lots: Array,
    seed: int,
) -> tuple[LabelScores, Judged]:
    """Score the lists before and after for all labelled items, or a sample, as if those marked `trained` were absent.

    Leaving them out of the queries is not enough. An embedding gathers them by label even if labels are random, and
    lists whose hits come all together or not at all have a MAP above chance.
    """
    labels, drawn = np.where(trained, -1, labels), np.argsort(draws(lots, "labelled queries", seed))
    population, counted = drawn[labels[drawn] >= 0], drawn[~trained[drawn]]
    queries = np.sort(population[: min(MAX_QUERIES, MAX_ENTRIES // lists[0].shape[1])])
    found = [_without(view[queries], trained, counted[-depth:]) for view in lists]
    before, after = (Hits.of(rows, labels) for rows in found)
    chance = Chance(before.class_sizes, len(counted), depth)
    cuts = [k for k in CUTS if k <= depth]
    methods = {"map": methodcaller("average_precision")}
    methods |= {f"{name}@{k}": methodcaller(name, k) for name in ("precision", "recall") for k in cuts}
    if depth >= BULLS_EYE_DEPTH:
        methods["bulls_eye"] = methodcaller("recall", BULLS_EYE_DEPTH)
    values = {name: [method(hits) for hits in (before, after, chance)] for name, method in methods.items()}
    judged = Judged(labels, names, queries, found, *values["map"][:2])
    measures = {name: Change.of(*three) for name, three in values.items()}
    theirs = None
    if other:
        hits, reach = _hits_of_other(other, judged, trained, after), (other.longest + 1) * len(counted) / len(labels)
        needs = {"map": depth, "bulls_eye": BULLS_EYE_DEPTH}
        fair = [name for name in methods if (needs.get(name) or int(name.partition("@")[2])) <= max(reach, CUTS[0])]
        theirs = {name: Score.of(methods[name](hits), values[name][1]) for name in fair}
    return LabelScores(basis, depth, len(queries), len(population), measures, _by_class(judged), theirs), judged


def _hits_of_other(other: OtherLists, judged: Judged, trained: Array, ours: Hits) -> Hits:
    """Like ours, its lists start with the query and lose the items that are `trained`. An empty place is a miss."""
    queries, depth = judged.queries, ours.found.shape[1]
    rows = np.column_stack([queries, other.of(queries, max(depth, min(other.longest, MAX_ENTRIES // len(queries))))])
    absent = trained[rows] & (rows >= 0)
    hits = (judged.labels[rows] == judged.labels[queries, None]) & (rows >= 0)
    kept = np.argsort(absent, axis=1, kind="stable")[:, :depth]
    return Hits(np.take_along_axis(hits, kept, axis=1), ours.class_sizes)


def _without(lists: Array, absent: Array, spare: Array) -> Array:
    """Close the gaps that `absent` rows leave. A list that is then shorter than `spare` goes on with those rows."""
    if not absent.any():
        return lists[:, : len(spare)]
    absent = np.append(absent, False)  # for -1: a list that ends early keeps its empty places
    places = np.full(len(absent), len(spare), np.int32)
    places[spare] = np.arange(len(spare))
    listed = np.zeros((len(lists), len(spare) + 1), bool)
    np.put_along_axis(listed, places[lists], True, axis=1)
    kept = np.argsort(np.hstack([absent[lists], listed[:, :-1]]), axis=1, kind="stable")[:, : len(spare)]
    return np.take_along_axis(np.hstack([lists, np.tile(spare.astype(np.int32), (len(lists), 1))]), kept, axis=1)


def _by_class(judged: Judged) -> list[ClassScore]:
    """Largest class first."""
    own, sizes = judged.labels[judged.queries], np.bincount(judged.labels[judged.labels >= 0])
    queries, before, after = (np.bincount(own, weights) for weights in (None, judged.before, judged.after))
    names = judged.names.tolist()
    return [
        ClassScore(
            names[c], int(sizes[c]), int(queries[c]), float(before[c] / queries[c]), float(after[c] / queries[c])
        )
        for c in sorted(np.flatnonzero(queries), key=lambda c: -sizes[c])
    ]
