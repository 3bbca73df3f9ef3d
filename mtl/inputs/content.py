"""Numbers that are valid but are not what they claim to be: hollow output, a total, an id among the features."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from mtl.errors import InputError
from mtl.model import Array, Table, Texts, spans

MIN_ROWS = 20  # fewer can be anything by chance
SAMPLE_ROWS = 2000
TOTAL = re.compile(r"\W*((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
TOLERANCE = 0.01  # a spreadsheet rounds what it saves


def sketches(values: Array) -> Array:
    """A number for each row, linear in its values, and equal only for equal rows."""
    weights = np.random.default_rng(0).uniform(1, 2, values.shape[1])
    return np.einsum("ij,j->i", values, weights, dtype=np.float64)


def matrix_sketches(distances: Array, first_row: int) -> Array:
    """0 for a row that is equally far from all other items."""
    rows = np.arange(len(distances))
    another = distances[rows, (first_row + rows + 1) % distances.shape[1]]
    differing = (distances != another[:, None]).sum(axis=1) - (distances.diagonal(first_row) != another)
    return np.where(differing > 0, sketches(distances), 0)


def check_content(sketch: Array, place: Callable[[int], str]) -> None:
    """Refuse a descriptor in which most rows are one and the same."""
    if len(sketch) < MIN_ROWS:
        return
    middle = np.partition(sketch, len(sketch) // 2)[len(sketch) // 2]  # a majority holds the median
    if 2 * (count := int((same := sketch == middle).sum())) > len(sketch):
        what = "identical" if middle else "all zero, or otherwise identical and without content"
        raise InputError(
            f"{place(int(same.argmax()))}: {count:,} of {len(sketch):,} rows, from this one on, are {what}",
            "did the job that writes them fail? If not, leave those items out",
        )


def check_no_total_row(values: Table, sketch: Array, ids: Texts | None, place: Callable[[int], str]) -> None:
    """Refuse a row that is the sum of the others, or a last one that calls itself a total."""
    row = len(sketch) - 1
    if not (ids and TOTAL.fullmatch(ids[row])):
        sketch = np.nan_to_num(sketch)
        row = int(np.abs(sketch.sum() - 2 * sketch).argmin())
        if len(sketch) < 5 or not abs(sketch.sum() - 2 * sketch[row]) < TOLERANCE * abs(sketch[row]):
            return
        own = values[row : row + 1][0]
        sums = sum(values[rows].sum(axis=0, dtype=float) for rows in spans(len(values), SAMPLE_ROWS))
        if len(own) < 3 or np.linalg.norm(sums - 2 * own) > TOLERANCE * np.linalg.norm(own):
            return
    called = f"{ids[row]!r} " if ids else ""
    raise InputError(f"{place(row)}: the row {called}is a total of the others, not an item", "remove it")


def check_columns(name: str, sample: Array, columns: Sequence[str]) -> None:
    """Refuse a column that is an id, a counter or a total, whatever it is called."""
    count, width = sample.shape
    if count < 5 or width < 2:
        return
    advice = "leave it out, or list the features in input.columns.features"
    whole, spread = (sample == np.floor(sample)).all(axis=0), np.ptp(sample, axis=0)
    distinct = np.zeros(width, bool)
    distinct[whole] = np.diff(np.sort(sample[:, whole], axis=0), axis=0).all(axis=0)
    # Among counts, a column can be free of repeats by chance, unless its range is narrow or unlike the others'.
    telling = (count**2 > 20 * spread) | (spread > 100 * np.median(spread)) | (2 * whole.sum() <= width)
    suspects = distinct & (telling if count >= MIN_ROWS else (spread == count - 1) & (2 * whole.sum() <= width))
    if count >= MIN_ROWS:  # a counter may begin anew in each part
        suspects |= whole & ((np.diff(sample, axis=0) == 1).mean(axis=0) > 0.9)
    if 2 * whole.sum() < width:  # barcodes and Unix times, beside which no fraction would count
        suspects |= whole & (sample.min(axis=0) > 1e8) & (np.median(spread) < 1e4)
    if suspects.any() and 2 * distinct.sum() <= width:
        raise InputError(
            f"{name}: {columns[suspects.argmax()]} holds whole numbers that look like an id, a counter or a time, "
            "not like a feature",
            f"name it in input.columns.id, or {advice}",
        )
    sums = sample.sum(axis=1, dtype=float)
    for at in (0, width - 1) if width > 3 else ():
        own = sample[:, at]
        if np.linalg.norm(sums - 2 * own) < TOLERANCE * np.linalg.norm(own):
            raise InputError(f"{name}: {columns[at]} is the total of the other columns, not a feature", advice)
