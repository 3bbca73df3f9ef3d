"""Features that are read whole, such as those of new items, with their columns matched to an index's by name."""

from typing import Any

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import invalid_rows, stored_dtype, why_invalid
from mtl.inputs.formats import TABLES
from mtl.inputs.lazy import tabular
from mtl.inputs.matrices import open_matrix, open_with_ids
from mtl.inputs.parts import BlockReader
from mtl.inputs.sources import is_table, locate
from mtl.model import Texts
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace


def features_by_name(features: Any, names: Texts | None, columns: Columns | None = None) -> Any:
    """A pandas, polars or Arrow table as an array whose columns are the index's `names`. Anything else is unchanged."""
    return read_features(features, columns, names)[0] if is_table(features) else features


def read_features(
    url: str | Any, columns: Columns | None = None, names: Texts | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """A file or table of features, and the file's ids if it has any."""
    location, columns = locate(url, "new items"), columns or Columns()
    if location.format in TABLES:
        columns = tabular.columns_for_index(tabular.open_features(location.data_files[0], columns), names, columns)
    if is_table(url):
        matrix, ids = open_matrix(location, "features", columns), None
    else:
        with thread_runner() as runner:
            matrix, ids = open_with_ids(Workspace(runner), location, "features", columns)
    values = BlockReader(matrix, matrix.shape[0]).read(slice(0, matrix.shape[0]))
    if len(bad := invalid_rows(values)):
        raise InputError(f"{matrix.place(int(bad[0]))}: {why_invalid(values[bad[0]])}")
    return np.ascontiguousarray(values, stored_dtype(values.dtype)), None if ids is None else ids.tolist()
