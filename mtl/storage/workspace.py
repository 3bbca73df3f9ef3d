"""A stage's workspace in the store, where each finished block leaves a receipt."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from xxhash import xxh3_128_hexdigest

from mtl.errors import DamagedIndexError
from mtl.model import Array, Column, Table, row_bytes, spans
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import Keep, Output, Workspace
from mtl.storage.arrays import StoredTable
from mtl.storage.folder import Folder
from mtl.storage.shards import PAGE_BYTES, page_rows_for

PUT_CHUNK_BYTES = 2**21
BLOCK_RECEIPTS, SCRATCH = "blocks", "scratch"
Block = tuple[int, list[str]]  # its number, and the hash of its chunk in each table


class StoredWorkspace(Workspace):
    def __init__(self, runner: Runner, root: Folder, path: str) -> None:
        super().__init__(runner)
        self.root, self.path = root, path
        self.names: set[str] = set()
        self.resumed_blocks = 0

    def put(self, name: str, array: Array) -> Table:
        return _written(self._create(name, array.shape, array.dtype, _chunk_rows(array)), array)

    def keeper(self, size: int | None = None) -> Keep:
        if size is not None and not self.runner.client and size <= self.runner.budget.task_bytes // 2:
            return super().keeper()
        return partial(_keep, self.root, f"{self.path}/{SCRATCH}")

    def clear_scratch(self) -> None:
        (self.root / self.path).remove(SCRATCH)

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
        table = _table(self.root, f"{self.path}/{name}", shape, dtype, chunk_rows)
        table.create()
        return table


def _table(root: Folder, path: str, shape: tuple[int, ...], dtype: np.dtype, chunk_rows: int) -> StoredTable:
    page_rows = page_rows_for(chunk_rows, Column(dtype, *shape[1:]).row_bytes)
    return StoredTable(root, path, tuple(map(int, shape)), dtype, int(chunk_rows), page_rows)


def _chunk_rows(array: Array) -> int:
    """A power of two divides into pages."""
    rows = max(1, PUT_CHUNK_BYTES // row_bytes(array))
    return (
        max(1, len(array)) if array.nbytes <= PAGE_BYTES else 1 << min(rows.bit_length() - 1, len(array).bit_length())
    )


def _written(table: StoredTable, array: Array) -> StoredTable:
    hashes = [table.write_chunk(number, array[rows]) for number, rows in enumerate(spans(len(array), table.chunk_rows))]
    return replace(table, hashes=b"".join(hashes))


def _keep(root: Folder, scratch: str, array: Array) -> Table:
    """Named by its content, so that a repeated task or an earlier attempt does no harm."""
    array = np.ascontiguousarray(array)
    name = xxh3_128_hexdigest(array.reshape(-1).view(np.uint8).data, hash((array.itemsize, *array.shape)) % 2**64)
    return _written(_table(root, f"{scratch}/{name}", array.shape, array.dtype, _chunk_rows(array)), array)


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
