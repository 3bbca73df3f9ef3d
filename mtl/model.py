"""What stages hand to each other. Field names are part of the stored format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_intdigest

Array = NDArray[Any]
Metric = Literal["euclidean", "cosine", "manhattan"]
Measure = Metric | Literal["precomputed", "lists"]  # what gives the distance between two items
METRICS: tuple[Metric, ...] = get_args(Metric)
PLACEHOLDER_WIDTH = 8  # in fewer dimensions, the origin and repeated points are ordinary rows


class Table(Protocol):
    """Rows that can be read by range or by number: a NumPy array, or a small handle on a stored one.

    What it returns may be shared, so callers never write to it.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...

    def take(self, rows: Array, /, axis: int) -> Array: ...


@dataclass(frozen=True)
class Column:
    """One output of a row task: `width` values a row, or a single one."""

    dtype: DTypeLike
    width: int | None = None

    def shape(self, count: int) -> tuple[int, ...]:
        return (count,) if self.width is None else (count, self.width)

    @property
    def row_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * (self.width or 1)


def row_bytes(table: Table) -> int:
    return Column(table.dtype, *table.shape[1:]).row_bytes


def read(table: Table, rows: slice | Array) -> Array:
    """Return a range of a table's rows, or the rows with these numbers."""
    return table[rows] if isinstance(rows, slice) else table.take(rows, axis=0)


def inverse(order: Array) -> Array:
    """Return the place (int32) that each number has in a permutation."""
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return places


def spans(count: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive ranges of at most `size` rows, from `start` up to `count`."""
    return (slice(first, min(first + size, count)) for first in range(start, count, size))


@dataclass(frozen=True)
class Texts:
    """Strings as Arrow lays them out: UTF-8 bytes (uint8), and n + 1 offsets into them (int64)."""

    data: Table
    offsets: Table

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Texts":
        encoded = [string.encode() for string in strings]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        start, stop = self.offsets[row : row + 2].tolist()
        return self.data[start:stop].tobytes().decode()

    def tolist(self) -> list[str]:
        data = self.data[:].tobytes()
        return [data[start:stop].decode() for start, stop in pairwise(self.offsets[:].tolist())]


def lots_of(names: Texts) -> Array:
    """A hash of each name. Ties, samples and hold-outs follow it, so that the order of rows decides nothing."""
    data, offsets = names.data[:].tobytes(), names.offsets[:].tolist()
    return np.fromiter((xxh3_64_intdigest(data[a:b]) for a, b in pairwise(offsets)), np.uint64, len(names))


@dataclass(frozen=True)
class Attributes:
    """Columns of the items, such as brand and price, whose worth for the ranking the pins decide."""

    names: list[str]
    is_number: list[bool]  # a column of words holds 24 bits of each word's hash
    values: Table  # float32, items x columns, NaN where a cell is blank


@dataclass(frozen=True)
class Pairs:
    """Distinct pairs of items, as a file lists them."""

    keys: Table  # int64, ascending: (item << 32) | neighbor, of input rows
    places: Table  # int64: where each first appears in the file


@dataclass(frozen=True)
class Catalogue:
    """What is known of each item, by input row."""

    ids: Texts
    id_order: Table  # int32: the rows in order of their ids' UTF-8 bytes, for looking an id up
    labels: Table | None = None  # int32 into label_names, -1 for none
    label_names: Texts | None = None
    images: Texts | None = None
    eligible: Table | None = None  # bool
    groups: Table | None = None  # int32, -1 for none
    lots: Table | None = None  # uint64: see `lots_of`. None where ids are row numbers
    titles: Texts | None = None
    scopes: Table | None = None  # int32 into scope_names, -1 for none
    scope_names: Texts | None = None
    blocked: Table | None = None  # int64, ascending: (item << 32) | neighbor, for each pair that is never shown
    categories: Table | None = None  # int32 into category_names, -1 for none
    category_names: Texts | None = None
    attributes: Attributes | None = None
    featured: Pairs | None = None  # those that lead a list
    withdrawn: Table | None = None  # bool: the items that a later catalogue no longer has, which are never shown
    fillers: Table | None = None  # those of `blocked` that only pad the given lists, and so belong to them
    eligible_blank: Table | None = None  # bool: where `eligible` was not stated. None if it was for every item


@dataclass(frozen=True)
class PinHistory:
    """The rows of the pins' files, counted for each day that has any, before any window. All are int64."""

    day: Table  # since 1970, ascending. Pins without times are all on day 0
    pins: Table
    with_user: Table  # rows that name one
    with_board: Table
    weights_vary: bool = False

    @classmethod
    def of(
        cls, days: Array, pins: Array, with_user: Array, with_board: Array, weights_vary: bool = False
    ) -> "PinHistory":
        """Add up the counts that fall on the same day."""
        distinct, which = np.unique(days.astype(np.int64), return_inverse=True)

        def by_day(counts: Array) -> Array:
            return np.bincount(which, counts).astype(np.int64)

        return cls(distinct, by_day(pins), by_day(with_user), by_day(with_board), weights_vary)


@dataclass(frozen=True)
class Pins:
    """Distinct pins, sorted by item, board and user. All int32; `item` is an input row."""

    item: Table
    board: Table
    user: Table | None
    boards: int
    users: int
    unknown: int = 0  # pins left out because their item is not in the collection
    weight: Table | None = None  # float32, above 0, fading included
    time: Table | None = None  # float64: seconds since 1970
    owner_lots: Table | None = None  # uint64, for each user, or else each board: a hash of its pins, not its name
    guests: int = 0  # so many of the last users each stand for a board that names no user
    history: PinHistory | None = field(default=None, compare=False)  # no stage reads it, so none is redone for it


@dataclass(frozen=True)
class Space:
    """One descriptor of the items, which gives the distance between any two.

    Under a metric, `values` are n x d features (float32 or float64); under "precomputed", n x n distances;
    under "lists", ranked lists (int32), each starting with its own row.
    """

    values: Table
    metric: Measure

    @property
    def has_features(self) -> bool:
        return self.metric in METRICS


@dataclass(frozen=True)
class Order:
    """The stored order, in which neighbours sit together. Both tables are int32."""

    rows: Table  # the input row at each position
    positions: Table  # the position of each input row

    @classmethod
    def of(cls, rows: Array) -> "Order":
        return cls(rows.astype(np.int32), inverse(rows))


@dataclass(frozen=True)
class Nearest:
    """Initial lists, in stored order: n x L positions (int32), the item itself first, and their distances (float32)."""

    neighbors: Table
    distances: Table


@dataclass(frozen=True)
class Lists:
    """Ranked lists, in stored order: n x L positions (int32), the item itself first, and their scores (float32).

    A final list may end early, and is then padded with -1 and NaN.
    """

    neighbors: Table
    scores: Table


@dataclass(frozen=True)
class Cells:
    """An approximate search: items are stored cell by cell, and a query scans the `probes` nearest cells."""

    centroids: Table
    starts: Table  # int64: each cell's first position, then n
    probes: int
    recall: float  # measured on a sample
    single: bool = False  # whether float32 is precise enough for the scan, which it makes twice as fast


@dataclass(frozen=True)
class Searched:
    """One descriptor after the neighbour search. `space` is in stored order, and of unit length under cosine."""

    space: Space
    order: Order
    nearest: Nearest
    cells: Cells | None  # None where the search was exact
    by_lots: bool = False  # whether the order, and so every tie, follows the ids' hashes and not the input rows
    placeholders: int = 0  # so many rows without content are stored last, and are infinitely far from all others

    @property
    def in_input_order(self) -> bool:
        return not (self.cells or self.by_lots or self.placeholders)
