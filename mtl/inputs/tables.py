"""The one place that opens a table, whatever its source."""

from collections.abc import Sequence

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.files import File
from mtl.inputs.readers import ArrowReader, JsonReader, MemoryReader, ParquetReader, Reader
from mtl.inputs.roles import names_of, plain
from mtl.inputs.sheets import SheetReader


def open_table(source: File, roles: Sequence[str], columns: Columns, numeric: bool = False) -> Reader:
    """The roles' names show where a header is; a `numeric` table may have none."""
    if source.format == "memory":
        return MemoryReader(source)
    if source.format == "parquet":
        return ParquetReader(source)
    if source.format == "arrow":
        return ArrowReader(source)
    if source.format == "json":
        return JsonReader(source, whole=not numeric)
    if source.format not in ("csv", "text"):
        raise InputError(f"{source.name}: must be a table: Parquet, Arrow, CSV, TSV, JSON Lines or a data frame")
    return SheetReader(source, {plain(name) for role in roles for name in names_of(role, columns)}, numeric)
