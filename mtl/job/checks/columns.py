"""Judges the items' columns: each must stay about as full and as varied, and must still go with its ids."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mtl.job.checks.comparison import Comparison
from mtl.job.checks.finding import ALLOW_CHANGE, ALLOW_SHRINK, Finding, Flag
from mtl.job.checks.variety import FEW, commonest_share, lost_variety
from mtl.model import Array, Attributes, Table, Texts

CODED = {"scope": "scopes", "group": "groups", "label": "labels", "category": "categories"}  # the catalogue's fields
TEXTS = {"title": "titles", "image": "images"}
RULES = ("scope", "group")
MOST_EMPTIED = 0.15  # of the cells that had a value
MOST_LABELS_WITHHELD = 0.75  # labels are often held back on purpose, to evaluate the lists with
LEAST_TOGETHER = 0.75  # of the pairs of items that shared a value
SAMPLE_ITEMS = 1024
BLANK = -1
log = logging.getLogger("mtl")


class Cells(NamedTuple):
    """One column on both sides, for some shared items. Equal values have equal codes, and `BLANK` stands for none."""

    places: Array  # in `Comparison.shared`
    old: Array
    new: Array


def judge(comparison: Comparison) -> Iterator[Finding]:
    yield from _judge_roles(comparison)
    yield from _judge_attributes(comparison)


def _judge_roles(comparison: Comparison) -> Iterator[Finding]:
    for role, field in (CODED | TEXTS).items():
        old = getattr(comparison.old, field)
        new = getattr(comparison.new, field)
        if comparison.is_unchanged(old, new) or (old is None and new is None):
            continue
        name = getattr(comparison.config.input.columns, role)
        is_same_column = name == getattr(comparison.live.config.input.columns, role)
        faults: list[tuple[str, Flag]] = []
        if old is None:
            faults += _faults_of_new_rule(role, new) if role in RULES else []
        elif new is None:
            if _is_still_named(comparison, name, is_same_column, role):
                faults.append(("is gone or empty", ALLOW_SHRINK))
            else:
                log.warning("version %d has a column for %s, and this run names none", comparison.live.version, role)
        elif role in TEXTS:
            faults += _losses(comparison, _texts(comparison, old, new))
        else:
            cells = _codes(comparison, old, new)
            faults += _losses(comparison, cells, MOST_LABELS_WITHHELD if role == "label" else MOST_EMPTIED)
            if is_same_column and not faults:
                faults += _reshuffles(comparison, cells)
        for cause, flag in faults:
            yield comparison.finding("items", f"the column {name!r} {cause}", flag, doubts_rules=role in RULES)


def _is_still_named(comparison: Comparison, name: str | None, is_same_column: bool, role: str) -> bool:
    """A column or a file that the config no longer names was dropped on purpose."""
    if "items" in comparison.live.manifest["inputs"] and "items" not in comparison.today.sources:
        return False
    return is_same_column or name not in (None, role)


def _judge_attributes(comparison: Comparison) -> Iterator[Finding]:
    old = comparison.old.attributes
    new = comparison.new.attributes
    if old is None or comparison.is_unchanged(old, new):
        return
    for name in comparison.config.input.columns.attributes:
        if name not in old.names:
            continue
        if new is None or name not in new.names:
            faults: list[tuple[str, Flag]] = [("is gone or empty", ALLOW_SHRINK)]
        else:
            places = comparison.sample(SAMPLE_ITEMS)
            old_codes = _attribute_codes(old, name, comparison.shared.old[places])
            new_codes = _attribute_codes(new, name, comparison.shared.new[places])
            faults = list(_losses(comparison, Cells(places, old_codes, new_codes)))
        for cause, flag in faults:
            yield comparison.finding("items", f"the column {name!r} {cause}", flag)


def _faults_of_new_rule(role: str, column: Table) -> Iterator[tuple[str, Flag]]:
    """A new rule has nothing to be compared with, but it must leave something to show."""
    codes = column[:]
    filled = codes[codes != BLANK]
    if role == "group" and commonest_share(filled) * len(filled) > max(FEW, len(codes) / 2):
        yield "puts most of the items into one group", ALLOW_SHRINK
    if role == "scope" and len(np.unique(filled)) > max(FEW, len(codes) / 2):
        yield "leaves most scopes with a single item", ALLOW_SHRINK


def _losses(comparison: Comparison, cells: Cells, most_emptied: float = MOST_EMPTIED) -> Iterator[tuple[str, Flag]]:
    was_filled = cells.old != BLANK
    emptied = was_filled & (cells.new == BLANK)
    if emptied.sum() > most_emptied * max(was_filled.sum(), FEW):
        share = emptied.sum() / was_filled.sum()
        examples = comparison.such_as(cells.places[emptied])
        yield f"has gone blank for {share:.0%} of the items that had a value{examples}", ALLOW_SHRINK
        return
    kept = was_filled & ~emptied
    if cause := lost_variety(cells.old[kept], cells.new[kept]):
        commonest = kept & (cells.new == np.bincount(cells.new[kept]).argmax())
        yield cause + comparison.such_as(cells.places[commonest]), ALLOW_SHRINK


def _reshuffles(comparison: Comparison, cells: Cells) -> Iterator[tuple[str, Flag]]:
    """Renaming, splitting or merging values keeps items together in one direction at least. Slipped rows do not."""
    filled = np.flatnonzero((cells.old != BLANK) & (cells.new != BLANK))
    filled = filled[np.argsort(comparison.draws[filled])]
    old = cells.old[filled]
    new = cells.new[filled]
    paired, is_parted = _pairs_parted(old, new)
    _, was_apart = _pairs_parted(new, old)
    if len(paired) > FEW and is_parted.mean() > 1 - LEAST_TOGETHER:
        examples = comparison.such_as(filled[paired[is_parted]])
        if len(was_apart) < len(paired) / 10:
            yield f"now has another value for nearly every item{examples}", ALLOW_SHRINK
        elif was_apart.mean() > 1 - LEAST_TOGETHER:
            yield f"no longer goes with its ids: it parts items that shared a value{examples}", ALLOW_CHANGE


def _pairs_parted(codes: Array, others: Array) -> tuple[Array, Array]:
    """Pair each item with the next of its code. Return each pair's first item, and whether its `others` differ."""
    order = np.argsort(codes, kind="stable")
    is_pair = codes[order[:-1]] == codes[order[1:]]
    first = order[:-1][is_pair]
    second = order[1:][is_pair]
    return first, others[first] != others[second]


def _codes(comparison: Comparison, old: Table, new: Table) -> Cells:
    shared = comparison.shared
    return Cells(np.arange(len(shared.old)), old[:][shared.old], new[:][shared.new])


def _texts(comparison: Comparison, old: Texts, new: Texts) -> Cells:
    places = comparison.sample(SAMPLE_ITEMS)
    old_codes = _text_codes(old, comparison.shared.old[places])
    new_codes = _text_codes(new, comparison.shared.new[places])
    return Cells(places, old_codes, new_codes)


def _text_codes(texts: Texts, rows: Array) -> Array:
    values = np.array([texts[row] for row in rows.tolist()], object)
    return np.where(values == "", BLANK, np.unique(values, return_inverse=True)[1])


def _attribute_codes(attributes: Attributes, name: str, rows: Array) -> Array:
    values = attributes.values.take(rows, axis=0)[:, attributes.names.index(name)]
    return np.where(np.isnan(values), BLANK, np.unique(values, return_inverse=True)[1])
