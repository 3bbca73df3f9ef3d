"""Which columns of a table are features, and which is the id."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs.checks import Kind, check_dimensions, stored_dtype
from mtl.inputs.content import MIN_ROWS
from mtl.inputs.ids import NULLS, is_text
from mtl.inputs.numbers import (
    VECTOR,
    decimal_mark,
    is_list,
    is_meant_as_number,
    is_spark_vector,
    is_value,
    vector_lengths,
)
from mtl.inputs.readers import Reader
from mtl.inputs.records import id_from_index
from mtl.inputs.roles import COUNTERS, ID_NAME, find_all, find_column, item_roles, names_of, plain
from mtl.model import Texts

REMARKS = re.compile(r"^$|note|remark|comment|desc|name|text|url", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Columns by position. It is chosen from one file of a folder, and holds for all."""

    names: tuple[str, ...]  # of every column
    features: tuple[int, ...]
    widths: tuple[int, ...]  # of each feature column: the length of its vectors, or 0 if it holds single numbers
    id: int | None
    doubtful: bool  # `id` only looks like the id
    chosen: bool  # the features were named, so nothing was guessed

    @property
    def width(self) -> int:
        return sum(max(1, width) for width in self.widths)


def choose_columns(reader: Reader, columns: Columns, kind: Kind = "features") -> Layout:
    name, names = reader.name, reader.names
    taken = {role: find_column(name, names, *names_of(role, columns)) for role in (*item_roles(columns), "item")}
    # The pins' name for an item is an id too, and must not pass for a feature when it is a number.
    id_column = next((at for at in (taken["id"], taken["item"]) if at is not None), None)
    id_column = id_from_index(reader) if id_column is None else id_column
    if columns.features:
        found = find_all(names, columns.features)
        if None in found:
            missing = columns.features[found.index(None)]
            raise InputError(f"{name}: has no column {missing!r}, which input.columns.features names")
        free = [at for at in found if at is not None]
    else:
        roles = {id_column, *taken.values()}
        free = [at for at in range(reader.stored) if at not in roles]
    check_dimensions(name, len(free))
    unsure = [at for at in free if not pa.types.is_floating(reader.types[at])]
    if len(unsure) > 64 and not reader.delimiter:  # each open column of Parquet costs megabytes
        unsure = [at for at in unsure if not _holds_numbers(reader.types[at]) or plain(names[at]) in COUNTERS]
    head = dict(zip(unsure, reader.head(unsure), strict=True))
    for at in (at for at in unsure if pa.types.is_nested(reader.types[at]) and head[at].null_count == len(head[at])):
        present = (batch[0].drop_null() for batch in reader.batches([at], size=1024))
        head[at] = next(filter(len, present), head[at])  # sorting may have put the missing vectors first
    widths = {at: _width(reader.types[at], head.get(at)) for at in free}
    if columns.features:
        if wrong := [at for at in free if widths[at] is None and not is_text(reader.types[at])]:
            raise InputError(f"{name}: column {names[wrong[0]]!r} holds {reader.types[wrong[0]]}, not numbers")
        return Layout(tuple(names), tuple(free), tuple(widths[at] or 0 for at in free), id_column, False, True)
    features = _features(reader, widths, head, kind)
    doubt = None if id_column is not None else _likeliest_id(reader, sorted(set(free) - set(features)), head)
    sizes = tuple(widths[at] or 0 for at in features)
    return Layout(tuple(names), tuple(features), sizes, id_column if doubt is None else doubt, doubt is not None, False)


def columns_for_index(reader: Reader, names: Texts | None, columns: Columns) -> Columns:
    """New items' columns go by position only if they have no names of their own: vectors, or 0, 1, 2 ..."""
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


def number_format(reader: Reader, features: list[int]) -> tuple[np.dtype, str]:
    """The type that holds these columns' values, and their decimal mark."""
    if reader.delimiter:
        cells = [cell for column in reader.head(features) for cell in column.to_pylist() if not VECTOR.fullmatch(cell)]
        return np.dtype(float), decimal_mark(reader.name, reader.delimiter, cells)
    kinds = {kind.value_type if is_list(kind) else kind for kind in {reader.types[at] for at in features}}
    exact = all(_holds_numbers(kind) and not pa.types.is_decimal(kind) for kind in kinds)
    dtypes = [pa.array([], kind).to_numpy(zero_copy_only=False).dtype for kind in kinds] if exact else [np.dtype(float)]
    return np.result_type(*map(stored_dtype, dtypes)), "."


def _holds_numbers(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    )


def _width(kind: pa.DataType, head: pa.Array | None) -> int | None:
    """The usual length of a column's vectors, 0 for single numbers, or None for anything else."""
    if head is None or _holds_numbers(kind):
        return 0
    if is_text(kind):
        cells = [cell for cell in head.to_pylist() if cell and cell not in NULLS]
        if 2 * sum(bool(VECTOR.fullmatch(cell)) for cell in cells) <= len(cells):
            numbers = sum(map(is_meant_as_number, cells))
            return 0 if not len(head) or (cells and 2 * numbers >= len(cells)) else None
    elif not (is_spark_vector(kind) or (is_list(kind) and _holds_numbers(kind.value_type))):
        return None
    lengths = vector_lengths(head)
    return Counter(lengths[lengths > 0].tolist()).most_common(1)[0][0] if lengths.any() else None


def _features(reader: Reader, widths: dict[int, int | None], head: dict[int, pa.Array], kind: Kind) -> list[int]:
    """The only column of vectors, beside which the others describe the item; or else the columns of numbers."""
    names, index = reader.names, set(reader.index if reader.has_header else ())
    vectors = [at for at, width in widths.items() if width]
    numbers = [at for at, width in widths.items() if width == 0 and at not in index and not ID_NAME.search(names[at])]
    counters = [at for at in numbers if at in head and _is_counter(names[at], head[at])]
    if kind == "lists":  # each begins with its own row, which is no counter unless it is called one
        counters = [at for at in counters if plain(names[at]) in COUNTERS]
    numbers = [at for at in numbers if at not in counters] or numbers
    if not reader.delimiter:  # beside real numbers, digits that the file calls text are codes
        codes = {
            at
            for at in numbers
            if is_text(reader.types[at]) and all(map(str.isdecimal, filter(None, head[at].to_pylist())))
        }
        numbers = [at for at in numbers if at not in codes] or numbers
    if len(vectors) > 1:
        listed = ", ".join(names[at] for at in vectors)
        raise InputError(
            f"{reader.name}: has several columns of lists ({listed})", "choose with input.columns.features"
        )
    if vectors and len(numbers) > (widths[vectors[0]] or 0):
        raise InputError(
            f"{reader.name}: has {len(numbers)} columns of numbers and the lists {names[vectors[0]]!r}",
            "choose with input.columns.features",
        )
    if vectors:
        return vectors
    # f7 among f0 to f15 is a feature even if it holds words, and an empty column may be one. Reading names the fault.
    stems = {stem for at in numbers if (stem := names[at].rstrip("0123456789")) != names[at]}
    for at in (at for at, width in widths.items() if width is None and at not in index):
        stem, held = names[at].rstrip("0123456789"), reader.types[at]
        untyped = bool(reader.delimiter) or pa.types.is_null(held)
        if untyped and all(not cell or cell in NULLS for cell in head[at].to_pylist()):
            ends_line = not reader.has_header and at == reader.stored - 1 and not any(head[at].to_pylist())
            numbers += [] if ends_line or REMARKS.search(names[at]) or ID_NAME.search(names[at]) else [at]
        elif stem != names[at] and stem in stems:
            numbers.append(at)
    if not numbers:
        raise InputError(
            f"{reader.name}: has no column of numbers or vectors among {str(names[:12])[:300]}",
            "`mtl describe --text` turns text into features",
        )
    return sorted(numbers)


def _is_counter(name: str, head: pa.Array) -> bool:
    if not _counts(head):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(head.to_pylist())}
    return plain(name) in COUNTERS or (len(head) >= MIN_ROWS and steps == {1})


def _counts(head: pa.Array) -> bool:
    """Whether the cells are whole numbers that do not repeat."""
    cells = list(map(str, head.to_pylist()))
    return all(cell.isdecimal() for cell in cells) and len(set(cells)) == len(cells)


def _likeliest_id(reader: Reader, unused: list[int], head: dict[int, pa.Array]) -> int | None:
    """By its name; else a column of distinct codes; else one of distinct whole numbers, an index last."""

    def holds_codes(at: int) -> bool:
        cells = head[at].to_pylist() if at in head and is_text(head[at].type) else [None]
        return len(set(cells)) == len(cells) > 1 and all(cell and not (is_value(cell) or " " in cell) for cell in cells)

    by_name = [at for at in unused if ID_NAME.search(reader.names[at])]
    counting = [at for at in unused if at in head and (at in reader.index or len(head[at]) > 4) and _counts(head[at])]
    counting.sort(key=lambda at: at in reader.index or plain(reader.names[at]) in COUNTERS)
    return next(iter([*by_name, *filter(holds_codes, unused), *counting]), None)
