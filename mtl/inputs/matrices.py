"""Opens features, distances or ranked lists in whichever format they come."""

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Kind, check_shape, invalid_rows, stored_dtype, why_invalid
from mtl.inputs.lines import read_lines
from mtl.inputs.npy import NpyPart
from mtl.inputs.parts import BlockReader, Matrix, Part
from mtl.inputs.sources import File, Location, locate
from mtl.model import Texts


def open_matrix(location: Location, kind: Kind, columns: Columns, names: Texts | None = None) -> Matrix:
    """Check the files' shapes. `names` are the ids that ranked lists may use in place of row numbers."""
    if kind != "features":
        columns = columns.model_copy(update={"features": ()})
    if location.format == "zarr":
        from mtl.inputs.zarr_part import ZarrPart

        parts: list[Part] = [ZarrPart(location, columns)]
    else:
        parts = [_open_part(file, kind, columns, names) for file in location.files]
    parts = [part for part in parts if part.header.rows] or parts[:1]  # Spark writes empty parts
    first = parts[0].header
    for header in (part.header for part in parts):
        if header.width != first.width:
            raise InputError(f"{header.name}: has {header.width} values in a row, but {first.name} has {first.width}")
        if header.columns != first.columns:
            raise InputError(f"{header.name}: has other columns than {first.name}, or has them in another order")
    if kind != "features" and parts[0].ids() is not None:
        raise InputError(f"{first.name}: carries ids, which only features can; give them as input.items, in row order")
    matrix = Matrix(location.name, parts)
    check_shape(location.name, kind, *matrix.shape)
    return matrix


def _open_part(file: File, kind: Kind, columns: Columns, names: Texts | None) -> Part:
    if file.format in ("npy", "npz"):
        return NpyPart(file, columns)
    if file.format == "parquet":
        from mtl.inputs.parquet_part import ParquetPart

        return ParquetPart(file, columns)
    if file.format == "csv":
        from mtl.inputs.csv_part import CsvPart

        return CsvPart(file, columns)
    from mtl.inputs.text_part import TextPart, lists_use_names

    return TextPart(file, names if kind == "lists" and lists_use_names(file, names) else None)


def read_ids(matrix: Matrix) -> Texts | None:
    """The ids that the files carry, checked."""
    found = [part.ids() for part in matrix.parts]
    if all(ids is None for ids in found):
        return None
    import pyarrow as pa

    from mtl.inputs.ids import check_ids, to_texts

    chunks = []
    for part, ids in zip(matrix.parts, found, strict=True):
        if ids is None:
            raise InputError(f"{part.header.name}: has no ids, but other parts of {matrix.name} have")
        chunks += ids.chunks
    column = pa.chunked_array(chunks, pa.string())
    check_ids(column, matrix.place)
    return to_texts(column)


def peek(location: Location, kind: Kind = "features", columns: Columns | None = None) -> tuple[int, int, np.dtype]:
    """Rows, width and stored type, without reading the values. For text, the rows are an estimate."""
    columns = columns or Columns()
    if location.format not in ("csv", "text"):
        matrix = open_matrix(location, kind, columns)
        return *matrix.shape, stored_dtype(matrix.dtype)
    from mtl.inputs.csv_part import CsvPart
    from mtl.inputs.text_part import sample_lines

    file = location.files[0]
    width = CsvPart(file, columns).width if location.format == "csv" else len(sample_lines(file)[0])
    lengths = [len(line) for line, _ in zip(read_lines(file), range(8), strict=False)]
    rows = max(1, round(sum(file.size for file in location.files) / np.mean(lengths[1:] or lengths)))
    return rows if kind in ("features", "lists") else width, width, np.dtype(float)


def read_features(
    url: str, columns: Columns | None = None, names: Texts | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """A file of features whole, with its ids if it has any. Named columns are put in the order of `names`."""
    from mtl.inputs.sheets import plain

    matrix = open_matrix(locate(url), "features", columns or Columns())
    values = BlockReader(matrix, matrix.shape[0]).read(slice(0, matrix.shape[0]))
    if len(bad := invalid_rows(values)):
        raise InputError(f"{matrix.place(int(bad[0]))}: {why_invalid(values[bad[0]])}")
    ids, found = read_ids(matrix), list(map(plain, matrix.parts[0].header.columns))
    if names and len(found) == matrix.shape[1] and found != (wanted := list(map(plain, names.tolist()))):
        places = {name: place for place, name in enumerate(found)}
        if missing := [name for name in wanted if name not in places]:
            raise InputError(f"{matrix.name}: has no column {missing[0]!r}, which the index's features have")
        values = values[:, [places[name] for name in wanted]]
    return np.ascontiguousarray(values, stored_dtype(values.dtype)), None if ids is None else ids.tolist()
