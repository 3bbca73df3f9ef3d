"""Users' features, matrices and ranked lists to checked tables, a block at a time."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import checks, content
from mtl.inputs.formats import TABLES
from mtl.inputs.given_arrays import map_rows
from mtl.inputs.matrices import open_matrix, open_with_ids
from mtl.inputs.parts import BlockReader, Matrix, batch_rows
from mtl.inputs.short_lists import check_padding, complete_lists
from mtl.inputs.sources import Source
from mtl.model import Array, Column, Table, Texts
from mtl.runtime.on_client import on_client
from mtl.runtime.shuffle import shuffle
from mtl.runtime.workspace import Workspace, block_rows

log = logging.getLogger("mtl")
SKETCH = Column(np.float64)
Check = Callable[[Matrix, Array, slice], tuple[Array, ...]]  # from some rows as they were given to what is stored


@dataclass(frozen=True)
class Ingested:
    """One descriptor in the order of its files."""

    values: Table
    ids: Texts | None = None
    invalid: tuple[int, ...] = ()  # rows that hold zeros in place of what the file had
    names: Texts | None = None  # of the features, where each has a column
    doubt: tuple[str, Texts] | None = None  # a column that may hold ids, though nothing says so
    fillers: Table | None = None  # as `Catalogue.blocked`: what was put into short lists only to fill them


def ingest_features(work: Workspace, source: Source, columns: Columns, max_invalid_rows: int) -> Ingested:
    matrix, ids = open_with_ids(work, source, "features", columns)
    header = matrix.parts[0].header
    ids, doubt = (None, ids and (header.doubt, ids)) if header.doubt else (ids, None)
    if ids is None and source.format in TABLES and source.files[0].partitions:
        raise InputError(
            f"{source.name}: is split into partitions, which loses the order of rows, and has no id column"
        )
    if header.columns and ids is None:
        log.info("%s: has no id column, so its rows go by position", source.name)
    check = partial(_features, max_invalid_rows)
    table, sketch = _fill(work, source, matrix, check, checks.stored_dtype(matrix.dtype), sketch=SKETCH)
    sketch = sketch[:]
    invalid = np.flatnonzero(np.isnan(sketch)).tolist()
    if len(invalid) > max_invalid_rows:
        raise InputError(
            f"{matrix.place(invalid[0])}: is the first of {len(invalid):,} rows with NaN, infinite or huge values, "
            f"and input.max_invalid_rows is {max_invalid_rows:,}"
        )
    content.check_content(sketch, matrix.place)
    if source.format in (*TABLES, "text"):
        content.check_no_total_row(table, sketch, ids if source.format == "csv" else None, matrix.place)
    if header.guessed:
        rows = slice(0, min(len(table), max(batch_rows(table.shape[1]), content.MIN_ROWS), content.SAMPLE_ROWS))
        content.check_columns(source.name, table[rows][~np.isnan(sketch[rows])], header.guessed)
    return Ingested(table, ids, tuple(invalid), Texts.of(header.columns) if header.columns else None, doubt or None)


def ingest_matrix(work: Workspace, source: Source, kind: checks.Kind, columns: Columns) -> Ingested:
    matrix = open_matrix(source, kind, columns)
    dtype = checks.stored_dtype(matrix.dtype) if kind == "distances" else np.dtype(float)
    table, far, sketch = _fill(work, source, matrix, partial(_distances, kind), dtype, far=Column(bool), sketch=SKETCH)
    content.check_content(sketch[:], matrix.place)
    checks.check_direction(source.name, kind, int(far[:].sum()), len(far))
    return Ingested(table)


def ingest_lists(work: Workspace, source: Source, columns: Columns, names: Texts | None) -> Ingested:
    matrix, ids = open_with_ids(work, source, "lists", columns, names)
    table, lengths, sketch = _fill(work, source, matrix, _lists, np.int32, lengths=Column(np.int32), sketch=SKETCH)
    content.check_content(sketch[:], matrix.place)
    lengths = lengths[:]
    if lengths.min() == matrix.shape[1]:
        return Ingested(table, ids)
    width = check_padding(source.name, lengths)
    table, related = work.fill(
        partial(complete_lists, table, width), len(table), lists=Column(np.int32, width), related=Column(np.int32)
    )
    related = related[:]
    rows = np.flatnonzero(related < width)
    pairs = (rows[:, None] << 32 | table.take(rows, axis=0))[np.arange(width) >= related[rows, None]]
    return Ingested(table, ids, fillers=np.sort(pairs) if len(pairs) else None)


def take_rows(work: Workspace, values: Table, rows: Table) -> Ingested:
    """Features in another order, or without some rows."""
    return Ingested(shuffle(work, "values", values, rows[:]))


def _fill(
    work: Workspace, source: Source, matrix: Matrix, check: Check, dtype: DTypeLike, **others: Column
) -> tuple[Table, ...]:
    """The values and the other tables that `check` gives for each block."""
    count, columns = matrix.shape[0], {"values": Column(dtype, matrix.shape[1]), **others}
    step = block_rows(count, columns["values"].row_bytes)
    if isinstance(source.data, da.Array):
        return work.store(map_rows(work.runner, source.data, step, partial(check, matrix)), **columns)
    reader = BlockReader(matrix, step)
    with on_client(work, source.data is not None):
        tables = work.fill(partial(_read_block, reader, check), count, step, reader.spans, **columns)
    source.check_unchanged()
    return tables


def _read_block(reader: BlockReader, check: Check, rows: slice) -> tuple[Array, ...]:
    return check(reader.matrix, reader.read(rows), rows)


def _features(max_invalid_rows: int, matrix: Matrix, values: Array, rows: slice) -> tuple[Array, ...]:
    bad = checks.invalid_rows(values)
    if len(bad) > max_invalid_rows:
        cause = checks.why_invalid(values[bad[0]], matrix.parts[0].header.columns)
        hint = f"more than input.max_invalid_rows = {max_invalid_rows:,} rows are invalid"
        raise InputError(
            f"{matrix.place(rows.start + int(bad[0]))}: {cause} "
            f"({hint if max_invalid_rows else 'input.max_invalid_rows can skip such rows'})"
        )
    if len(bad):
        values = values.copy()  # it may be the user's own
        values[bad] = 0
    sketch = content.sketches(values)
    sketch[bad] = np.nan
    return values, sketch


def _distances(kind: checks.Kind, matrix: Matrix, given: Array, rows: slice) -> tuple[Array, ...]:
    values = checks.checked_distances(given, kind, lambda row: matrix.place(rows.start + row))
    return values, checks.far_from_themselves(values, rows.start), content.matrix_sketches(values, rows.start)


def _lists(matrix: Matrix, given: Array, rows: slice) -> tuple[Array, ...]:
    lists = checks.checked_lists(given, rows.start, matrix.shape[0], lambda row: matrix.place(rows.start + row))
    return lists, (lists >= 0).sum(axis=1, dtype=np.int32), content.sketches(given)
