"""A table of any format as batches of Arrow columns. `tables.open_table` chooses the reader."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import Any

import pyarrow as pa

from mtl.errors import InputError
from mtl.inputs.files import File, reading
from mtl.inputs.formats import not_read
from mtl.inputs.ids import plain_values
from mtl.inputs.lines import read_blocks, read_lines
from mtl.inputs.roles import NO_NAME

Batch = list[pa.Array]
BATCH_ROWS, HEAD_ROWS = 1 << 17, 64
READ_BUFFER_BYTES = 1 << 23  # shared between the columns
LARGE_GROUP_BYTES = 1 << 26


class Reader:
    """Columns go by position, since names can repeat. It is small and picklable, so that a task can carry it."""

    file: File
    has_header, delimiter = True, ""
    rows: int | None = None  # where the file states it
    starts: Sequence[int] = (0,)  # of the groups of rows that can be read on their own
    large_groups: frozenset[int] = frozenset()
    keeps_gaps = False  # whether an empty row between others counts as a row

    def __init__(self, name: str, schema: pa.Schema, partitions: Sequence[tuple[str, str]] = ()) -> None:
        self.name, self.names = name, list(schema.names)
        self.types = [plain_values(pa.nulls(0, kind)).type if _is_wrapped(kind) else kind for kind in schema.types]
        self.stored = len(self.names)
        # Columns that are not stored: a partition's value, and pandas' index where it is a range.
        implied: dict[str, str | range] = {column: value for column, value in partitions if column not in self.names}
        index = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
        for level in index:
            if isinstance(level, dict) and level.get("name") and level["name"] not in self.names:
                numbers = range(level["start"], level["stop"], level["step"])
                implied |= {str(level["name"]): numbers} if len(numbers) == self.rows else {}
        self.implied = list(implied.values())
        self.names += implied
        self.types += [pa.int64() if isinstance(value, range) else pa.string() for value in self.implied]
        levels = [str(level["name"]) if isinstance(level, dict) else level for level in index]
        self.index = [at for at, name in enumerate(self.names) if name in levels or NO_NAME.fullmatch(name)]

    def batches(self, wanted: Sequence[int], group: int | None = None, size: int = BATCH_ROWS) -> Iterator[Batch]:
        """The wanted columns of one group of rows, or of all, about `size` rows at a time."""
        stored, first = self._stored(wanted), self.starts[group or 0]
        for batch in self._read(stored, group, size):
            found, count = dict(zip(stored, map(plain_values, batch), strict=True)), len(batch[0])
            if count:
                yield [found[at] if at in found else self._implied(at, first, count) for at in wanted]
            first += count

    def head(self, wanted: Sequence[int]) -> Batch:
        """The first few rows."""
        batch = next(self.batches(wanted, size=HEAD_ROWS), None) if wanted else None
        return [column[:HEAD_ROWS] for column in batch] if batch else [pa.nulls(0, self.types[at]) for at in wanted]

    def place(self, row: int, wanted: Sequence[int]) -> str:
        """Where a row of `batches(wanted)` is. It may read the file again, so it is for messages only."""
        return f"{self.name}, row {row}"

    def _stored(self, wanted: Sequence[int]) -> list[int]:
        return [at for at in dict.fromkeys(wanted) if at < self.stored] or [0]

    def _implied(self, position: int, first: int, count: int) -> pa.Array:
        value = self.implied[position - self.stored]
        return pa.array(value[first : first + count]) if isinstance(value, range) else pa.repeat(value, count)

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        raise NotImplementedError


def _is_wrapped(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.DictionaryType | pa.BaseExtensionType) or kind in (pa.string_view(), pa.binary_view())


def _in_pieces(batch: pa.RecordBatch, wanted: list[int], size: int) -> Iterator[Batch]:
    return ([batch.column(at)[first : first + size] for at in wanted] for first in range(0, len(batch), size))


class MemoryReader(Reader):
    def __init__(self, file: File) -> None:
        self.file, self.table, self.rows = file, file.data, len(file.data)
        self.starts = range(0, max(len(file.data), 1), BATCH_ROWS)
        super().__init__(file.name, self.table.schema)

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        table = self.table if group is None else self.table.slice(self.starts[group], BATCH_ROWS)
        for batch in table.to_batches():
            yield from _in_pieces(batch, wanted, size)


class ParquetReader(Reader):
    def __init__(self, file: File) -> None:
        self.file = file
        with self._open(1) as parquet:
            groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
            *self.starts, self.rows = [0, *accumulate([group.num_rows for group in groups] or [0])]
            self.large_groups = frozenset(at for at, g in enumerate(groups) if g.total_byte_size > LARGE_GROUP_BYTES)
            super().__init__(file.name, parquet.schema_arrow, file.partitions)
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{file.name}: two columns have the same name")

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        names = [self.names[at] for at in wanted]
        with self._open(len(names)) as parquet:
            for number in range(parquet.num_row_groups) if group is None else [group]:
                for batch in parquet.iter_batches(size, [number], names, use_threads=False):
                    yield [batch[name] for name in names]

    @contextmanager
    def _open(self, columns: int) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        buffer = max(1 << 16, READ_BUFFER_BYTES // columns)
        with self.file.open() as stream, reading(self.file.name, pa.ArrowException, KeyError, AttributeError):
            yield ParquetFile(stream, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True)


class ArrowReader(Reader):
    """Arrow's file format, also called Feather, or its stream format."""

    def __init__(self, file: File) -> None:
        self.file = file
        with self._open() as (schema, _):
            super().__init__(file.name, schema, file.partitions)

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        with self._open() as (_, batches):
            for batch in batches:
                batch.validate(full=True)
                yield from _in_pieces(batch, wanted, size)

    @contextmanager
    def _open(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        with self.file.open() as stream, reading(self.file.name, pa.ArrowException):
            if stream.peek(6).startswith(b"ARROW1"):  # type: ignore[attr-defined]
                reader = pa.ipc.open_file(stream, options=options)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:
                reader = pa.ipc.open_stream(stream, options=options)
                yield reader.schema, iter(reader)


class JsonReader(Reader):
    """JSON Lines. Writers leave out a key whose value is null, so `whole` looks for keys beyond the first lines."""

    def __init__(self, file: File, whole: bool) -> None:
        self.file, self.texts = file, pa.schema([])
        first = "".join(islice(filter(str.strip, read_lines(file)), HEAD_ROWS))
        if first and not (first.lstrip().startswith("{") and first.partition("\n")[0].rstrip().endswith("}")):
            raise not_read(file.name, "does not hold one JSON object on each line")
        types: dict[str, pa.DataType] = {}
        for block in read_blocks(file) if whole else [first.encode()] * bool(first):
            for field in self._parse(block).schema:
                if pa.types.is_null(types.get(field.name, pa.null())):
                    # Arrow would rewrite a text that looks like a time.
                    types[field.name] = pa.string() if pa.types.is_timestamp(field.type) else field.type
        self.texts = pa.schema([(name, kind) for name, kind in types.items() if kind == pa.string()])
        super().__init__(file.name, pa.schema(types), file.partitions)

    def place(self, row: int, wanted: Sequence[int]) -> str:
        numbers = (number for number, line in enumerate(read_lines(self.file), 1) if line.strip())
        return f"{self.name}, line {next(islice(numbers, row, None), '?')}"

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        for table in map(self._parse, read_blocks(self.file)):
            names, present = (self.names[at] for at in wanted), set(table.column_names)
            yield [table[name].combine_chunks() if name in present else pa.nulls(len(table)) for name in names]

    def _parse(self, block: bytes) -> pa.Table:
        import pyarrow.json

        def parse(lines: bytes) -> pa.Table:
            options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            return pyarrow.json.read_json(
                pa.BufferReader(lines), options, pyarrow.json.ParseOptions(explicit_schema=self.texts)
            )

        try:
            try:
                return parse(block)
            except pa.ArrowInvalid:  # Python writes NaN, which JSON lacks
                rows = (json.loads(line, parse_constant=lambda _: None) for line in block.splitlines() if line.strip())
                return parse("\n".join(map(json.dumps, rows)).encode())
        except (pa.ArrowException, ValueError) as error:
            for number, line in enumerate(read_lines(self.file), 1):
                with reading(f"{self.file.name}, line {number}"):
                    json.loads(line.strip() or "{}")
            raise InputError(f"{self.file.name}: cannot be read: {str(error)[:300]}") from None
