"""Checks of feature, distance and ranked-list arrays, for blocks of a file and for arrays in memory alike."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.content import check_content, matrix_sketches, sketches
from mtl.inputs.short_lists import check_padding, complete_lists
from mtl.model import spans

Kind = Literal["features", "distances", "similarities", "lists"]
NEGATIVE_ROUNDING = 1e-4  # of a row's largest distance, as 1 - cosine in float32 leaves it
DENSE_ADVICE = "features must be dense: use .toarray(), or reduce a wide one with sklearn's TruncatedSVD"
Place = Callable[[int], str]  # from a row of the array to the words that lead a user to it


def stored_dtype(dtype: np.dtype) -> np.dtype:
    """float32 where it holds every value of the type, else float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def dense(block: Any) -> np.ndarray:
    """A masked value is a missing one."""
    if np.ma.is_masked(block):
        return np.where(block.mask, np.nan, block.data)
    return block.toarray() if hasattr(type(block), "toarray") else np.asarray(block)


def check_array(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"{name}: holds values of type {dtype}, not real numbers")
    if len(shape) != 2 or min(shape) < 0:
        raise InputError(f"{name}: has shape {shape}, but needs two dimensions, with a row for each item")


def check_shape(name: str, kind: Kind, rows: int, width: int) -> None:
    if rows == 0 or width == 0:
        raise InputError(f"{name}: is empty ({rows} rows of {width} values)")
    if rows > limits.MAX_ITEMS:
        raise InputError(f"{name}: has {rows:,} rows; the limit is {limits.MAX_ITEMS:,}")
    if kind == "features":
        check_dimensions(name, width)
    elif kind != "lists" and rows != width:
        raise InputError(f"{name}: has {rows:,} rows of {width:,} values, but a matrix of {kind} is square")


def check_dimensions(name: str, width: int) -> None:
    if width > limits.MAX_DIMENSIONS:
        raise InputError(f"{name}: has {width:,} values in a row; the limit is {limits.MAX_DIMENSIONS:,}")


def invalid_rows(block: np.ndarray) -> np.ndarray:
    """The rows that hold NaN, infinity or a value whose square could overflow."""
    largest = limits.MAX_MAGNITUDE
    if -largest <= float(block.min()) and float(block.max()) <= largest:  # NaN fails both
        return np.empty(0, np.int64)
    return np.flatnonzero(~(np.abs(block) <= np.float64(largest)).all(axis=1))


def why_invalid(row: np.ndarray, names: Sequence[str] = ()) -> str:
    largest = limits.MAX_MAGNITUDE
    column = int(np.argmin(np.abs(row) <= np.float64(largest)))
    value, called = row[column], f" (column {names[column]!r})" if names else ""
    if np.isnan(value):
        return f"feature {column} is NaN or missing{called}"
    if np.isinf(value):
        return f"feature {column} is infinite{called}"
    return f"feature {column} is {value:g}, so large that squared distances overflow (the limit is {largest:g})"


def checked_distances(block: np.ndarray, kind: Kind, place: Place) -> np.ndarray:
    """Rows of a matrix as distances. A similarity becomes its gap to the largest in its row."""
    if len(bad := invalid_rows(block)):
        raise InputError(f"{place(int(bad[0]))}: {why_invalid(block[bad[0]]).replace('feature', 'column')}")
    if kind == "distances":
        block = block.astype(stored_dtype(block.dtype), copy=False)
        if block.min() >= 0:
            return block
        if len(bad := np.argwhere(block < -NEGATIVE_ROUNDING * np.abs(block).max(axis=1, keepdims=True))):
            row, column = bad[0]
            raise InputError(
                f"{place(int(row))}: column {column} is {block[row, column]:g}, and a distance cannot be negative",
                "if these are similarities or negated ones, give the similarities as input.similarities",
            )
        return np.maximum(block, 0)
    # In float32, the subtraction would turn all small similarities into ties.
    return block.max(axis=1, keepdims=True).astype(np.float64) - block


def far_from_themselves(distances: np.ndarray, first_row: int) -> np.ndarray:
    """Which rows put more items before their own item than after it."""
    own = distances.diagonal(first_row)[:, None]
    return (distances < own).sum(axis=1) > (distances > own).sum(axis=1)


def check_direction(name: str, kind: Kind, far: int, rows: int) -> None:
    if 2 * far <= rows:
        return
    size, other = ("largest", "similarities") if kind == "distances" else ("smallest", "distances")
    raise InputError(
        f"{name}: in {far:,} of {rows:,} rows the item's value for itself is among the {size}, so these look like "
        f"{other}, not {kind}",
        f"give them as input.{other}, or correct the diagonal if it was masked",
    )


def checked_lists(block: np.ndarray, first_row: int, items: int, place: Place) -> np.ndarray:
    """Ranked lists with each item first in its own, and any -1 last. A full list that lacked its item loses its end."""
    wrong = ~((block >= -1) & (block < items))
    if block.dtype.kind == "f":
        wrong |= block != np.floor(block)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(f"{place(int(row))}: {block[row, column]:.10g} is not a row number from 0 to {items - 1}")
    lists = block.astype(np.int32)
    ordered = np.sort(lists, axis=1)
    if (repeats := (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        row, column = np.argwhere(repeats)[0]
        first, second = np.flatnonzero(lists[row] == ordered[row, column])[:2] + 1
        raise InputError(f"{place(int(row))}: an item appears twice, in places {first} and {second}")
    if ordered[:, 0].min() < 0:
        lists = np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), axis=1)
    own = np.arange(first_row, first_row + len(lists), dtype=np.int32)[:, None]
    dropped = lists == own
    dropped[:, -1] |= ~dropped.any(axis=1)
    return np.hstack([own, lists[~dropped].reshape(len(lists), lists.shape[1] - 1)])


def checked_array(values: Any, kind: Kind = "features", name: str | None = None, queries: bool = False) -> np.ndarray:
    """An array in memory, checked and converted as a file of that kind would be. `queries` may all be alike."""
    name = name or kind
    if hasattr(values, "toarray") and not queries:
        raise InputError(f"{name}: is a sparse matrix", DENSE_ADVICE)
    try:
        array = dense(values)
        if array.dtype == object:  # a column of vectors, or a frame of mixed types
            array = np.array(array.tolist(), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: not a table of numbers: {error}") from None
    check_array(name, array.shape, array.dtype)
    check_shape(name, kind, *array.shape)

    def place(row: int) -> str:
        return f"{name}, row {row}"

    if kind == "lists":
        values = checked_lists(array, 0, len(array), place)
        check_content(sketches(array), place)
        if values.min() >= 0:
            return values
        return complete_lists(values, check_padding(name, (values >= 0).sum(axis=1)), slice(0, len(values)))[0]
    if kind == "features":
        if len(bad := invalid_rows(array)):
            raise InputError(f"{place(int(bad[0]))}: {why_invalid(array[bad[0]])}")
        values = np.ascontiguousarray(array, stored_dtype(array.dtype))
        if not queries:
            check_content(sketches(values), place)
        return values
    distances = np.ascontiguousarray(checked_distances(array, kind, place))
    blocks = list(spans(len(array), 256))
    check_content(np.concatenate([matrix_sketches(distances[rows], rows.start) for rows in blocks]), place)
    far = sum(int(far_from_themselves(distances[rows], rows.start).sum()) for rows in blocks)
    check_direction(name, kind, far, len(array))
    return distances


def descriptors_in(data: Any) -> list[Any]:
    """One table, or a list of tables, as a list of tables."""
    return list(data) if isinstance(data, list | tuple) and len(data) and np.ndim(data[0]) == 2 else [data]
