"""Stored tables against NumPy and against Zarr's own reader, and what reading them costs."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from mtl.errors import DamagedIndexError
from mtl.model import Column
from mtl.runtime import shuffle as shuffling
from mtl.runtime.memory import PROCESS_BYTES, Budget, using
from mtl.runtime.progress import Progress
from mtl.runtime.runner import Runner
from mtl.storage import chunk_cache
from mtl.storage.folder import Folder
from mtl.storage.workspace import StoredWorkspace

SMALL_CACHE = Budget(PROCESS_BYTES + 10**6, 1)


def workspace(folder, stage="stage"):
    return StoredWorkspace(Runner(SMALL_CACHE, Progress()), Folder.at(folder), stage)


def stored(folder, values, block):
    column = Column(values.dtype, *values.shape[1:])
    [table] = workspace(folder).fill(lambda rows: (values[rows],), len(values), block, values=column)
    chunk_cache.clear()
    return table


@given(
    st.integers(0, 2**20),
    st.integers(1, 700),
    st.sampled_from([(), (0,), (1,), (300,), (2100,)]),
    st.sampled_from(["bool", "uint16", "int32", "float64"]),
    st.sampled_from([64, 97, 250]),
)
def test_every_way_of_reading_gives_the_rows(seed, count, columns, dtype, block):
    rng = np.random.default_rng(seed)
    values = rng.integers(rng.choice([1, 2, 1000]), size=(count, *columns)).astype(dtype)
    with TemporaryDirectory() as folder, using(SMALL_CACHE):
        table = stored(folder, values, block)
        for _ in range(4):
            rows, (start, stop) = rng.integers(count, size=rng.choice([0, 1, 5, 300])), rng.integers(count + 1, size=2)
            np.testing.assert_array_equal(table.take(rows), values[rows])
            np.testing.assert_array_equal(table[start:stop], values[start:stop])
        np.testing.assert_array_equal(table[:], values)
        np.testing.assert_array_equal(zarr.open_array(f"{folder}/{table.path}", mode="r")[:], values)


def test_any_flipped_byte_and_a_swapped_chunk_are_noticed(tmp_path):
    table = stored(tmp_path, np.random.default_rng(0).random((512, 200)), 256)
    first, second = (tmp_path / table.path / f"c.{number}.0" for number in (0, 1))
    good = first.read_bytes()
    flipped = [
        good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (0, 300, 400, len(good) // 2, len(good) - 1)
    ]
    for content in [*flipped, good[:-1], b"", second.read_bytes()]:
        first.write_bytes(content)
        for read in (lambda: table[:256], lambda: [table[row : row + 1] for row in range(256)]):
            chunk_cache.clear()
            with pytest.raises(DamagedIndexError, match="chunk 0"):
                read()


def test_a_row_costs_a_page_and_not_its_chunk(tmp_path, bytes_read):
    stored(tmp_path, np.random.default_rng(0).random((4096, 100)), 4096).take(np.array([1000]))
    assert sum(bytes_read) < 40_000


@pytest.mark.parametrize("count", [4_000, 40_000])
def test_a_shuffle_under_a_small_cache_reads_each_row_a_few_times(tmp_path, monkeypatch, bytes_read, count):
    monkeypatch.setattr(shuffling, "DIRECT_BYTES", 0)
    monkeypatch.setattr(shuffling, "FAN_IN", 16)
    monkeypatch.setattr(shuffling, "block_rows", lambda *_: 256)
    rng = np.random.default_rng(0)
    values, rows = rng.random((count, 128)), rng.permutation(count)
    shuffled = shuffling.shuffle(workspace(tmp_path, "shuffle"), "values", stored(tmp_path, values, 256), rows)
    assert sum(bytes_read) < 6 * values.nbytes  # taken straight, the larger one is read 16 times
    np.testing.assert_array_equal(shuffled[:], values[rows])
