"""The items table, or UDLF's list or classes file, as a catalogue."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.attributes import read_attributes, take_attributes
from mtl.inputs.checks import Place
from mtl.inputs.files import File
from mtl.inputs.ids import check_ids, cleaned_ids
from mtl.inputs.matching import lists_the_eligible, match_items
from mtl.inputs.records import RoleReader
from mtl.inputs.roles import ITEM_COLUMNS, check_none_named, find_column, item_roles, names_of, role_by_name
from mtl.inputs.sources import Location, locate
from mtl.inputs.spread import Spread
from mtl.inputs.table_files import TableFiles
from mtl.inputs.tables import open_table
from mtl.inputs.texts import TEXT, hashes_of
from mtl.inputs.udlf import NamesReader
from mtl.model import Array, Catalogue, Texts
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace, in_memory

log = logging.getLogger("mtl")
YES = ("true", "t", "yes", "y", "1", "1.0")
BLANK = ("",)
NO = ("false", "f", "no", "n", "0", "0.0")
TEXTS = {"title": "titles", "image": "images"}  # the catalogue's field for each role
CODES = {
    "label": ("labels", "label_names"),
    "scope": ("scopes", "scope_names"),
    "category": ("categories", "category_names"),
    "group": ("groups", ""),
}


class _ItemsTable(NamedTuple):
    cells: dict[str, Spread]  # by role
    place: Place
    unordered: str  # why the order of its rows says nothing of an array's, if it does not
    delimiter: str = ""


def read_items(location: Location, columns: Columns) -> Catalogue:
    """`ingest_items` in memory."""
    with thread_runner() as runner:
        return ingest_items(Workspace(runner), location, columns)[0]


def ingest_items(work: Workspace, source: Location, columns: Columns) -> tuple[Catalogue, str]:
    """The items in the order of their file and, if that order says nothing of an array's rows, the reason.

    Labels, scopes, categories and groups are numbered as they first appear, so that their spelling decides nothing.
    """
    found, place, unordered, delimiter = _read_columns(work, source, columns)
    if not len(found["id"]):
        raise InputError(f"{source.name}: has no items")
    ids = cleaned_ids(found.pop("id"), place)
    fields = _identities(ids, check_ids(ids, place, ordered=True))
    # A column without a value is as good as gone, which the check before publishing must see.
    found = {role: cells for role, cells in found.items() if cells.text_starts[-1]}
    if cells := found.get("eligible"):
        fields |= _eligibility(cells, place)
    for role, (field, names) in ((role, CODES[role]) for role in found if role in CODES):
        codes, firsts = found[role].encode()
        fields[field] = work.put(field, codes)
        if names:
            fields[names] = (distinct := found[role].take(firsts)).stored(names)
        if role in ("label", "category"):
            _warn_of_spellings(source.name, distinct, field)
    fields |= {field: found[role].stored(field) for role, field in TEXTS.items() if role in found}
    for name in filter(None, (columns.category, *columns.attributes)):
        if ("category" if name == columns.category else role_by_name(name)) not in found:
            log.warning("%s: the column %s is empty", source.name, name)
    attributes = {name: found[role_by_name(name)] for name in columns.attributes if role_by_name(name) in found}
    return Catalogue(**fields, attributes=read_attributes(work, attributes, place, delimiter)), unordered


def arrange_items(
    work: Workspace, items: Catalogue | None, ids: Texts, rows: Array | None, skipped: list[int]
) -> Catalogue:
    """The catalogue of these ids, without the skipped ones. `rows` are what `match_items` gives."""
    kept = np.delete(np.arange(len(ids), dtype=np.int32), skipped)
    own, rows = Spread.of(work, ids).take(kept), kept if rows is None else rows[kept] if skipped else rows
    del kept
    fields = _identities(own, own.firsts(ordered=True)[1])
    for field in TEXTS.values():
        if (texts := getattr(items, field, None)) is not None:
            fields[field] = Spread.of(work, texts, own.exchange).take(rows).stored(field)
    if items and items.eligible is not None:
        fields["eligible"] = np.append(items.eligible[:], not lists_the_eligible(items))[rows]
        is_blank = rows < 0
        if items.eligible_blank is not None:
            is_blank |= items.eligible_blank[:][rows]
        fields["eligible_blank"] = is_blank if is_blank.any() else None
    for field, names in CODES.values():
        if (table := getattr(items, field, None)) is not None:
            codes, old = _renumbered(np.append(table[:], np.int32(-1))[rows])
            if len(old) or field == "scopes":
                fields[field] = work.put(field, codes)
                if names:
                    fields[names] = Spread.of(work, getattr(items, names), own.exchange).take(old).stored(names)
    if items and items.attributes:
        fields["attributes"] = take_attributes(work, items.attributes, rows)
    return Catalogue(**fields)


def read_labels(url: str | Any, ids: Texts, columns: Columns | None = None) -> tuple[np.ndarray, Texts]:
    """Labels for an index's items (int32, -1 for none), and their names."""
    location = locate(url, "labels")
    columns = columns or Columns()
    items = read_items(location, Columns(id=columns.id, label=columns.label))
    items = replace(items, eligible=None, eligible_blank=None, groups=None, titles=None, images=None)
    with thread_runner() as runner:
        if (rows := match_items(in_memory(runner), location.name, items, ids, "the index")) is not None:
            items = arrange_items(Workspace(runner), items, ids, rows, [])
    if items.labels is None or items.label_names is None:
        raise InputError(
            f"{location.name}: gives no item of the index a label",
            f"it needs the columns {columns.id} and {columns.label}",
        )
    return items.labels[:], items.label_names


def roles_in(file: File, columns: Columns) -> set[str]:
    """By the file's header. It is refused if that lacks a column."""
    return {"id"} if _is_udlf(file, columns) else set(RoleReader(file, item_roles(columns), columns).positions)


def _read_columns(work: Workspace, location: Location, columns: Columns) -> _ItemsTable:
    udlf = {file.name: NamesReader(file) for file in location.data_files if _is_udlf(file, columns)}
    unordered = "is split into partitions" if any(file.partitions for file in location.files) else ""
    opener, readers = partial(_open, udlf, columns), sorted(udlf.values(), key=lambda reader: reader.stored)
    if len(location.files) == 2 and [reader.stored for reader in readers] == [1, 2]:
        # The list gives the order, and the classes file a label for each name.
        (names, place), (classes, line) = (TableFiles.of([r.file], opener).spread(work, clean=False) for r in readers)
        check_ids(classes["id"], line)
        if ((rows := classes["id"].find(names["id"])) < 0).any():
            raise InputError(f"{place(int(rows.argmin()))}: the classes file lacks this name")
        return _ItemsTable(names | {"label": classes["label"].take(rows)}, place, unordered)
    if any(reader.stored > 1 for reader in readers):
        unordered = "is a classes file, keyed by name (give a folder or glob that holds it and the list of names)"
    files = TableFiles.of(location.data_files, opener)
    return _ItemsTable(*files.spread(work), unordered, files.first.reader.delimiter)


def _open(udlf: Mapping[str, NamesReader], columns: Columns, file: File) -> RoleReader:
    if file.name in udlf:
        return RoleReader(udlf[file.name], ITEM_COLUMNS, Columns())
    return RoleReader(file, item_roles(columns), columns)


def _is_udlf(file: File, columns: Columns) -> bool:
    if file.format != "text":
        return False
    reader = open_table(file, item_roles(columns), columns)
    if find_column(file.name, reader.names, *names_of("id", columns)) is not None:
        return False
    check_none_named(columns, f"{file.name} has no column {columns.id!r}, and so is a list of names")
    return True


def _identities(ids: Spread, order: Array) -> dict[str, Any]:
    put = ids.work.put
    return {"id_order": put("id_order", order), "lots": put("lots", ids.vector(hashes_of)), "ids": ids.stored("ids")}


def _eligibility(cells: Spread, place: Place) -> dict[str, Any]:
    """Read the column `eligible`. A blank means no, unless the column only marks the items that are not eligible."""
    if (row := cells.first(lambda words: pc.invert(_is_among(YES + NO + BLANK, words)))) is not None:
        raise InputError(f"{place(row)}: eligible is {cells[row]!r}, but must be true, false, yes, no, 1 or 0")
    is_yes = cells.vector(partial(_is_among, YES))
    is_blank = cells.vector(partial(_is_among, BLANK))
    if not is_blank.any():
        return {"eligible": is_yes}
    if is_yes.any():
        first = place(int(is_blank.argmax()))
        log.warning("%s: eligible is blank; %s such items count as not eligible", first, f"{is_blank.sum():,}")
    return {"eligible": is_yes if is_yes.any() else is_blank, "eligible_blank": is_blank}


def _is_among(words: Sequence[str], cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.utf8_lower(cells), pa.array(words, TEXT))


def _renumbered(codes: Array) -> tuple[Array, Array]:
    """In order of first appearance, and the old code of each new one."""
    firsts = np.full(codes.max() + 2, len(codes), np.int32)
    np.minimum.at(firsts, codes, np.arange(len(codes), dtype=np.int32))
    old = codes[np.sort(firsts[:-1][firsts[:-1] < len(codes)])]
    firsts[old], firsts[-1] = np.arange(len(old), dtype=np.int32), -1
    return firsts[codes], old


def _warn_of_spellings(name: str, labels: Spread, plural: str) -> None:
    first = labels.changed(lambda some: pc.utf8_lower(pc.utf8_normalize(some, "NFKD"))).firsts()[0]
    if len(later := np.flatnonzero(first != np.arange(len(first)))):
        spellings = labels[int(first[later[0]])], labels[int(later[0])]
        log.warning("%s: %a and %a look alike, but count as two %s", name, *spellings, plural)
