"""The files of a table of items, pins or blocked pairs, divided between tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import pyarrow as pa

from mtl.inputs.checks import Place
from mtl.inputs.clues import Clues
from mtl.inputs.files import File
from mtl.inputs.records import Records, RoleReader, check_same_roles, cleaned
from mtl.inputs.spread import Share, Spread, shares_of
from mtl.model import spans
from mtl.runtime.on_client import on_client, workers_can
from mtl.runtime.workspace import Workspace
from mtl.storage.exchange import Exchange

Result = TypeVar("Result")
ROW_BITS = 40


class Stretch(NamedTuple):
    number: int  # of the file
    file: File
    groups: Sequence[int | None] = (None,)  # of its rows; None is all

    def batches(self, reader: RoleReader) -> Iterator[tuple[int, Records]]:
        """Some rows at a time, each after the number that `TableFiles.place` takes for the first."""
        for first, records in (batch for group in self.groups for batch in reader.batches(group)):
            yield (self.number << ROW_BITS) + first, records


@dataclass(frozen=True)
class TableFiles:
    stretches: tuple[Stretch, ...]
    opener: Callable[[File], RoleReader]
    first: RoleReader  # of the first file, whose roles all must have

    @classmethod
    def of(cls, files: Sequence[File], opener: Callable[[File], RoleReader]) -> "TableFiles":
        first = opener(files[0])
        first.log_unused()
        return cls(tuple(Stretch(*pair) for pair in enumerate(files)), opener, first)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(self.first.positions)

    def open(self, stretch: Stretch) -> RoleReader:
        reader = self.opener(stretch.file) if stretch.number else self.first
        check_same_roles(stretch.file.name, reader.positions, self.first.reader.name, self.roles, optional=("time",))
        return reader

    def place(self, row: int) -> str:
        """`row` is a file's number, then `ROW_BITS` for the row in it."""
        number, row = divmod(row, 1 << ROW_BITS)
        return self.open(self.stretches[number]).place(row)

    def shares(self, size: int) -> Iterator["TableFiles"]:
        """About `size` bytes of files for each task. Text can only be read from its beginning."""
        held: list[Stretch] = []
        total = 0
        for stretch in self.stretches:
            is_split = stretch.file.size > size and stretch.file.format in ("parquet", "memory")
            if held and (is_split or total > size):
                yield replace(self, stretches=tuple(held))
                held, total = [], 0
            if is_split:
                groups = range(len(self.open(stretch).reader.starts))
                for some in spans(len(groups), max(1, len(groups) * size // stretch.file.size)):
                    yield replace(self, stretches=(stretch._replace(groups=groups[some]),))
            else:
                held.append(stretch)
                total += stretch.file.size
        if held:
            yield replace(self, stretches=tuple(held))

    def read(self, work: Workspace, size: int, task: Callable[["TableFiles", Clues], Result]) -> list[Result]:
        """A task for each share, on the workers if they can reach the files. It runs again if it missed a clue."""
        shares, first = list(self.shares(size // 4)), self.stretches[0].file
        with on_client(work, first.data is not None or not workers_can(work.runner, first.check_unchanged)):
            reads = work.map(partial(_with_clues, task, ()), shares)
            shown = {fact for clues, _ in reads for fact in clues.shown}
            again = [at for at, (clues, _) in enumerate(reads) if clues.missed & shown]
            redone = work.map(partial(_with_clues, task, tuple(shown)), [shares[at] for at in again])
        for at, read in zip(again, redone, strict=True):
            reads[at] = read
        return [result for _, result in reads]

    def spread(self, work: Workspace, clean: bool = True) -> tuple[dict[str, Spread], Place]:
        """Each role's column, and the place of a row in them."""
        exchange = Exchange(work, resumes=True)
        reads = self.read(work, exchange.piece_bytes, partial(_spread, exchange, clean))

        def place(row: int) -> str:
            for first, count in (batch for _, batches in reads for batch in batches):
                if row < count:
                    return self.place(first + row)
                row -= count
            raise IndexError(row)

        pieces = [piece for some, _ in reads for piece in some]
        return {role: Spread(work, exchange, (one[at] for one in pieces)) for at, role in enumerate(self.roles)}, place


def _with_clues(
    task: Callable[[TableFiles, Clues], Result], known: Sequence[str], files: TableFiles
) -> tuple[Clues, Result]:
    return (clues := Clues(known)), task(files, clues)


def _spread(
    exchange: Exchange, clean: bool, files: TableFiles, clues: Clues
) -> tuple[list[list[Share]], list[tuple[int, int]]]:
    """The shares, and each batch's first row and length."""
    batches = []

    def columns() -> Iterator[list[pa.ChunkedArray]]:
        for first, records in (batch for stretch in files.stretches for batch in stretch.batches(files.open(stretch))):
            batches.append((first, len(records)))
            found = (cleaned(records, clues) if clean else records).columns
            yield [found[role] for role in files.roles]

    return shares_of(exchange, columns()), batches
