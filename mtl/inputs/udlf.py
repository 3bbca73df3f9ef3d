"""UDLF's list (a name on each line) and classes file (name:class on each line), as tables of items."""

from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from mtl.errors import InputError
from mtl.inputs.files import File
from mtl.inputs.ids import first_true
from mtl.inputs.lines import read_blocks, read_lines
from mtl.inputs.readers import Batch, Reader
from mtl.inputs.texts import TEXT

NAME_AND_CLASS = r"^(?P<id>.*[^\s])\s*:\s*(?P<label>[^:/\\]*)$"


class NamesReader(Reader):
    """It is a classes file if at least half of its lines look so."""

    def __init__(self, file: File) -> None:
        self.file = file
        balance = sum(
            2 * pc.match_substring_regex(some, NAME_AND_CLASS).true_count - len(some) for some in self._lines()
        )
        super().__init__(file.name, pa.schema(dict.fromkeys(["id", "label"] if balance >= 0 else ["id"], TEXT)))

    def place(self, row: int, wanted: Sequence[int]) -> str:
        numbers = (number for number, line in enumerate(read_lines(self.file), 1) if line.strip())
        return f"{self.name}, line {next(islice(numbers, row, None), '?')}"

    def _read(self, wanted: list[int], group: int | None, size: int) -> Iterator[Batch]:
        first = 0
        for lines in self._lines():
            columns = pc.extract_regex(lines, NAME_AND_CLASS).flatten() if self.stored > 1 else [lines]
            if (row := first_true(columns[0].is_null())) is not None:
                raise InputError(f"{self.place(first + row, wanted)}: is not name:class, as the other lines are")
            yield [columns[at] for at in wanted]
            first += len(lines)

    def _lines(self) -> Iterator[pa.Array]:
        for block in read_blocks(self.file):
            lines = pc.utf8_trim_whitespace(pa.array(block.splitlines(), TEXT))
            yield lines.filter(pc.not_equal(lines, ""))
