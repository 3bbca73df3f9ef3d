"""UDLF's text files: a line for each item, holding numbers or names between spaces."""

from collections.abc import Iterator
from itertools import islice
from statistics import multimode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import check_dimensions
from mtl.inputs.ids import find, from_texts
from mtl.inputs.lines import read_lines
from mtl.inputs.numbers import parse_numbers
from mtl.inputs.parts import Header, batch_rows
from mtl.inputs.sources import File
from mtl.model import Texts

SAMPLE_LINES = 20


def sample_lines(file: File) -> list[list[str]]:
    """The words of the first few lines."""
    sample: list[list[str]] = []
    for line in islice(filter(str.strip, read_lines(file)), SAMPLE_LINES):
        sample.append(line.split(maxsplit=limits.MAX_DIMENSIONS))
        check_dimensions(file.name, len(sample[-1]))
        if sum(map(len, sample)) > limits.MAX_DIMENSIONS:
            break
    if not sample:
        raise InputError(f"{file.name}: is empty")
    return sample


class TextPart:
    """With `names`, the words are those ids, and become their rows."""

    def __init__(self, file: File, names: Texts | None = None) -> None:
        self.file, self.names, self.check_unchanged = file, names, file.check_unchanged
        width = max(multimode(map(len, sample_lines(file))))
        rows, starts, self.offsets, offset = 0, [], [], 0
        self.step = batch_rows(width)
        with file.open() as stream:
            for line in iter(lambda: stream.readline(limits.MAX_LINE_LENGTH + 1), b""):
                if len(line) > limits.MAX_LINE_LENGTH:
                    self.place(rows)  # reads up to this line, and refuses it
                if _content(line):
                    if rows % self.step == 0:
                        starts.append(rows)
                        self.offsets.append(offset)
                    rows += 1
                offset += len(line)
        self.header = Header(file.name, rows, width, np.dtype(float), starts[:1] if file.compressed else starts)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        names = from_texts(self.names) if self.names else None
        with self.file.open() as stream:
            stream.seek(self.offsets[start // self.step])
            lines = islice(filter(None, map(_content, stream)), start % self.step, None)
            for first in range(start, stop, self.step):
                yield self._values(list(islice(lines, min(self.step, stop - first))), first, names)

    def ids(self) -> None:
        return None

    def place(self, row: int) -> str:
        numbers = (number for number, line in enumerate(read_lines(self.file), 1) if _content(line.encode()))
        return f"{self.file.name}, line {next(islice(numbers, row, None), '?')}"

    def _values(self, lines: list[bytes], first: int, names: pa.ChunkedArray | None) -> np.ndarray:
        width = self.header.width
        split = pc.ascii_split_whitespace(
            pa.array([line.decode(errors="replace") for line in lines], pa.large_string())
        )
        lengths = pc.list_value_length(split).to_numpy()
        if len(wrong := np.flatnonzero(lengths != width)):
            place = self.place(first + int(wrong[0]))
            raise InputError(f"{place}: has {lengths[wrong[0]]} entries, where other lines have {width}")
        words = split.flatten()
        if names is None:
            values = parse_numbers(
                words, lambda at, word: f"{self.place(first + at // width)}: {word!r} is not a number"
            )
        elif (values := find(words, names)).min() < 0:
            at = int(values.argmin())
            raise InputError(f"{self.place(first + at // width)}: {words[at].as_py()[:60]!r} is not the id of an item")
        return values.reshape(-1, width)


def _content(line: bytes) -> bytes:
    return line.removeprefix(b"\xef\xbb\xbf").strip()


def lists_use_names(file: File, ids: Texts | None) -> bool:
    """Whether ranked lists hold ids or row numbers. If ids are numbers too, an item's place in its own list decides."""
    sample = sample_lines(file)
    words = [word for line in sample for word in line]
    if not all(word.replace(".", "").replace("e+", "").lstrip("-").isdigit() for word in words):
        if ids is None:
            raise InputError(f"{file.name}: holds names, not row numbers; give the list of names as input.items")
        return True
    if ids is None:
        return False
    rows = find(pa.chunked_array([words]), from_texts(ids))
    if [str(row) for row in rows] == words:
        return False
    by_name = sum(line[0] == ids[row] for row, line in enumerate(sample[: len(ids)]))
    by_number = sum(line[0] == str(row) for row, line in enumerate(sample))
    if by_name != by_number:
        return by_name > by_number
    if rows.min() >= 0 and all(float(word) < len(ids) for word in words):
        raise InputError(f"{file.name}: its numbers could be ids or rows; begin each line with the item itself")
    return bool(rows.min() >= 0)
