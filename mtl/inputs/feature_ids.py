"""The ids that the files of a descriptor carry."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.ids import check_ids, cleaned_ids
from mtl.inputs.parts import IdReader, Matrix, Part
from mtl.inputs.spread import Share, Spread, shares_of
from mtl.inputs.table_part import TablePart
from mtl.model import Array, Texts
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange


def spread_ids(work: Workspace, parts: Sequence[Part]) -> Spread:
    """A table that does not state its rows learns them here, which spares it a pass."""
    exchange, readers = Exchange(work, resumes=True), [part.ids() for part in parts]
    found, shares = iter(work.map(partial(_read, exchange), [read for some in readers for read in some])), []
    for part, some in zip(parts, readers, strict=True):
        shares += (own := [share for read in islice(found, len(some)) for share in read])
        if some and isinstance(part, TablePart) and part.rows is None:
            part.rows = sum(share.rows for share in own)
    return Spread(work, exchange, shares)


def stored_ids(matrix: Matrix, ids: Spread) -> Texts | None:
    """Checked. Doubtful ones come as they are, unless they only count the rows."""
    if bare := [part for part in matrix.parts if not part.ids()]:
        if len(bare) == len(matrix.parts):
            return None
        raise InputError(f"{bare[0].header.name}: has no ids, but other parts of {matrix.name} have")
    if len(ids) != matrix.shape[0]:
        raise InputError(f"{matrix.name}: has {len(ids):,} ids for {matrix.shape[0]:,} rows", "is it damaged?")
    header = matrix.parts[0].header
    if header.doubt:
        numbers = ids.vector(_numbers)
        counts_rows = ((np.diff(numbers, prepend=-1) == 1) | (numbers == 0)).all()  # begun anew in any part
        return None if counts_rows else ids.stored("doubt")
    ids = ids if header.verbatim else cleaned_ids(ids, matrix.place)
    check_ids(ids, matrix.place)
    return ids.stored("ids")


def _read(exchange: Exchange, read: IdReader) -> list[Share]:
    return [share for [share] in shares_of(exchange, ([batch] for batch in read()))]


def _numbers(column: pa.ChunkedArray) -> Array:
    return pc.if_else(pc.match_substring_regex(column, r"^\d{1,10}$"), column, "-1").cast(pa.int64()).to_numpy()
