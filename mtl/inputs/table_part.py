"""Features in a table: a column for each, or a vector in each cell. A file is streamed, never held whole."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Kind
from mtl.inputs.feature_columns import Layout, choose_columns, number_format
from mtl.inputs.files import File, reading
from mtl.inputs.ids import as_text
from mtl.inputs.numbers import NUMBER, parse_numbers, parse_vectors
from mtl.inputs.parts import ID_ROWS, Header, IdReader, batch_rows
from mtl.inputs.readers import Batch, Reader
from mtl.inputs.roles import find_all, item_roles
from mtl.inputs.tables import open_table
from mtl.model import spans

log = logging.getLogger("mtl")
TILE_COLUMNS = 16


def open_features(source: File, columns: Columns) -> Reader:
    return open_table(source, (*item_roles(columns), "item"), columns, numeric=True)


def table_parts(readers: Sequence[Reader], columns: Columns, kind: Kind) -> list["TablePart"]:
    """The largest file shows best what the columns hold. The others must have the same columns, in any order."""
    largest = max(readers, key=lambda reader: reader.file.size)
    layout = choose_columns(largest, columns, kind)
    used = {*layout.features, layout.id}
    if unused := [name for at, name in enumerate(layout.names) if at not in used and name]:
        log.info("%s: not using the columns %s as features", largest.name, ", ".join(unused[:12]))
    return [TablePart(reader, layout, largest.name) for reader in readers]


class TablePart:
    def __init__(self, reader: Reader, layout: Layout, model: str) -> None:
        self.reader, self.layout = reader, layout
        self.wanted = [*layout.features, *([] if layout.id is None else [layout.id])]
        if tuple(reader.names) != layout.names:
            found = find_all(reader.names, [layout.names[at] for at in self.wanted])
            others = not layout.chosen and not any(layout.widths) and len(reader.names) != len(layout.names)
            self.wanted = [at for at in found if at is not None]
            if others or len(set(self.wanted)) < len(found):
                raise InputError(f"{reader.name}: has other columns than {model}")
        self.features = self.wanted[: len(layout.features)]
        self.dtype, self.decimal = number_format(reader, self.features)
        reader.keeps_gaps = layout.id is None  # without ids, a dropped row would shift all that follow
        self.rows = reader.rows

    @cached_property
    def header(self) -> Header:
        """Where the file does not state its rows, one pass counts them, unless reading the ids has."""
        reader, layout = self.reader, self.layout
        rows = sum(len(batch[0]) for batch in reader.batches(self.wanted)) if self.rows is None else self.rows
        names = () if any(layout.widths) else tuple(layout.names[at] for at in layout.features)
        guessed = () if layout.chosen else tuple(f"column {name!r}" if reader.has_header else name for name in names)
        doubt = ""
        if layout.doubtful and layout.id is not None:
            doubt = repr(layout.names[layout.id] or f"column {layout.id + 1}")
        return Header(
            reader.name, rows, layout.width, self.dtype, reader.starts, names * reader.has_header, guessed, doubt
        )

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        bounds, every = [*self.reader.starts, self.header.rows], slice(0, len(self.features))
        for group in range(bisect_right(bounds, start) - 1, bisect_left(bounds, stop)):
            rows = slice(max(start, bounds[group]), min(stop, bounds[group + 1]))
            if group in self.reader.large_groups and len(self.features) > TILE_COLUMNS:
                yield from self._through_disk(group, rows)
            else:
                yield from self._stream(group, rows, every)

    def ids(self) -> list[IdReader]:
        if self.layout.id is None:
            return []
        groups, name = range(len(self.reader.starts)), self.layout.names[self.layout.id]
        step = max(1, len(groups) * ID_ROWS // (self.reader.rows or 1))
        return [partial(self._ids, name, groups[some]) for some in spans(len(groups), step)]

    def _ids(self, name: str, groups: range) -> Iterator[pa.ChunkedArray]:
        wanted = self.wanted if self.reader.delimiter else self.wanted[-1:]  # text's empty rows depend on all
        for batch in (batch for group in groups for batch in self.reader.batches(wanted, group)):
            yield as_text(batch[-1:], f"{self.reader.name}, column {name!r}")

    def place(self, row: int) -> str:
        return self.reader.place(row, self.wanted)

    def check_unchanged(self) -> None:
        self.reader.file.check_unchanged()

    def _stream(self, group: int, rows: slice, tile: slice) -> Iterator[np.ndarray]:
        first, widths = self.reader.starts[group], self.layout.widths[tile]
        wanted = self.wanted if self.reader.delimiter else self.features[tile]  # text's empty rows depend on all
        for batch in self.reader.batches(wanted, group, batch_rows(sum(max(1, width) for width in widths))):
            count, piece = len(batch[0]), slice(max(rows.start - first, 0), rows.stop - first)
            if first + count > rows.start:
                with reading(self.reader.name, pa.ArrowException, TypeError):
                    values = self._values([column[piece] for column in batch[: len(widths)]], first + piece.start, tile)
                yield values
            first += count
            if first >= rows.stop:
                return

    def _through_disk(self, group: int, rows: slice) -> Iterator[np.ndarray]:
        """Each open column holds megabytes of pages, so a few at a time are decoded into a temporary file."""
        dtype, tiles = self.dtype, []
        with TemporaryFile() as scratch:
            for tile in spans(len(self.features), TILE_COLUMNS):
                tiles.append((scratch.tell(), sum(max(1, width) for width in self.layout.widths[tile])))
                for values in self._stream(group, rows, tile):
                    scratch.write(np.ascontiguousarray(values).data)
            for piece in spans(rows.stop - rows.start, batch_rows(self.layout.width)):
                count, pieces = piece.stop - piece.start, []
                for offset, width in tiles:
                    scratch.seek(offset + piece.start * width * dtype.itemsize)
                    pieces.append(np.fromfile(scratch, dtype, count * width).reshape(count, width))
                yield np.hstack(pieces)

    def _values(self, batch: Batch, first: int, tile: slice) -> np.ndarray:
        """Nulls and empty lists become NaN."""
        count, widths, positions = len(batch[0]), self.layout.widths[tile], self.features[tile]
        if self.reader.delimiter and not any(widths) and len({column.type for column in batch}) == 1:
            numbers = parse_numbers(
                pa.concat_arrays(batch), partial(self._complain, first, count, positions), self.decimal
            )
            return numbers.astype(self.dtype, copy=False).reshape(-1, count).T
        stops = list(accumulate(max(1, width) for width in widths))
        values = np.empty((count, stops[-1]), self.dtype, "F" if len(widths) > 1 else "C")
        for column, at, width, stop in zip(batch, positions, widths, stops, strict=True):
            if width:
                name = self.reader.names[at]
                values[:, stop - width : stop] = parse_vectors(column, width, lambda r: self.place(first + r), name)
            else:
                values[:, stop - 1] = parse_numbers(column, partial(self._complain, first, count, [at]), self.decimal)
        return values

    def _complain(self, first: int, count: int, positions: Sequence[int], position: int, cell: str) -> str:
        column, row = divmod(position, count)
        name = self.reader.names[positions[column]]
        if NUMBER.fullmatch(cell):
            hint = f"The file's decimal mark is {self.decimal!r}; save it without thousands separators"
        else:
            hint = "If it is no feature, name it in input.columns.id, or list the others in input.columns.features"
        where = f"column {name!r}" if self.reader.has_header else name
        return f"{self.place(first + row)}: {cell!r} in {where} is not a number. {hint}"
