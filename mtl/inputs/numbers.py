"""Text to numbers."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.ids import first_failing

MISSING = ("", "NA", "N/A", "#N/A", "n/a", "null", "NULL", "None")


def _convert(cells: pa.Array, decimal: str) -> pa.Array:
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), "nan", cells)
    if decimal == ",":  # a point would be a thousands separator, so it must not get through
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells.cast(pa.float64())


def parse_numbers(cells: pa.Array, complain: Callable[[int, str], str], decimal: str = ".") -> np.ndarray:
    """float64, with NaN for a missing value. `complain(position, cell)` words the error for any other cell."""
    try:
        return _convert(cells, decimal).to_numpy()
    except pa.ArrowInvalid:
        position = first_failing(cells, partial(_convert, decimal=decimal))
        raise InputError(complain(position, cells[position].as_py()[:60])) from None
