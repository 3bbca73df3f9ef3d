"""A table of numbers that lies in one or more files, and is read a range of rows at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Protocol

import numpy as np

from mtl.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_VALUES = 1 << 21
ID_ROWS = 1 << 18  # that are decoded at once, or by one task
IdReader = Callable[[], Iterable["pa.ChunkedArray"]]


def batch_rows(width: int) -> int:
    """How many rows a reader decodes at once."""
    return max(1, BATCH_VALUES // max(1, width))


@dataclass(frozen=True)
class Header:
    """What is known of a file before its values are read."""

    name: str
    rows: int
    width: int
    dtype: np.dtype
    starts: Sequence[int]  # the rows at which reading can begin without decoding those before
    columns: tuple[str, ...] = ()  # the file's name for each value of a row, if it has them
    guessed: tuple[str, ...] = ()  # what to call each value of a row, where any of them might be no feature
    doubt: str = ""  # the name of what `ids()` gives, if the file does not say that they are ids
    verbatim: bool = False  # the ids are words, among which null and 1.0 mean themselves


class Part(Protocol):
    """One file. It is picklable and small, so that a task can carry it."""

    @property
    def header(self) -> Header: ...

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]: ...

    def ids(self) -> Sequence[IdReader]:
        """A task for each stretch of its ids, if it has any."""

    def place(self, row: int) -> str: ...

    @property
    def check_unchanged(self) -> Callable[[], None]: ...


class Matrix:
    """Parts of equal width, one below the other."""

    def __init__(self, name: str, parts: Sequence[Part]) -> None:
        self.name, self.parts = name, parts
        self.offsets = [0, *accumulate(part.header.rows for part in parts)]
        self.shape = (self.offsets[-1], parts[0].header.width)
        self.dtype = np.result_type(*{part.header.dtype for part in parts})

    def place(self, row: int) -> str:
        number = bisect_right(self.offsets, row) - 1
        return self.parts[number].place(row - self.offsets[number])

    def spans(self, step: int) -> list[slice]:
        """Ranges of whole `step`s, one for each stretch of a file that can only be decoded from its beginning.

        A range begins less than a step after its stretch does, so at most a step of each is decoded twice.
        """
        cuts = [0]
        for offset, part in zip(self.offsets, self.parts, strict=False):
            starts = part.header.starts
            while (found := bisect_right(starts, cuts[-1] - offset)) < len(starts):
                cuts.append(-(-(offset + starts[found]) // step) * step)
        cuts = [cut for cut in cuts if cut < self.shape[0]]
        return [slice(*pair) for pair in zip(cuts, [*cuts[1:], self.shape[0]], strict=True)]

    def blocks(self, rows: slice, step: int) -> Iterator[np.ndarray]:
        """Each `step` rows of a range, in one pass over the files."""
        held, count = [], 0
        for batch in self._batches(rows):
            while len(batch):
                held.append(batch[: step - count])
                batch = batch[len(held[-1]) :]
                count += len(held[-1])
                if count == step:
                    yield np.concatenate(held)
                    held, count = [], 0
        if held:
            yield np.concatenate(held)

    def _batches(self, rows: slice) -> Iterator[np.ndarray]:
        for offset, part in zip(self.offsets, self.parts, strict=False):
            start, stop = max(rows.start - offset, 0), min(rows.stop - offset, part.header.rows)
            if start < stop:
                for batch in part.batches(start, stop):
                    part.check_unchanged()  # or a later run would resume from blocks of other content
                    yield batch


class BlockReader:
    """Reads any block, and keeps the files open for the next block of its span."""

    def __init__(self, matrix: Matrix, step: int) -> None:
        self.matrix, self.step = matrix, step
        self.spans = matrix.spans(step)
        self._waiting: dict[int, Iterator[np.ndarray]] = {}

    def read(self, rows: slice) -> np.ndarray:
        stop = self.spans[bisect_right(self.spans, rows.start, key=lambda span: span.start) - 1].stop
        blocks = self._waiting.pop(rows.start, None) or self.matrix.blocks(slice(rows.start, stop), self.step)
        values = next(blocks, np.empty(0))
        if len(values) != rows.stop - rows.start:
            raise InputError(f"{self.matrix.name}: holds fewer rows than it declares", "is it damaged?")
        if rows.stop < stop:
            self._waiting[rows.stop] = blocks
        return values
