"""The items table, or UDLF's list or classes file, as a catalogue."""

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.ids import check_ids, check_overlap, encode, find, first_true, from_texts, to_texts
from mtl.inputs.lines import read_lines
from mtl.inputs.records import Records, find_column, find_header, read_records, read_table
from mtl.inputs.roles import ITEM_COLUMNS
from mtl.inputs.sources import File, Location, locate
from mtl.model import Catalogue, Texts, lots_of

log = logging.getLogger("mtl")
YES, NO = ("", "true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
NAME_AND_CLASS = r"^(?P<id>.*[^\s])\s*:\s*(?P<label>[^:/\\]*)$"


def read_items(location: Location, columns: Columns) -> Catalogue:
    """The items in the order of their file."""
    records = read_records(location, partial(_read_file, columns=columns))
    if not len(records):
        raise InputError(f"{location.name}: has no items")
    found = dict(records.columns)
    check_ids(found["id"], records.place)
    if "eligible" in found:
        words = pc.utf8_lower(found["eligible"])
        if (row := first_true(pc.invert(pc.is_in(words, pa.array(YES + NO))))) is not None:
            word = found["eligible"][row].as_py()
            raise InputError(f"{records.place(row)}: eligible is {word!r}, but must be true, false, yes, no, 1 or 0")
        found["eligible"] = pc.is_in(words, pa.array(YES))
    if "label" in found:
        _warn_of_spellings(location.name, pc.unique(found["label"]))
    return catalogue_of(found)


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
        lots=lots_of(ids),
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


def arrange(items: Catalogue, ids: pa.ChunkedArray) -> Catalogue:
    """The catalogue of the given ids. One that the items lack is eligible, and has nothing else."""
    rows = _or_null(find(ids, from_texts(items.ids)))
    found = {"id": ids}
    for role, codes, names in ("label", items.labels, items.label_names), ("scope", items.scopes, items.scope_names):
        if codes is not None and names is not None:
            found[role] = from_texts(names).take(_or_null(codes[:]).take(rows)).fill_null("")
    for role, texts in ("image", items.images), ("title", items.titles):
        if texts is not None:
            found[role] = from_texts(texts).take(rows).fill_null("")
    if items.eligible is not None:
        found["eligible"] = pa.chunked_array([items.eligible[:]]).take(rows).fill_null(True)
    if items.groups is not None:
        found["group"] = pa.chunked_array([_or_null(items.groups[:])]).take(rows).cast(pa.string()).fill_null("")
    return catalogue_of(found)


def check_coverage(name: str, items: Texts, ids: Texts, ids_name: str) -> None:
    """Items may cover only some of the ids, or more than them, but the two must overlap."""
    listed, known = from_texts(items), from_texts(ids)
    rows = find(listed, known)
    check_overlap(name, listed, rows, known, ids_name, min(len(listed), len(known)))
    if unknown := int((rows < 0).sum()):
        example = listed[int(rows.argmin())].as_py()
        log.warning("%s: left out %s items that are not in %s, such as %r", name, f"{unknown:,}", ids_name, example)


def read_blocked(location: Location, ids: Texts, columns: Columns) -> np.ndarray:
    """(item << 32) | neighbor for each pair of known items, ascending."""
    records = read_records(
        location, partial(read_table, roles=("item", "neighbor"), columns=columns, required=("neighbor",))
    )
    item, neighbor = (find(records.columns[role], from_texts(ids)).astype(np.int64) for role in ("item", "neighbor"))
    known = (item >= 0) & (neighbor >= 0)
    if not known.all():
        words = location.name, len(known) - known.sum(), len(known), records.place(int(known.argmin()))
        log.warning("%s: left out %d of %d pairs with unknown items, the first at %s", *words)
    return np.unique(item[known] << 32 | neighbor[known])


def read_labels(url: str, ids: Texts, columns: Columns | None = None) -> tuple[np.ndarray, Texts]:
    """Labels for an index's items (int32, -1 for none), and their names."""
    location = locate(url)
    columns = columns or Columns()
    items = read_items(location, Columns(id=columns.id, label=columns.label))
    check_coverage(location.name, items.ids, ids, "the index")
    arranged = arrange(items, from_texts(ids))
    if arranged.labels is None or arranged.label_names is None:
        raise InputError(f"{location.name}: gives no item of the index a label; it needs the columns id and label")
    return arranged.labels[:], arranged.label_names


def _or_null(codes: np.ndarray) -> pa.Array:
    return pa.array(codes, mask=codes < 0)


def _read_file(file: File, columns: Columns) -> Records:
    if (
        file.format == "text"
        and find_column(file.name, find_header(file, ITEM_COLUMNS, columns)[2], "id", columns) is None
    ):
        return _read_udlf(file)
    return read_table(file, ITEM_COLUMNS, columns)


def _read_udlf(file: File) -> Records:
    """A name on each line, or name:class on each line."""
    lines = pc.utf8_trim_whitespace(pa.chunked_array([list(read_lines(file))], pa.string()))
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
