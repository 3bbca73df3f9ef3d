"""Features that are read whole, such as those of new items, with their columns matched to an index's by name."""

from typing import Any

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import invalid_rows, stored_dtype, why_invalid
from mtl.inputs.formats import TABLES
from mtl.inputs.matrices import open_matrix, read_ids
from mtl.inputs.parts import BlockReader
from mtl.inputs.roles import find_all
from mtl.inputs.sources import is_table, locate
from mtl.model import Texts


def features_by_name(features: Any, names: Texts | None, columns: Columns | None = None) -> Any:
    """A pandas, polars or Arrow table as an array whose columns are the index's `names`. Anything else is unchanged."""
    return read_features(features, columns, names)[0] if is_table(features) else features


def read_features(
    url: str | Any, columns: Columns | None = None, names: Texts | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """A file or table of features, and the file's ids if it has any."""
    location, columns = locate(url, "new items"), columns or Columns()
    if location.format in TABLES:
        from mtl.inputs.table_part import open_features

        columns = _choosing(open_features(location.data_files[0], columns), names, columns)
    matrix = open_matrix(location, "features", columns)
    ids = None if is_table(url) else read_ids(matrix)
    values = BlockReader(matrix, matrix.shape[0]).read(slice(0, matrix.shape[0]))
    if len(bad := invalid_rows(values)):
        raise InputError(f"{matrix.place(int(bad[0]))}: {why_invalid(values[bad[0]])}")
    return np.ascontiguousarray(values, stored_dtype(values.dtype)), None if ids is None else ids.tolist()


def _choosing(reader: Any, names: Texts | None, columns: Columns) -> Columns:
    """Columns go by position only if they have no names of their own: vectors, or 0, 1, 2 ..."""
    from mtl.inputs.feature_columns import choose_columns

    wanted = tuple(names.tolist()) if names else columns.features
    found = find_all(reader.names, wanted)
    if wanted and None not in found:
        return columns.model_copy(update={"features": wanted})
    columns = columns.model_copy(update={"features": ()})
    layout = choose_columns(reader, columns)
    own = [layout.names[at].removeprefix("column_") for at in layout.features]
    if wanted and reader.has_header and not any(layout.widths) and own != list(map(str, range(len(own)))):
        raise InputError(f"{reader.name}: has no column {wanted[found.index(None)]!r}, which the index's features have")
    return columns
