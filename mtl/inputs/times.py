"""The times of pins."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.checks import Place
from mtl.inputs.ids import first_failing

# Unix times from 1973 on. Eight digits are more likely a date, such as 20240131.
SECONDS, MILLISECONDS = r"^\d{9,10}(\.\d*)?$", r"^\d{12,13}(\.\d*)?$"
ZONED = r"[T ]\d\d.*(Z|[-+]\d\d(:?\d\d)?)$"


def _convert(cells: pa.ChunkedArray) -> np.ndarray:
    seconds = np.empty(len(cells), np.int64)
    left = np.ones(len(cells), bool)
    forms = (SECONDS, pa.float64(), 1), (MILLISECONDS, pa.float64(), 10**3), (ZONED, pa.timestamp("ns", "UTC"), 10**9)
    for pattern, kind, per_second in (*forms, ("", pa.timestamp("ns"), 10**9)):
        if left.any():
            chosen = left & pc.match_substring_regex(cells, pattern).to_numpy()
            seconds[chosen] = cells.filter(chosen).cast(kind).cast(pa.int64(), safe=False).to_numpy() // per_second
            left &= ~chosen
    return seconds


def parse_times(cells: pa.ChunkedArray, place: Place) -> np.ndarray:
    """Whole seconds since 1970. A time without a zone is UTC."""
    try:
        return _convert(cells)
    except pa.ArrowInvalid:
        row = first_failing(cells, _convert)
        raise InputError(
            f"{place(row)}: the time {cells[row].as_py()[:60]!r} is not in a form that has one meaning. "
            "Write 2024-01-31, 2024-01-31T09:30:00Z, or Unix seconds or milliseconds"
        ) from None
