"""Features in Parquet: a column for each, or lists of them. A row group is streamed, never held whole."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import stored_dtype
from mtl.inputs.feature_columns import PANDAS_INDEX, choose_columns
from mtl.inputs.ids import as_text
from mtl.inputs.parts import Header, batch_rows
from mtl.inputs.sheets import plain
from mtl.inputs.sources import File, reading
from mtl.model import spans

READ_BUFFER_BYTES = 1 << 23  # shared between the columns
LARGE_GROUP_BYTES, TILE_COLUMNS = 1 << 26, 16


class ParquetPart:
    def __init__(self, file: File, columns: Columns) -> None:
        self.file, self.buffer_bytes = file, 1 << 16
        self.check_unchanged = file.check_unchanged
        with self._open() as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
            id_column, positions = choose_columns(file.name, schema.names, columns)
            fields = [schema.field(position) for position in positions]
            lists = [field for field in fields if _is_list(field.type)]
            if len(lists) > 1 and not columns.features:
                names = ", ".join(field.name for field in lists)
                raise InputError(
                    f"{file.name}: has several columns of lists ({names}); choose with input.columns.features"
                )
            fields = fields if columns.features else lists or fields  # beside a vector, other columns describe the item
            self.widths = {field.name: self._width(parquet, field) for field in fields}
            dtype = np.result_type(*{self._dtype(field) for field in fields})
            sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        if len(self.widths) < len(fields):
            raise InputError(f"{file.name}: two columns of features have the same name")
        text_index = (f.name for f in schema if plain(f.name) in PANDAS_INDEX and "string" in str(f.type))
        self.id_name = next(text_index, None) if id_column is None else schema.names[id_column]
        self.buffer_bytes = max(self.buffer_bytes, READ_BUFFER_BYTES // len(fields))
        starts, width = [0, *accumulate(sizes)][:-1], sum(self.widths.values())
        self.header = Header(file.name, sum(sizes), width, dtype, starts, tuple(self.widths))

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        bounds, names = [*self.header.starts, self.header.rows], list(self.widths)
        with self._open() as parquet:
            for group in range(bisect_right(bounds, start) - 1, bisect_left(bounds, stop)):
                rows = slice(max(start, bounds[group]), min(stop, bounds[group + 1]))
                large = parquet.metadata.row_group(group).total_byte_size > LARGE_GROUP_BYTES
                read = self._through_disk if large and len(names) > TILE_COLUMNS else self._stream
                yield from read(parquet, group, rows, names)

    def ids(self) -> pa.ChunkedArray | None:
        if self.id_name is None:
            return None
        with self._open() as parquet:
            return as_text(parquet.read([self.id_name], use_threads=False)[0], f"{self.file.name}, {self.id_name}")

    def place(self, row: int) -> str:
        return f"{self.file.name}, row {row}"

    @contextmanager
    def _open(self) -> Iterator[ParquetFile]:
        with self.file.open() as stream, reading(self.file.name, pa.ArrowException):
            yield ParquetFile(stream, buffer_size=self.buffer_bytes, pre_buffer=False, page_checksum_verification=True)

    def _dtype(self, field: pa.Field) -> np.dtype:
        kind = field.type.value_type if _is_list(field.type) else field.type
        if pa.types.is_decimal(kind):
            return np.dtype(np.float64)
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
            raise InputError(
                f"{self.file.name}: column {field.name!r} holds {field.type}, not numbers. Name it in "
                "input.columns.id if it is the id, or list the features in input.columns.features"
            )
        return stored_dtype(pa.array([], kind).to_numpy(zero_copy_only=False).dtype)

    def _width(self, parquet: ParquetFile, field: pa.Field) -> int:
        if not _is_list(field.type):
            return 1
        for batch in parquet.iter_batches(16, columns=[field.name], use_threads=False):
            lengths = pc.list_value_length(batch[0]).fill_null(0).to_numpy()
            if lengths.any():
                return int(np.bincount(lengths[lengths > 0]).argmax())
        return 0

    def _stream(self, parquet: ParquetFile, group: int, rows: slice, names: list[str]) -> Iterator[np.ndarray]:
        first, size = self.header.starts[group], batch_rows(sum(self.widths[name] for name in names))
        for batch in parquet.iter_batches(size, [group], names, use_threads=False):
            if first + len(batch) > rows.start:
                yield self._values(batch[max(rows.start - first, 0) : rows.stop - first], max(first, rows.start))
            first += len(batch)
            if first >= rows.stop:
                return

    def _through_disk(self, parquet: ParquetFile, group: int, rows: slice, names: list[str]) -> Iterator[np.ndarray]:
        """Each open column holds megabytes of pages, so a few at a time are decoded into a temporary file."""
        dtype, tiles = self.header.dtype, []
        with TemporaryFile() as scratch:
            for tile in spans(len(names), TILE_COLUMNS):
                tiles.append((scratch.tell(), sum(self.widths[name] for name in names[tile])))
                for values in self._stream(parquet, group, rows, names[tile]):
                    scratch.write(np.ascontiguousarray(values).data)
            for piece in spans(rows.stop - rows.start, batch_rows(self.header.width)):
                count, pieces = piece.stop - piece.start, []
                for offset, width in tiles:
                    scratch.seek(offset + piece.start * width * dtype.itemsize)
                    pieces.append(np.fromfile(scratch, dtype, count * width).reshape(count, width))
                yield np.hstack(pieces)

    def _values(self, batch: pa.RecordBatch, first_row: int) -> np.ndarray:
        """Nulls and empty lists become NaN."""
        kind = pa.from_numpy_dtype(self.header.dtype)
        widths = {name: self.widths[name] for name in batch.schema.names}
        values = np.empty((len(batch), sum(widths.values())), self.header.dtype, "F" if len(widths) > 1 else "C")
        for (name, width), stop in zip(widths.items(), accumulate(widths.values()), strict=True):
            column, present = batch[name], slice(None)
            if _is_list(column.type):
                lengths = pc.list_value_length(column).fill_null(0).to_numpy()
                if len(wrong := np.flatnonzero((lengths != width) & (lengths != 0))):
                    place = self.place(first_row + int(wrong[0]))
                    raise InputError(f"{place}: {name} has {lengths[wrong[0]]} values, where other rows have {width}")
                if not lengths.all():
                    values[:, stop - width : stop], present = np.nan, lengths > 0
                column = column.flatten()
            numbers = column.cast(kind, safe=False).to_numpy(zero_copy_only=False)
            values[present, stop - width : stop] = numbers.reshape(-1, width)
        return values


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
