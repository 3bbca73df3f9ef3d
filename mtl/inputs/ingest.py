"""Users' features, matrices and ranked lists to checked tables, a block at a time."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import checks, content
from mtl.inputs.formats import TABLES
from mtl.inputs.matrices import open_matrix, read_ids
from mtl.inputs.parts import BlockReader, Matrix, batch_rows
from mtl.inputs.short_lists import check_padding, complete_lists
from mtl.inputs.sources import Source
from mtl.model import Array, Column, Table, Texts
from mtl.runtime.workspace import RowTask, Workspace, block_rows

log = logging.getLogger("mtl")
SKETCH = Column(np.float64)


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
    matrix = open_matrix(source, "features", columns)
    header, ids = matrix.parts[0].header, read_ids(matrix)
    ids, doubt = (None, ids and (header.doubt, ids)) if header.doubt else (ids, None)
    if ids is None and source.format in TABLES and source.files[0].partitions:
        raise InputError(
            f"{source.name}: is split into partitions, which loses the order of rows, and has no id column"
        )
    if header.columns and ids is None:
        log.info("%s: has no id column, so its rows go by position", source.name)
    reader, values = _plan(matrix, checks.stored_dtype(matrix.dtype))
    table, sketch = _fill(
        work, source, reader, partial(_features, reader, max_invalid_rows), values=values, sketch=SKETCH
    )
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
    reader, values = _plan(matrix, checks.stored_dtype(matrix.dtype) if kind == "distances" else np.dtype(float))
    task = partial(_distances, reader, kind)
    table, far, sketch = _fill(work, source, reader, task, values=values, far=Column(bool), sketch=SKETCH)
    content.check_content(sketch[:], matrix.place)
    checks.check_direction(source.name, kind, int(far[:].sum()), len(far))
    return Ingested(table)


def ingest_lists(work: Workspace, source: Source, columns: Columns, names: Texts | None) -> Ingested:
    matrix = open_matrix(source, "lists", columns, names)
    ids = None if matrix.parts[0].header.doubt else read_ids(matrix)
    reader, values = _plan(matrix, np.dtype(np.int32))
    task = partial(_lists, reader)
    table, lengths, sketch = _fill(work, source, reader, task, values=values, lengths=Column(np.int32), sketch=SKETCH)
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
    task = partial(_take, values, work.put("rows", rows[:]))
    return Ingested(work.fill(task, len(rows), values=Column(values.dtype, values.shape[1]))[0])


def _plan(matrix: Matrix, dtype: np.dtype) -> tuple[BlockReader, Column]:
    column = Column(dtype, matrix.shape[1])
    return BlockReader(matrix, block_rows(matrix.shape[0], column.row_bytes)), column


def _fill(work: Workspace, source: Source, reader: BlockReader, task: RowTask, **columns: Column) -> tuple[Table, ...]:
    tables = work.fill(task, reader.matrix.shape[0], reader.step, reader.spans, **columns)
    source.check_unchanged()
    return tables


def _features(reader: BlockReader, max_invalid_rows: int, rows: slice) -> tuple[Array, ...]:
    values = reader.read(rows)
    bad = checks.invalid_rows(values)
    if len(bad) > max_invalid_rows:
        cause = checks.why_invalid(values[bad[0]], reader.matrix.parts[0].header.columns)
        hint = f"more than input.max_invalid_rows = {max_invalid_rows:,} rows are invalid"
        raise InputError(
            f"{reader.matrix.place(rows.start + int(bad[0]))}: {cause} "
            f"({hint if max_invalid_rows else 'input.max_invalid_rows can skip such rows'})"
        )
    values[bad] = 0
    sketch = content.sketches(values)
    sketch[bad] = np.nan
    return values, sketch


def _distances(reader: BlockReader, kind: checks.Kind, rows: slice) -> tuple[Array, ...]:
    values = checks.checked_distances(reader.read(rows), kind, lambda row: reader.matrix.place(rows.start + row))
    return values, checks.far_from_themselves(values, rows.start), content.matrix_sketches(values, rows.start)


def _lists(reader: BlockReader, rows: slice) -> tuple[Array, ...]:
    matrix, given = reader.matrix, reader.read(rows)
    lists = checks.checked_lists(given, rows.start, matrix.shape[0], lambda row: matrix.place(rows.start + row))
    return lists, (lists >= 0).sum(axis=1, dtype=np.int32), content.sketches(given)


def _take(values: Table, wanted: Table, rows: slice) -> tuple[Array, ...]:
    return (values.take(wanted[rows], axis=0),)
