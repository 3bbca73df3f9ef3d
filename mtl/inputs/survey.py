"""What a plan can know of the tables without reading them: their columns, and how many pins there are."""

from mtl.config import Columns, Input
from mtl.inputs.files import File
from mtl.inputs.formats import decompressed
from mtl.inputs.items import roles_in
from mtl.inputs.matching import pair_files
from mtl.inputs.pin_files import pin_files
from mtl.inputs.sources import Location, locate
from mtl.inputs.tables import open_table

SAMPLE_FILES, SAMPLE_BYTES = 8, 1 << 22


def check_tables(given: Input) -> None:
    """Refuse any file of items, pairs or pins that lacks a column."""
    for file in locate(given.items, "input.items").data_files if given.items else ():
        roles_in(file, given.columns)
    pairs = {"input.blocked": given.blocked, "input.featured": given.featured}
    tables = [pair_files(locate(table, name), given.columns) for name, table in pairs.items() if table]
    if given.pins:
        timed = bool(given.window_days or given.half_life_days)
        tables.append(pin_files(locate(given.pins, "input.pins"), given.columns, timed))
    for files in tables:
        for stretch in files.stretches:
            files.open(stretch)


def has_rules(items: Location, columns: Columns) -> bool:
    return bool(roles_in(items.data_files[0], columns) & {"eligible", "group", "scope"})


def count_rows(location: Location) -> int:
    """Exact for a few files that are Parquet or small. Otherwise, the rest is taken to be as dense as a sample."""
    by_kind: dict[tuple[str, str | None], list[File]] = {}
    for file in filter(lambda file: file.size, location.files):
        by_kind.setdefault((file.format, file.compression), []).append(file)
    rows = 0.0
    for files in by_kind.values():
        sample = sorted(files, key=lambda file: -file.size)[:: -(-len(files) // SAMPLE_FILES)]
        rows += sum(map(_rows_in, sample)) * sum(file.size for file in files) / sum(file.size for file in sample)
    return round(rows)


def _rows_in(file: File) -> float:
    if file.format not in ("csv", "text", "json"):
        reader = open_table(file, (), Columns())
        return sum(len(batch[0]) for batch in reader.batches([0])) if reader.rows is None else reader.rows
    with file.open(raw=True) as stored:
        text = decompressed(file.name, stored, file.compression).read(SAMPLE_BYTES)
        share = stored.tell() / file.size if len(text) == SAMPLE_BYTES else 1
    lines = (text.count(b"\n") or text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))
    return lines / share - (file.format != "json")
