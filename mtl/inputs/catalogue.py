"""The items and their pins. Arrow is imported only when there is a table to read or ids to match."""

import numpy as np

from mtl.config import Columns
from mtl.inputs.sources import Source
from mtl.model import Catalogue, Pins, Table, Texts
from mtl.runtime.workspace import Workspace


def ingest_items(work: Workspace, source: Source, columns: Columns) -> tuple[Catalogue, str]:
    from mtl.inputs.items import read_listing

    return read_listing(source, columns)


def ingest_pins(
    work: Workspace,
    source: Source,
    ids: Texts,
    columns: Columns,
    board_scope: str | None,
    window_days: float | None,
    half_life_days: float | None,
) -> Pins:
    from mtl.inputs.pins import read_pins

    return read_pins(source, ids, columns, board_scope, window_days, half_life_days)


def ingest_blocked(work: Workspace, source: Source, ids: Texts, columns: Columns) -> Table | None:
    from mtl.inputs.items import read_blocked

    pairs = read_blocked(source, ids, columns)
    return pairs if len(pairs) else None


def merge_pairs(work: Workspace, some: Table | None, others: Table) -> Table:
    return others[:] if some is None else np.union1d(some[:], others[:])


def number_items(work: Workspace, count: int) -> Catalogue:
    """The ids "0", "1" and so on."""
    padded = np.arange(count).astype(f"S{len(str(count))}")
    data = padded.view(np.uint8)
    offsets = np.concatenate([[0], np.cumsum(np.strings.str_len(padded))], dtype=np.int64)
    return Catalogue(Texts(data[data != 0], offsets), np.argsort(padded, kind="stable").astype(np.int32))


def arrange_items(work: Workspace, items: Catalogue | None, ids: Texts, skipped: list[int]) -> Catalogue:
    """The catalogue of these ids, without the skipped rows."""
    from mtl.inputs.ids import from_texts
    from mtl.inputs.items import arrange, catalogue_of

    kept = from_texts(ids).take(np.delete(np.arange(len(ids)), skipped))
    return catalogue_of({"id": kept}) if items is None else arrange(items, kept)
