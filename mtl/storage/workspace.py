"""A stage's workspace in the store, where each finished block leaves a receipt."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from mtl.errors import DamagedIndexError
from mtl.model import Array, Column, Table, row_bytes, spans
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import Output, Workspace
from mtl.storage.arrays import StoredTable
from mtl.storage.folder import Folder
from mtl.storage.shards import page_rows_for

PUT_CHUNK_BYTES = 2**21
BLOCK_RECEIPTS = "blocks"
Block = tuple[int, list[str]]  # its number, and the hash of its chunk in each table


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

    def _output(self, count: int, block: int, columns: dict[str, Column]) -> Output:
        tables = [self._create(name, c.shape(count), np.dtype(c.dtype), block) for name, c in columns.items()]
        receipts = self.root / self.path / BLOCK_RECEIPTS / tables[0].path.rsplit("/", 1)[1]
        numbers = [int(name) for name in receipts.names() if name.isdigit()]
        done = dict(filter(None, self.map(partial(_intact_block, tables, receipts), numbers)))
        self.resumed_blocks += len(done)
        return Output(partial(_write_block, tables, receipts), partial(_finish, tables, done), done)

    def _create(self, name: str, shape: tuple[int, ...], dtype: np.dtype, chunk_rows: int) -> StoredTable:
        if name in self.names:
            name = f"{name}-{len(self.names)}"
        self.names.add(name)
        page_rows = page_rows_for(chunk_rows, Column(dtype, *shape[1:]).row_bytes)
        table = StoredTable(self.root, f"{self.path}/{name}", tuple(map(int, shape)), dtype, int(chunk_rows), page_rows)
        table.create()
        return table


def _intact_block(tables: list[StoredTable], receipts: Folder, number: int) -> Block | None:
    try:
        hashes = receipts.read(str(number))
        for table, known in zip(tables, hashes or (), strict=True):
            replace(table, hashes=bytes.fromhex(known) * (number + 1)).read_chunk(number, check_only=True)
    except (DamagedIndexError, ValueError):
        return None  # torn by a power cut, or damaged since
    return number, hashes


def _write_block(tables: list[StoredTable], receipts: Folder, number: int, arrays: tuple[Array, ...]) -> Block:
    hashes = [table.write_chunk(number, values).hex() for table, values in zip(tables, arrays, strict=True)]
    receipts.write(str(number), hashes, durable=False)
    return number, hashes


def _finish(tables: list[StoredTable], done: dict[int, list[str]], written: Iterable[Block]) -> tuple[Table, ...]:
    blocks = [hashes for _, hashes in sorted([*done.items(), *written])]
    return tuple(
        replace(table, hashes=bytes.fromhex("".join(hashes[place] for hashes in blocks)))
        for place, table in enumerate(tables)
    )
