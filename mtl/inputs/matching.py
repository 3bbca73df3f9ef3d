"""Whether the ids of two inputs agree. A stage finds the rows, so that it is reused whatever the files are called."""

import logging
from functools import partial

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.content import MIN_ROWS
from mtl.inputs.ids import check_overlap, check_spelling, misspelt
from mtl.inputs.records import RoleReader
from mtl.inputs.sources import Location
from mtl.inputs.spread import Spread, places_of
from mtl.inputs.table_files import TableFiles
from mtl.model import Array, Catalogue, Pairs, Table, Texts
from mtl.runtime.workspace import RunStage, Workspace
from mtl.storage.records import fingerprint

log = logging.getLogger("mtl")
PAIR = ("item", "neighbor")


def find_ids(work: Workspace, wanted: Texts, ids: Texts, spelling: bool) -> tuple[Table, tuple[str, str] | None]:
    """The row of each wanted id, or -1. With `spelling`, also what `misspelt` says of those that meet no other."""
    known = Spread.of(work, ids)
    rows = known.find(own := Spread.of(work, wanted, known.exchange))
    if not spelling or rows.min() >= 0:
        return rows, None
    return rows, misspelt(own.take(np.flatnonzero(rows < 0)), known.take(np.flatnonzero(places_of(rows, len(ids)) < 0)))


def _found(
    run_stage: RunStage, stage: str, wanted: Texts, ids: Texts, spelling: bool = False
) -> tuple[Array, tuple[str, str] | None]:
    if fingerprint(wanted) == fingerprint(ids):
        return np.arange(len(ids), dtype=np.int32), None
    rows, spellings = run_stage(stage, find_ids, wanted, ids, spelling)
    return rows[:], spellings


def rows_among(run_stage: RunStage, wanted: Texts, ids: Texts) -> Array:
    """Return the row in `ids` of each wanted id, or -1."""
    return _found(run_stage, "items", wanted, ids)[0]


def _counts_up(rows: Array) -> bool:
    return np.array_equal(rows, np.arange(len(rows), dtype=np.int32))


def match_all(run_stage: RunStage, name: str, own: Texts, ids_name: str, ids: Texts) -> Array:
    """For each of `ids`, its row in a descriptor that must have exactly those ids."""
    rows, _ = _found(run_stage, "align", ids, own)
    if rows.min() < 0:
        raise InputError(f"{name}: lacks the id {ids[int(rows.argmin())]!r}, which {ids_name} has")
    if len(own) > len(ids):
        extra = int(places_of(rows, len(own)).argmin())
        raise InputError(f"{name}, row {extra}: has the id {own[extra]!r}, which {ids_name} lacks")
    return rows


def check_doubtful_ids(run_stage: RunStage, name: str, column: str, maybe: Texts, ids: Texts | None) -> None:
    """Refuse to match rows by position if a column that may be their id says otherwise, or if it would be lost."""
    if ids is not None:
        rows, _ = _found(run_stage, "items", maybe, ids)
        if 2 * (rows >= 0).sum() <= len(rows) or _counts_up(rows):
            return
    raise InputError(
        f"{name}: column {column} looks like an id",
        "if it is, name it in input.columns.id. "
        "If the rows go by position, leave it out, or name the features in input.columns.features",
    )


def match_items(run_stage: RunStage, name: str, items: Catalogue, ids: Texts, ids_name: str) -> Array | None:
    """For each of `ids`, its row in the items or -1. None if the two have the same ids in the same order.

    Items may cover more than the ids, or only some, unless what they say is needed of every item.
    """
    has_rules = any(rule is not None for rule in (items.eligible, items.groups, items.scopes))
    rows, spellings = _found(run_stage, "items", items.ids, ids, has_rules)
    check_overlap(name, items.ids, rows, ids, ids_name, min(len(rows), len(ids)))
    if unknown := int((rows < 0).sum()):
        check_spelling(name, spellings)
        example = items.ids[int(rows.argmin())]
        log.warning("%s: left out %s items that are not in %s, such as %r", name, f"{unknown:,}", ids_name, example)
    lacking, listed, in_order = len(ids) - len(rows) + unknown, places_of(rows, len(ids)), _counts_up(rows)
    if lacking and (lists_the_eligible(items) or items.scopes is not None or (items.groups is not None and in_order)):
        example = ids[int(listed.argmin())]
        fact = f"{name}: lacks {lacking:,} of the {len(ids):,} items of {ids_name}, such as {example!r}"
        if lacking > limits.MAX_UNLISTED_SHARE * len(ids):
            raise InputError(fact, "is it cut short? With eligible, group or scope, it needs a row for each item")
        log.warning("%s%s", fact, "; they count as not eligible" if lists_the_eligible(items) else "")
    return None if in_order and not lacking else listed


def lists_the_eligible(items: Catalogue) -> bool:
    """A file that marks no item as eligible is a list of the exceptions."""
    if items.eligible is None:
        return False
    is_stated = True if items.eligible_blank is None else ~items.eligible_blank[:]
    return bool((items.eligible[:] & is_stated).any())


def pair_files(location: Location, columns: Columns) -> TableFiles:
    return TableFiles.of(location.data_files, partial(RoleReader, roles=PAIR, columns=columns, required=PAIR))


def ingest_pairs(work: Workspace, location: Location, ids: Texts, columns: Columns) -> Pairs | None:
    """Read a table of `item` and `neighbor`, and keep the pairs of known items, if there are any."""
    found, place = pair_files(location, columns).spread(work)
    named = found["item"] + found["neighbor"]
    rows = (collection := Spread.of(work, ids, named.exchange)).find(named)
    item, neighbor = np.split(rows.astype(np.int64), 2)
    known = (item >= 0) & (neighbor >= 0)
    if not known.all():
        distinct = named.encode()[1]
        check_spelling(location.name, misspelt(named.take(distinct[rows[distinct] < 0]), collection))
        if len(distinct) >= MIN_ROWS:  # a few pairs may all be of items that have gone
            check_overlap(location.name, named, rows, ids, "the collection", min(len(distinct), len(ids)))
        words = location.name, len(known) - known.sum(), len(known), place(int(known.argmin()))
        log.warning("%s: left out %d of %d pairs with unknown items, the first at %s", *words)
    keys, places = np.unique(item[known] << 32 | neighbor[known], return_index=True)
    return Pairs(keys, places) if len(keys) else None
