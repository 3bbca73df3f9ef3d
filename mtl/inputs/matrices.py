"""Opens features, distances or ranked lists in whichever format they come. Only tables and text load Arrow."""

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Kind, check_shape, stored_dtype
from mtl.inputs.given_arrays import ArrayPart
from mtl.inputs.lazy import tabular
from mtl.inputs.npy import NpyPart
from mtl.inputs.parts import Matrix, Part
from mtl.inputs.sources import Location
from mtl.model import Texts
from mtl.runtime.on_client import on_client
from mtl.runtime.workspace import Workspace


def open_matrix(location: Location, kind: Kind, columns: Columns) -> Matrix:
    """Check the files' shapes."""
    return _joined(location, kind, _open_parts(location, kind, columns, None))


def open_with_ids(
    work: Workspace, location: Location, kind: Kind, columns: Columns, names: Texts | None = None
) -> tuple[Matrix, Texts | None]:
    """Also the ids that the files carry, checked. `names` are those that ranked lists may use for row numbers."""
    parts = _open_parts(location, kind, columns, names)
    if not any(part.ids() for part in parts) or (kind != "features" and location.format != "text"):
        return _joined(location, kind, parts), None
    with on_client(work, location.data is not None):
        ids = tabular.spread_ids(work, parts)
        matrix = _joined(location, kind, parts)
        return matrix, tabular.stored_ids(matrix, ids)


def _joined(location: Location, kind: Kind, parts: list[Part]) -> Matrix:
    parts = [part for part in parts if part.header.rows] or parts[:1]  # Spark writes empty parts
    first = parts[0].header
    for header in (part.header for part in parts):
        if header.width != first.width:
            raise InputError(f"{header.name}: has {header.width} values in a row, but {first.name} has {first.width}")
    named_lists = kind == "lists" and location.format == "text" and len(parts) == 1
    if kind != "features" and not (named_lists or first.doubt) and parts[0].ids():
        raise InputError(
            f"{first.name}: carries ids, which only features can", "give them as input.items, in row order"
        )
    matrix = Matrix(location.name, parts)
    check_shape(location.name, kind, *matrix.shape)
    return matrix


def _open_parts(location: Location, kind: Kind, columns: Columns, names: Texts | None) -> list[Part]:
    columns = _for_kind(columns, kind)
    if location.format == "array":
        return [ArrayPart(location.name, location.data)]
    if location.format == "zarr":
        from mtl.inputs.zarr_part import ZarrPart  # Zarr takes long to import

        return [ZarrPart(location, columns)]
    files = location.data_files
    others = [file for file in files if file.format not in ("npy", "npz")]
    parts = tabular.open_parts(others, kind, columns, names) if others else {}
    return [parts.get(file.name) or NpyPart(file, columns) for file in files]


def peek(location: Location, kind: Kind = "features", columns: Columns | None = None) -> tuple[int, int, np.dtype]:
    """Rows, width and stored type, without reading the values. For text, the rows are an estimate."""
    columns = _for_kind(columns or Columns(), kind)
    if location.format in ("csv", "json", "text"):
        return *tabular.estimate_shape(location.files, kind, columns), np.dtype(float)
    matrix = open_matrix(location, kind, columns)
    return *matrix.shape, stored_dtype(matrix.dtype)


def _for_kind(columns: Columns, kind: Kind) -> Columns:
    return columns if kind == "features" else columns.model_copy(update={"features": ()})
