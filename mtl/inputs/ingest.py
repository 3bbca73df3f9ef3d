"""Users' features, matrices and ranked lists to checked tables, a block at a time."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import checks
from mtl.inputs.matrices import open_matrix, read_ids
from mtl.inputs.parts import BlockReader, Matrix
from mtl.inputs.sources import Source
from mtl.model import Array, Column, Table, Texts
from mtl.runtime.workspace import RowTask, Workspace, block_rows

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Ingested:
    """One descriptor in the order of its files."""

    values: Table
    ids: Texts | None = None
    invalid: tuple[int, ...] = ()  # rows that hold zeros in place of what the file had
    names: Texts | None = None  # of the features, where each has a column


def ingest_features(work: Workspace, source: Source, columns: Columns, max_invalid_rows: int) -> Ingested:
    matrix = open_matrix(source, "features", columns)
    ids = read_ids(matrix)
    if (names := matrix.parts[0].header.columns) and ids is None:
        log.info("%s: has no id column, so its rows go by position; features begin with %r", source.name, names[0])
    reader, values = _plan(matrix, checks.stored_dtype(matrix.dtype))
    flags = {"invalid": Column(bool)} if max_invalid_rows else {}
    tables = _fill(work, source, reader, partial(_features, reader, max_invalid_rows), values=values, **flags)
    invalid = np.flatnonzero(tables[1][:]).tolist() if flags else []
    if len(invalid) > max_invalid_rows:
        raise InputError(
            f"{matrix.place(invalid[0])}: is the first of {len(invalid):,} rows with NaN, infinite or huge values, "
            f"and input.max_invalid_rows is {max_invalid_rows:,}"
        )
    return Ingested(tables[0], ids, tuple(invalid), Texts.of(names) if len(names) == matrix.shape[1] else None)


def ingest_matrix(work: Workspace, source: Source, kind: checks.Kind, columns: Columns) -> Ingested:
    matrix = open_matrix(source, kind, columns)
    reader, values = _plan(matrix, checks.stored_dtype(matrix.dtype) if kind == "distances" else np.dtype(float))
    table, far = _fill(work, source, reader, partial(_distances, reader, kind), values=values, far=Column(bool))
    checks.check_direction(source.name, kind, int(far[:].sum()), len(far))
    return Ingested(table)


def ingest_lists(work: Workspace, source: Source, columns: Columns, names: Texts | None) -> Ingested:
    reader, values = _plan(open_matrix(source, "lists", columns, names), np.dtype(np.int32))
    return Ingested(_fill(work, source, reader, partial(_lists, reader), values=values)[0])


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
        hint = f"more than input.max_invalid_rows = {max_invalid_rows:,} rows are invalid"
        raise InputError(
            f"{reader.matrix.place(rows.start + int(bad[0]))}: {checks.why_invalid(values[bad[0]])} "
            f"({hint if max_invalid_rows else 'input.max_invalid_rows can skip such rows'})"
        )
    values[bad] = 0
    return (values, np.isin(np.arange(len(values)), bad)) if max_invalid_rows else (values,)


def _distances(reader: BlockReader, kind: checks.Kind, rows: slice) -> tuple[Array, ...]:
    values = checks.checked_distances(reader.read(rows), kind, lambda row: reader.matrix.place(rows.start + row))
    return values, checks.far_from_themselves(values, rows.start)


def _lists(reader: BlockReader, rows: slice) -> tuple[Array, ...]:
    matrix = reader.matrix
    return (
        checks.checked_lists(reader.read(rows), rows.start, matrix.shape[0], lambda r: matrix.place(rows.start + r)),
    )


def _take(values: Table, wanted: Table, rows: slice) -> tuple[Array, ...]:
    return (values.take(wanted[rows], axis=0),)
