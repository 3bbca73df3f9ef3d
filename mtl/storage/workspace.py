"""A stage's workspace in the store, where each finished block leaves a receipt."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from mtl.errors import DamagedIndexError
from mtl.model import Array, Column, Table, row_bytes, spans
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import RowTask, Workspace, compute_rows
from mtl.storage.arrays import StoredTable
from mtl.storage.folder import Folder

PUT_CHUNK_BYTES = 2**21
BLOCK_RECEIPTS = "blocks"


class StoredWorkspace(Workspace):
    def __init__(self, runner: Runner, root: Folder, path: str) -> None:
        super().__init__(runner)
        self.root, self.path = root, path
        self.names: set[str] = set()
        self.resumed_blocks = 0

    def put(self, name: str, array: Array) -> Table:
        chunk_rows = max(1, min(len(array), PUT_CHUNK_BYTES // row_bytes(array)))
        table = self._create(name, array.shape, array.dtype, chunk_rows)
        hashes = [table.write_chunk(number, array[rows]) for number, rows in enumerate(spans(len(array), chunk_rows))]
        return replace(table, hashes=b"".join(hashes))

    def _fill(
        self, task: RowTask, count: int, block: int, groups: list[list[slice]], columns: dict[str, Column]
    ) -> tuple[Table, ...]:
        tables = [self._create(name, c.shape(count), np.dtype(c.dtype), block) for name, c in columns.items()]
        receipts = self.root / self.path / BLOCK_RECEIPTS / tables[0].path.rsplit("/", 1)[1]
        outcomes = list(chain.from_iterable(self.map(partial(_write_blocks, task, tables, receipts), groups)))
        self.resumed_blocks += sum(resumed for _, resumed in outcomes)
        return tuple(
            replace(table, hashes=bytes.fromhex("".join(hashes[place] for hashes, _ in outcomes)))
            for place, table in enumerate(tables)
        )

    def _create(self, name: str, shape: tuple[int, ...], dtype: np.dtype, chunk_rows: int) -> StoredTable:
        if name in self.names:
            name = f"{name}-{len(self.names)}"
        self.names.add(name)
        table = StoredTable(self.root, f"{self.path}/{name}", tuple(map(int, shape)), dtype, int(chunk_rows))
        table.create()
        return table


def _write_blocks(
    task: RowTask, tables: list[StoredTable], receipts: Folder, blocks: list[slice]
) -> list[tuple[list[str], bool]]:
    return [_write_block(task, tables, receipts, rows) for rows in blocks]


def _write_block(task: RowTask, tables: list[StoredTable], receipts: Folder, rows: slice) -> tuple[list[str], bool]:
    """The hashes of a block's chunks, and whether an earlier run had written them."""
    number = rows.start // tables[0].chunk_rows
    try:
        if hashes := receipts.read(str(number)):
            for table, known in zip(tables, hashes, strict=True):
                replace(table, hashes=bytes.fromhex(known) * (number + 1)).read_chunk(number)
            return hashes, True
    except (DamagedIndexError, ValueError):
        pass  # torn by a power cut, or damaged since
    outputs = compute_rows(task, rows)
    hashes = [table.write_chunk(number, values).hex() for table, values in zip(tables, outputs, strict=True)]
    receipts.write(str(number), hashes, durable=False)
    return hashes, False
