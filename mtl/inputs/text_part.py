"""UDLF's and word2vec's text files: a line for each item, holding numbers or names between spaces."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import multimode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.checks import Kind, check_dimensions
from mtl.inputs.content import MIN_ROWS
from mtl.inputs.feature_columns import choose_columns
from mtl.inputs.files import File
from mtl.inputs.formats import TABLES
from mtl.inputs.ids import find
from mtl.inputs.lines import read_lines
from mtl.inputs.numbers import is_value, parse_numbers
from mtl.inputs.parts import ID_ROWS, Header, IdReader, Part, batch_rows
from mtl.inputs.table_part import open_features, table_parts
from mtl.inputs.texts import TEXT, from_texts, to_texts
from mtl.model import Texts

SAMPLE_LINES = 20
PADDING = "-1"


def open_parts(files: Sequence[File], kind: Kind, columns: Columns, names: Texts | None) -> dict[str, Part]:
    """Tables and text, by their files' names."""
    tables = [open_features(file, columns) for file in files if _is_table(file, kind)]
    parts: dict[str, Part] = {part.reader.name: part for part in table_parts(tables, columns, kind)} if tables else {}
    return parts | {file.name: TextPart(file, kind, names) for file in files if file.name not in parts}


def estimate_shape(files: Sequence[File], kind: Kind, columns: Columns) -> tuple[int, int]:
    """From the first lines of the largest file."""
    file = max(files, key=lambda file: file.size)
    layout = choose_columns(open_features(file, columns), columns) if _is_table(file, kind) else TextLayout(file, kind)
    width = layout.width
    lengths = list(map(len, islice(read_lines(file), 8))) if file.format != "parquet" else [8 * width]
    row_length = max(float(np.mean(lengths[1:] or lengths)), 2 * width)  # a cell may run over many lines
    rows = max(1, round(sum(file.size for file in files) / row_length))
    return rows if kind in ("features", "lists") else width, width


def sample_lines(file: File) -> tuple[int, list[list[str]]]:
    """How many lines of comment come first, as NumPy writes them, and the words of the next few lines."""
    sample: list[list[str]] = []
    comments = 0
    for line in islice(filter(str.strip, read_lines(file)), SAMPLE_LINES):
        if line.startswith("# ") and not sample and not all(map(is_value, line.split()[1:])):
            comments += 1
            continue
        sample.append([word.decode() for word in line.encode().split(maxsplit=limits.MAX_DIMENSIONS)])
        check_dimensions(file.name, len(sample[-1]))
        if sum(map(len, sample)) > limits.MAX_DIMENSIONS:
            break
    if not sample:
        raise InputError(f"{file.name}: is empty")
    return comments, sample


def _is_table(file: File, kind: Kind) -> bool:
    """A .txt file is a spreadsheet's if its cells lie between commas or semicolons, or tabs under a header."""
    if file.format != "text" or kind == "lists":
        return file.format in TABLES
    lines = list(islice(filter(str.strip, read_lines(file)), SAMPLE_LINES))
    if 2 * sum(bool(re.search("[,;]", line.strip().partition(" ")[0][1:] + line[-80:])) for line in lines) > len(lines):
        return True
    return "\t" in lines[0] and not is_value(lines[0].split()[-1]) if lines else False


class TextLayout:
    """What the first lines show: word2vec's count and width, and whether each line begins with an id."""

    def __init__(self, file: File, kind: Kind) -> None:
        self.skip, sample = sample_lines(file)
        first, self.declared = sample[0], None
        counts = kind == "features" and len(first) == 2 and all(word.isdecimal() for word in first) and len(sample) > 1
        if counts and len(sample[1]) == int(first[1]) + 1 > 2:
            self.skip, self.declared, sample = self.skip + 1, int(first[0]), sample[1:]
        words = 2 * sum(not is_value(line[0]) for line in sample) > len(sample)
        self.has_ids = kind == "features" and (self.declared is not None or words)
        self.width = max(multimode(map(len, sample))) - self.has_ids


class TextPart:
    """Ranked lists may hold `names` in place of row numbers. Without them, each line's first word names its item."""

    def __init__(self, file: File, kind: Kind, names: Texts | None = None) -> None:
        self.file, self.check_unchanged = file, file.check_unchanged
        self.layout = layout = TextLayout(file, kind)
        rows, starts, self.offsets, offset = -layout.skip, [], [], 0
        self.step = batch_rows(layout.width)
        with file.open() as stream:
            for line in iter(lambda: stream.readline(limits.MAX_LINE_LENGTH + 1), b""):
                if len(line) > limits.MAX_LINE_LENGTH:
                    self.place(rows)  # reads up to this line, and refuses it
                if _content(line):
                    if rows >= 0 and rows % self.step == 0:
                        starts.append(rows)
                        self.offsets.append(offset)
                    rows += 1
                offset += len(line)
        if layout.declared not in (None, rows):
            raise InputError(f"{file.name}: has {rows:,} vectors, but declares {layout.declared:,}", "is it cut short?")
        by_name = kind == "lists" and _lists_use_names(file, names)
        self.has_ids, self.names = layout.has_ids, names if by_name else None
        if by_name:
            heads = pa.chunked_array([chunk for words in self._first_words() for chunk in words.chunks], TEXT)
            # Lines that each begin with another item are keyed by it, and may come in any order.
            if names is None or (rows == len(names) >= MIN_ROWS and _reorders(heads, names)):
                self.has_ids, self.names = True, to_texts(heads)
        guessed = () if self.has_ids else tuple(f"column {at + 1}" for at in range(layout.width * (kind == "features")))
        starts = starts[:1] if file.compression else starts
        self.header = Header(file.name, rows, layout.width, np.dtype(float), starts, guessed=guessed, verbatim=True)

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        names = from_texts(self.names) if self.names else None
        with self.file.open() as stream:
            if not self.file.compression:
                stream.seek(self.offsets[start // self.step])
            skip = self.layout.skip + start if self.file.compression else start % self.step
            lines = islice(filter(None, map(_content, stream)), skip, None)
            for first in range(start, stop, self.step):
                yield self._values(list(islice(lines, min(self.step, stop - first))), first, names)

    def ids(self) -> list[IdReader]:
        return [self._first_words] if self.has_ids else []

    def _first_words(self) -> Iterator[pa.ChunkedArray]:
        lines = islice(
            filter(None, (_content(line.encode()) for line in read_lines(self.file))), self.layout.skip, None
        )
        while words := [line.split(maxsplit=1)[0].decode() for line in islice(lines, ID_ROWS)]:
            yield pa.chunked_array([words], TEXT)

    def place(self, row: int) -> str:
        numbers = (number for number, line in enumerate(read_lines(self.file), 1) if _content(line.encode()))
        return f"{self.file.name}, line {next(islice(numbers, self.layout.skip + row, None), '?')}"

    def _values(self, lines: list[bytes], first: int, names: pa.ChunkedArray | None) -> np.ndarray:
        width = self.header.width
        split = pc.ascii_split_whitespace(
            pa.array([line.decode(errors="replace") for line in lines], pa.large_string())
        )
        lengths = pc.list_value_length(split).to_numpy()
        if len(wrong := np.flatnonzero(lengths != width + self.layout.has_ids)):
            place = self.place(first + int(wrong[0]))
            raise InputError(
                f"{place}: has {lengths[wrong[0]]} entries, where other lines have {width + self.layout.has_ids}"
            )
        words = (pc.list_slice(split, 1) if self.layout.has_ids else split).flatten()
        if names is None:
            values = parse_numbers(
                words, lambda at, word: f"{self.place(first + at // width)}: {word!r} is not a number"
            )
        elif (unknown := ((values := find(words, names)) < 0) & (np.asarray(pc.not_equal(words, PADDING)))).any():
            at = int(unknown.argmax())
            raise InputError(f"{self.place(first + at // width)}: {words[at].as_py()[:60]!r} is not the id of an item")
        return values.reshape(-1, width)


def _reorders(words: pa.ChunkedArray, names: Texts) -> bool:
    rows = find(from_texts(names), words)
    return bool(rows.min() >= 0 and (np.diff(rows) < 0).any())


def _content(line: bytes) -> bytes:
    return line.removeprefix(b"\xef\xbb\xbf").strip()


def _lists_use_names(file: File, ids: Texts | None) -> bool:
    """Whether ranked lists hold ids or row numbers. If ids are numbers too, an item's place in its own list decides."""
    sample = sample_lines(file)[1]
    words = [word for line in sample for word in line if word != PADDING]
    if not all(word.replace(".", "").replace("e+", "").lstrip("-").isdigit() for word in words):
        return True
    if ids is None or not words:
        return False
    rows = find(pa.chunked_array([words]), from_texts(ids))
    if [str(row) for row in rows] == words:
        return False
    by_name = sum(line[0] == ids[row] for row, line in enumerate(sample[: len(ids)]))
    by_number = sum(line[0] == str(row) for row, line in enumerate(sample))
    if by_name != by_number:
        return by_name > by_number
    if rows.min() >= 0 and all(float(word) < len(ids) for word in words):
        raise InputError(f"{file.name}: its numbers could be ids or rows", "begin each line with the item itself")
    return bool(rows.min() >= 0)
