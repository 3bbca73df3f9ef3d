"""Another system's lists, from a table of item, rank and neighbor."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.ids import check_overlap, find, from_texts
from mtl.inputs.numbers import parse_numbers
from mtl.inputs.records import Records, read_records, read_table
from mtl.inputs.sources import Location
from mtl.model import Array, Texts

ROLES = ("item", "rank", "neighbor")
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class OtherLists:
    """Lists of any lengths, one after the other. -1 is a neighbour that is unknown or repeated, and so a miss."""

    starts: Array
    neighbors: Array

    @property
    def longest(self) -> int:
        return int(np.diff(self.starts).max())

    def of(self, queries: Array, top: int) -> Array:
        """Each query's first neighbours, padded with -1."""
        places = self.starts[queries, None] + np.arange(top)
        return np.where(places < self.starts[queries + 1, None], self.neighbors.take(places, mode="clip"), -1)


def read_other_lists(location: Location, ids: Texts, columns: Columns) -> OtherLists:
    """Ranks only give the order. An item that lists itself loses no place by it."""
    records = read_records(location, partial(read_table, roles=ROLES, columns=columns, required=ROLES))
    if not len(records):
        raise InputError(f"{location.name}: has no lists")
    item, neighbor = (_rows(location.name, records, role, ids) for role in ("item", "neighbor"))
    rank, rows = _ranks(records), np.flatnonzero((item >= 0) & (item != neighbor))
    if not len(rows):
        raise InputError(f"{location.name}: lists each item only as its own neighbour")
    rows = rows[np.lexsort((rank[rows], item[rows]))]
    item, neighbor = item[rows].astype(np.int64), neighbor[rows]
    if len(tied := np.flatnonzero((np.diff(item) == 0) & (np.diff(rank[rows]) == 0))):
        first, second = rows[tied[0] : tied[0] + 2].tolist()
        cause = f"item {ids[int(item[tied[0]])]!r} has rank {rank[first]:g} again (first at {records.place(first)})"
        raise InputError(f"{records.place(second)}: {cause}", "give one list for each item, without ties")
    firsts = np.unique(item * (len(ids) + 1) + neighbor, return_index=True)[1]
    distinct = np.full(len(rows), -1, np.int32)
    distinct[firsts] = neighbor[firsts]
    return OtherLists(np.searchsorted(item, np.arange(len(ids) + 1)), distinct)


def _rows(name: str, records: Records, role: str, ids: Texts) -> Array:
    wanted, known = records.columns[role], from_texts(ids)
    rows = find(wanted, known)
    check_overlap(f"{name}, column {role!r}", wanted, rows, known, "the index", len(rows))
    if unknown := int((rows < 0).sum()):
        place = records.place(int(rows.argmin()))
        log.warning("%s: %s rows have an unknown %s, the first at %s", name, f"{unknown:,}", role, place)
    return rows


def _ranks(records: Records) -> Array:
    cells = records.columns["rank"].combine_chunks()
    ranks = parse_numbers(cells, lambda row, cell: f"{records.place(row)}: the rank {cell!r} is not a number")
    if len(bad := np.flatnonzero(~np.isfinite(ranks) | (ranks < 0) | (ranks != np.floor(ranks)))):
        cause = f"{records.place(int(bad[0]))}: the rank {cells[int(bad[0])].as_py()!r} is not a place in a list"
        raise InputError(cause, "ranks are whole numbers, lowest first, and not scores")
    return ranks
