"""The items that a query is confined to, such as one store's stock."""

import logging
from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.inputs.records import read_records, read_table
from mtl.inputs.sources import locate
from mtl.inputs.texts import TEXT, from_texts
from mtl.model import Array, Texts

log = logging.getLogger("mtl")


def read_ids(url: str, columns: Columns) -> list[str]:
    """The ids of a table, from the column that holds them among the items."""
    records = read_records(locate(url, "--among"), partial(read_table, roles=("id",), columns=columns))
    return records.columns["id"].to_pylist()


def marked(ids: Texts, wanted: Iterable[str]) -> Array:
    """Whether each of `ids` is wanted. Unknown ids are passed over, as a stock list may be newer than the index."""
    given = pa.array(map(str, wanted), TEXT)
    is_wanted = pc.is_in(from_texts(ids), given).to_numpy()
    if len(given) and not is_wanted.any():
        example = given[0].as_py()
        log.warning("among: the index has none of these ids, such as %r; its own look like %r", example, ids[0])
    return is_wanted
