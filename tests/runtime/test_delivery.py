"""Rows that are brought from all over a table: against NumPy, and what they cost."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.model import spans
from mtl.runtime import delivery
from mtl.runtime.delivery import Received, deliver
from mtl.runtime.halo import take_ranges
from mtl.runtime.memory import Budget, using
from mtl.runtime.pieces import Joined, Piece
from mtl.storage import chunk_cache, shards
from tests.storage.test_arrays import SMALL_CACHE, stored, workspace


@given(st.integers(0, 999), st.integers(1, 6))
def test_joined_pieces_read_as_one_table(seed, count):
    rng = np.random.default_rng(seed)
    tables = [rng.integers(99, size=(9, 2)) for _ in range(count)]
    pieces = [Piece(table, *np.sort(rng.integers(10, size=2)).tolist(), int(rng.integers(5))) for table in tables]
    joined, whole = Joined(pieces), np.vstack([table[start:stop] + shift for table, start, stop, shift in pieces])
    start, stop = np.sort(rng.integers(len(whole) + 1, size=2))
    rows = np.flatnonzero(rng.random(len(whole)) < 0.5).repeat(2)
    np.testing.assert_array_equal(joined[start:stop], whole[start:stop])
    np.testing.assert_array_equal(joined.take(rows), whole[rows])


@pytest.mark.parametrize("grain", [1, 8])
@given(seed=st.integers(0, 999), slab_bytes=st.sampled_from([40_000, 10**6]))
def test_each_block_receives_what_it_asked_for_and_nothing_else(grain, seed, slab_bytes):
    rng = np.random.default_rng(seed)
    values, wanted = rng.random(20_003), rng.integers(-1, -(-20_003 // grain), size=(rng.integers(1, 40), 3))
    wanted[0, 0], wanted[-1, -1] = 0, 20_002 // grain
    with TemporaryDirectory() as folder, using(SMALL_CACHE), pytest.MonkeyPatch.context() as patch:
        patch.setattr(delivery, "MAX_SLAB_BYTES", slab_bytes)
        found = deliver(workspace(folder), [stored(folder, values, 4096)], wanted.__getitem__, len(wanted), 16, grain)
        for block in spans(len(wanted), 16):
            [table], rows = found.at(block), np.unique(wanted[block][wanted[block] >= 0]) * grain
            assert isinstance(table, Received)
            np.testing.assert_array_equal(table.take(rows), values[rows])
            lengths = np.minimum(grain, len(values) - rows)
            expected = [value for row in rows for value in values[row : row + grain]]
            np.testing.assert_array_equal(take_ranges(table, rows, lengths), expected)
            with pytest.raises(IndexError):
                table.take(np.setdiff1d(np.arange(60) * grain, rows)[:1])


@pytest.mark.parametrize("count", [8_000, 64_000])
def test_scattered_rows_cost_a_few_times_their_size_at_any_size(tmp_path, monkeypatch, bytes_read, count):
    monkeypatch.setattr(shards, "PAGE_BYTES", 2048)
    monkeypatch.setattr(Budget, "task_bytes", 4 * 10**6)
    rng, block = np.random.default_rng(0), 512
    values, wanted = rng.random((count, 16)), rng.integers(count, size=(count, 2))
    with using(SMALL_CACHE):
        work = workspace(tmp_path, "delivery")
        found = deliver(work, [stored(tmp_path, values, block)], wanted.__getitem__, count, block)
        chunk_cache.clear()
        for rows in spans(count, block):
            asked = np.unique(wanted[rows])
            np.testing.assert_array_equal(found.at(rows)[0].take(asked), values[asked])
    assert sum(bytes_read) < 10 * values.nbytes  # taken straight, the larger one is read 15 times
