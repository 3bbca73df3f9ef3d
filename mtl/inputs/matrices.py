"""Opens features, distances or ranked lists in whichever format they come. Only tables and text load Arrow."""

from itertools import islice

import numpy as np

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Kind, check_shape, stored_dtype
from mtl.inputs.files import File
from mtl.inputs.formats import TABLES
from mtl.inputs.lines import read_lines
from mtl.inputs.npy import NpyPart
from mtl.inputs.parts import Matrix, Part
from mtl.inputs.sources import Location
from mtl.model import Texts


def open_matrix(location: Location, kind: Kind, columns: Columns, names: Texts | None = None) -> Matrix:
    """Check the files' shapes. `names` are the ids that ranked lists may use in place of row numbers."""
    parts = _open_parts(location, kind, columns, names)
    parts = [part for part in parts if part.header.rows] or parts[:1]  # Spark writes empty parts
    first = parts[0].header
    for header in (part.header for part in parts):
        if header.width != first.width:
            raise InputError(f"{header.name}: has {header.width} values in a row, but {first.name} has {first.width}")
    named_lists = kind == "lists" and location.format == "text" and len(parts) == 1
    if kind != "features" and not (named_lists or first.doubt) and parts[0].ids() is not None:
        raise InputError(f"{first.name}: carries ids, which only features can; give them as input.items, in row order")
    matrix = Matrix(location.name, parts)
    check_shape(location.name, kind, *matrix.shape)
    return matrix


def _open_parts(location: Location, kind: Kind, columns: Columns, names: Texts | None) -> list[Part]:
    if kind != "features":
        columns = columns.model_copy(update={"features": ()})
    if location.format == "zarr":
        from mtl.inputs.zarr_part import ZarrPart

        return [ZarrPart(location, columns)]
    files = location.data_files
    parts: dict[str, Part] = {}
    if tables := [file for file in files if _is_table(file, kind)]:
        from mtl.inputs.table_part import open_features, table_parts

        parts = {part.reader.name: part for part in table_parts([open_features(f, columns) for f in tables], columns)}
    for file in files:
        if file.format in ("npy", "npz"):
            parts[file.name] = NpyPart(file, columns)
        elif file.name not in parts:
            from mtl.inputs.text_part import TextPart

            parts[file.name] = TextPart(file, kind, names)
    return [parts[file.name] for file in files]


def _is_table(file: File, kind: Kind) -> bool:
    if file.format != "text" or kind == "lists":
        return file.format in TABLES
    from mtl.inputs.text_part import is_delimited

    return is_delimited(file)


def read_ids(matrix: Matrix) -> Texts | None:
    """The ids that the files carry, checked. Doubtful ones come as they are, unless they only count the rows."""
    found = [part.ids() for part in matrix.parts]
    if all(ids is None for ids in found):
        return None
    import pyarrow as pa

    from mtl.inputs.ids import TEXT, check_ids, clean_ids, counts_rows, to_texts

    chunks = []
    for part, ids in zip(matrix.parts, found, strict=True):
        if ids is None:
            raise InputError(f"{part.header.name}: has no ids, but other parts of {matrix.name} have")
        chunks += ids.chunks
    column = pa.chunked_array(chunks, TEXT)
    if matrix.parts[0].header.doubt:
        return None if counts_rows(column) else to_texts(column)
    if matrix.parts[0].header.verbatim:
        check_ids(column, matrix.place)
        return to_texts(column)
    return to_texts(clean_ids(column, matrix.place))


def peek(location: Location, kind: Kind = "features", columns: Columns | None = None) -> tuple[int, int, np.dtype]:
    """Rows, width and stored type, without reading the values. For text, the rows are an estimate."""
    columns = columns or Columns()
    if location.format not in ("csv", "json", "text"):
        matrix = open_matrix(location, kind, columns)
        return *matrix.shape, stored_dtype(matrix.dtype)
    from mtl.inputs.feature_columns import choose_columns
    from mtl.inputs.table_part import open_features
    from mtl.inputs.text_part import TextLayout

    file = max(location.files, key=lambda file: file.size)
    if _is_table(file, kind):
        named = columns if kind == "features" else columns.model_copy(update={"features": ()})
        width = choose_columns(open_features(file, columns), named).width
    else:
        width = TextLayout(file, kind).width
    lengths = list(map(len, islice(read_lines(file), 8))) if file.format != "parquet" else [8 * width]
    row_length = max(float(np.mean(lengths[1:] or lengths)), 2 * width)  # a cell may run over many lines
    rows = max(1, round(sum(file.size for file in location.files) / row_length))
    return rows if kind in ("features", "lists") else width, width, np.dtype(float)
