"""The items table, or UDLF's list or classes file, as a catalogue."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.content import MIN_ROWS
from mtl.inputs.files import File
from mtl.inputs.ids import (
    TEXT,
    check_ids,
    check_overlap,
    check_spelling,
    clean_ids,
    encode,
    find,
    first_true,
    from_texts,
    hashes_of,
    to_texts,
)
from mtl.inputs.lines import read_lines
from mtl.inputs.records import Records, RoleReader, read_records, read_table
from mtl.inputs.roles import ITEM_COLUMNS, find_column, names_of
from mtl.inputs.sources import Location, locate
from mtl.inputs.tables import open_table
from mtl.model import Catalogue, Table, Texts
from mtl.runtime.workspace import Workspace

log = logging.getLogger("mtl")
YES, NO = ("", "true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
PAIR = ("item", "neighbor")
NAME_AND_CLASS = r"^(?P<id>.*[^\s])\s*:\s*(?P<label>[^:/\\]*)$"


def ingest_items(work: Workspace, source: Location, columns: Columns) -> tuple[Catalogue, str]:
    listing = _read_listing(source, columns)
    pa.default_memory_pool().release_unused()  # or the client would keep it through all later stages
    return listing


def read_items(location: Location, columns: Columns) -> Catalogue:
    return _read_listing(location, columns)[0]


def _read_listing(location: Location, columns: Columns) -> tuple[Catalogue, str]:
    """The items in the order of their file and, if that order says nothing of an array's rows, the reason."""
    udlf = {file.name: _read_udlf(file) for file in location.files if _is_udlf(file, columns)}
    unordered = "is split into partitions" if any(file.partitions for file in location.files) else ""
    if len(location.files) == 2 and sorted(len(found.columns) for found in udlf.values()) == [1, 2]:
        records = _with_classes(*sorted(udlf.values(), key=lambda found: len(found.columns)))
    else:
        if any("label" in found.columns for found in udlf.values()):
            unordered = "is a classes file, keyed by name (give a folder or glob that holds it and the list of names)"
        records = read_records(
            location, lambda f: udlf[f.name] if f.name in udlf else read_table(f, ITEM_COLUMNS, columns)
        )
    if not len(records):
        raise InputError(f"{location.name}: has no items")
    # A column without a value is as good as gone, which the check before publishing must see.
    found = {
        role: cells
        for role, cells in records.columns.items()
        if role == "id" or pc.any(pc.not_equal(cells, "")).as_py()
    }
    found["id"] = clean_ids(found["id"], records.place)
    if "eligible" in found:
        words = pc.utf8_lower(found["eligible"])
        if (row := first_true(pc.invert(pc.is_in(words, pa.array(YES + NO, TEXT))))) is not None:
            word = found["eligible"][row].as_py()
            raise InputError(f"{records.place(row)}: eligible is {word!r}, but must be true, false, yes, no, 1 or 0")
        found["eligible"] = pc.is_in(words, pa.array(YES, TEXT))
    if "label" in found:
        _warn_of_spellings(location.name, pc.unique(found["label"]))
    return catalogue_of(found), unordered


def roles_in(file: File, key: str, columns: Columns) -> set[str]:
    """Of a file of "items" or of "blocked" pairs, by its header. It is refused if that lacks a column."""
    if key == "blocked":
        return set(RoleReader(file, PAIR, columns, PAIR).positions)
    return {"id"} if _is_udlf(file, columns) else set(RoleReader(file, ITEM_COLUMNS, columns).positions)


def _warn_of_spellings(name: str, labels: pa.Array) -> None:
    alike = pc.utf8_lower(pc.utf8_normalize(labels, "NFKD"))
    first = pc.index_in(alike, alike).to_numpy()
    if len(later := np.flatnonzero(first != np.arange(len(first)))):
        spellings = labels[int(first[later[0]])].as_py(), labels[int(later[0])].as_py()
        log.warning("%s: %a and %a look alike, but count as two labels", name, *spellings)


def catalogue_of(found: Mapping[str, pa.ChunkedArray]) -> Catalogue:
    """Labels and groups are numbered as they first appear, so that their spelling decides nothing."""
    labels, names = encode(found["label"]) if "label" in found else (None, [])
    groups, group_names = encode(found["group"]) if "group" in found else (None, [])
    scopes, scope_names = encode(found["scope"]) if "scope" in found else (None, None)
    ids = to_texts(found["id"])
    return Catalogue(
        ids=ids,
        lots=hashes_of(found["id"]),
        titles=to_texts(found["title"]) if "title" in found else None,
        scopes=scopes,
        scope_names=None if scopes is None else to_texts(scope_names),
        id_order=pc.sort_indices(found["id"]).to_numpy().astype(np.int32),
        labels=labels if len(names) else None,
        label_names=to_texts(names) if len(names) else None,
        images=to_texts(found["image"]) if "image" in found else None,
        eligible=found["eligible"].to_numpy() if "eligible" in found else None,
        groups=groups if len(group_names) else None,
    )


def arrange_items(work: Workspace, items: Catalogue | None, ids: Texts, skipped: list[int]) -> Catalogue:
    """The catalogue of these ids, without the skipped rows."""
    kept = from_texts(ids).take(np.delete(np.arange(len(ids)), skipped)) if skipped else from_texts(ids)
    return catalogue_of({"id": kept}) if items is None else arrange(items, kept)


def arrange(items: Catalogue, ids: pa.ChunkedArray) -> Catalogue:
    """The catalogue of the given ids. One that the items lack has no label, group or scope."""
    rows = _or_null(find(ids, from_texts(items.ids)))
    found = {"id": ids}
    for role, codes, names in ("label", items.labels, items.label_names), ("scope", items.scopes, items.scope_names):
        if codes is not None and names is not None:
            found[role] = from_texts(names).take(_or_null(codes[:]).take(rows)).fill_null("")
    for role, texts in ("image", items.images), ("title", items.titles):
        if texts is not None:
            found[role] = from_texts(texts).take(rows).fill_null("")
    if items.eligible is not None:
        found["eligible"] = pa.chunked_array([items.eligible[:]]).take(rows).fill_null(not _lists_the_eligible(items))
    if items.groups is not None:
        found["group"] = pa.chunked_array([_or_null(items.groups[:])]).take(rows).cast(pa.string()).fill_null("")
    return catalogue_of(found)


def check_doubtful_ids(name: str, column: str, maybe: Texts, ids: Texts | None) -> None:
    """Refuse to match rows by position if a column that may be their id says otherwise, or if it would be lost."""
    own = from_texts(maybe)
    if ids is not None:
        rows = find(own, from_texts(ids))
        if 2 * (rows >= 0).sum() <= len(rows) or np.array_equal(rows, np.arange(len(rows))):
            return
    raise InputError(
        f"{name}: column {column} looks like an id",
        "if it is, name it in input.columns.id. "
        "If the rows go by position, leave it out, or name the features in input.columns.features",
    )


def check_coverage(name: str, items: Catalogue, ids: Texts, ids_name: str) -> None:
    """Items may cover more than the ids, or only some, unless what they say is needed of every item."""
    listed, known = from_texts(items.ids), from_texts(ids)
    rows = find(listed, known)
    check_overlap(name, listed, rows, known, ids_name, min(len(listed), len(known)))
    if unknown := int((rows < 0).sum()):
        if any(rule is not None for rule in (items.eligible, items.groups, items.scopes)):
            check_spelling(name, listed.filter(rows < 0), known.filter(find(known, listed) < 0))
        example = listed[int(rows.argmin())].as_py()
        log.warning("%s: left out %s items that are not in %s, such as %r", name, f"{unknown:,}", ids_name, example)
    lacking = len(known) - len(listed) + unknown
    looks_cut = items.groups is not None and np.array_equal(rows, np.arange(len(rows)))
    if lacking and (_lists_the_eligible(items) or items.scopes is not None or looks_cut):
        example = ids[int(find(known, listed).argmin())]
        fact = f"{name}: lacks {lacking:,} of the {len(known):,} items of {ids_name}, such as {example!r}"
        if lacking > limits.MAX_UNLISTED_SHARE * len(known):
            raise InputError(fact, "is it cut short? With eligible, group or scope, it needs a row for each item")
        log.warning("%s%s", fact, "; they count as not eligible" if _lists_the_eligible(items) else "")


def _lists_the_eligible(items: Catalogue) -> bool:
    """A file that marks no item as eligible is a list of the exceptions."""
    return items.eligible is not None and bool(items.eligible[:].any())


def ingest_blocked(work: Workspace, location: Location, ids: Texts, columns: Columns) -> Table | None:
    """(item << 32) | neighbor for each pair of known items, ascending."""
    records = read_records(location, partial(read_table, roles=PAIR, columns=columns, required=PAIR))
    item, neighbor = (find(records.columns[role], from_texts(ids)).astype(np.int64) for role in PAIR)
    known = (item >= 0) & (neighbor >= 0)
    if not known.all():
        named = pa.chunked_array([part for role in PAIR for part in records.columns[role].chunks])
        rows = np.r_[item, neighbor]
        check_spelling(location.name, named.filter(rows < 0), from_texts(ids))
        if (distinct := len(pc.unique(named))) >= MIN_ROWS:  # a few pairs may all be of items that have gone
            check_overlap(location.name, named, rows, from_texts(ids), "the collection", min(distinct, len(ids)))
        words = location.name, len(known) - known.sum(), len(known), records.place(int(known.argmin()))
        log.warning("%s: left out %d of %d pairs with unknown items, the first at %s", *words)
    return np.unique(item[known] << 32 | neighbor[known]) if known.any() else None


def read_labels(url: str | Any, ids: Texts, columns: Columns | None = None) -> tuple[np.ndarray, Texts]:
    """Labels for an index's items (int32, -1 for none), and their names."""
    location = locate(url, "labels")
    columns = columns or Columns()
    items = read_items(location, Columns(id=columns.id, label=columns.label))
    check_coverage(location.name, replace(items, eligible=None, groups=None), ids, "the index")
    arranged = arrange(items, from_texts(ids))
    if arranged.labels is None or arranged.label_names is None:
        raise InputError(
            f"{location.name}: gives no item of the index a label",
            f"it needs the columns {columns.id} and {columns.label}",
        )
    return arranged.labels[:], arranged.label_names


def _or_null(codes: np.ndarray) -> pa.Array:
    return pa.array(codes, mask=codes < 0)


def _is_udlf(file: File, columns: Columns) -> bool:
    if file.format != "text":
        return False
    reader = open_table(file, ITEM_COLUMNS, columns)
    return find_column(file.name, reader.names, *names_of("id", columns)) is None


def _with_classes(names: Records, classes: Records) -> Records:
    """The list gives the order, and the classes file a label for each name."""
    check_ids(classes.columns["id"], classes.place)
    rows = find(names.columns["id"], classes.columns["id"])
    if (rows < 0).any():
        raise InputError(f"{names.place(int(rows.argmin()))}: the classes file lacks this name")
    return Records({"id": names.columns["id"], "label": classes.columns["label"].take(rows)}, names.place)


def _read_udlf(file: File) -> Records:
    """A name on each line, or name:class on each line."""
    lines = pc.utf8_trim_whitespace(pa.chunked_array([list(read_lines(file))], TEXT))
    filled = pc.not_equal(lines, "")
    lines, numbers = lines.filter(filled), np.flatnonzero(filled.to_numpy()) + 1

    def place(row: int) -> str:
        return f"{file.name}, line {numbers[row]}"

    pairs = pc.extract_regex(lines, NAME_AND_CLASS)
    if 2 * pairs.null_count > len(pairs):
        return Records({"id": lines}, place)
    if (row := first_true(pairs.is_null())) is not None:
        raise InputError(f"{place(row)}: is not name:class, as the other lines are")
    return Records({role: pc.struct_field(pairs, role) for role in ("id", "label")}, place)
