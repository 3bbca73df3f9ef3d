"""Reads every chunk of some tables."""

from collections.abc import Iterable

from mtl.errors import DamagedIndexError
from mtl.model import row_bytes, spans
from mtl.runtime.runner import Runner
from mtl.storage.arrays import StoredTable

TASK_BYTES = 2**27


def damage(runner: Runner, tables: Iterable[StoredTable]) -> list[str]:
    """One message for each chunk that is missing or altered."""
    tasks: list[list[tuple[StoredTable, slice]]] = [[]]
    load = 0
    for table in {table.path: table for table in tables}.values():
        chunk_bytes = table.chunk_rows * row_bytes(table)
        for numbers in spans(table.chunk_count, max(1, TASK_BYTES // chunk_bytes)):
            if load >= TASK_BYTES:
                tasks.append([])
                load = 0
            tasks[-1].append((table, numbers))
            load += (numbers.stop - numbers.start) * chunk_bytes
    return [message for messages in runner.map(_check, tasks) for message in messages]


def _check(parts: list[tuple[StoredTable, slice]]) -> list[str]:
    messages = []
    for table, numbers in parts:
        for number in range(numbers.start, numbers.stop):
            try:
                table.read_chunk(number, check_only=True)
            except DamagedIndexError as error:
                messages.append(error.cause)
    return messages
