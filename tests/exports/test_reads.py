"""What an export reads when the lists are far larger than the cache."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import mtl
from mtl.config import Export
from mtl.exports.blocks import shown_lists
from mtl.exports.formats import parquet_part
from mtl.exports.hand_off import hand_off
from mtl.runtime import delivery, halo, shuffle, workspace
from mtl.runtime.memory import PROCESS_BYTES, Budget, using
from mtl.runtime.progress import Progress
from mtl.runtime.runner import Runner
from mtl.storage import chunk_cache
from mtl.storage.arrays import StoredTable

SMALL_CACHE = Budget(PROCESS_BYTES + 3 * 10**6, 1)
TOP = 20


@pytest.mark.parametrize(("count", "has_rules"), [(2_000, False), (16_000, False), (16_000, True)])
def test_the_lists_are_read_a_few_times_at_any_size(count, has_rules, build, tmp_path, monkeypatch, bytes_read):
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", 256)
    monkeypatch.setattr(shuffle, "DIRECT_BYTES", 0)
    monkeypatch.setattr(shuffle, "FAN_IN", 4)
    monkeypatch.setattr("mtl.exports.hand_off.PART_ENTRIES", TOP * 512)
    build(count, search="approximate", **{"eligible": np.arange(count) % 3 > 0} if has_rules else {})
    index, runner = mtl.open_index(tmp_path / "index"), Runner(SMALL_CACHE, Progress())
    assert len(set(index.order.positions[:256] // 256)) > count / 512  # a block of input rows lies in most chunks
    expected, size = index.shown(slice(None), TOP), count * 25 * 8
    with using(SMALL_CACHE):
        bytes_read.clear()
        chunk_cache.clear()
        hand_off(index, Export(path=tmp_path / "related", top=TOP), runner)
        assert 0 < sum(bytes_read) < (1.5 + has_rules) * size
        bytes_read.clear()
        chunk_cache.clear()
        with shown_lists(runner, index, TOP, scored=True) as lists:
            found = list(lists)
        assert 0 < sum(bytes_read) < 8 * size
    np.testing.assert_array_equal(np.vstack([block.neighbors for block in found]), expected[0])
    np.testing.assert_array_equal(np.vstack([block.scores for block in found]), expected[1])


def test_a_part_is_the_same_when_no_vector_may_be_read_whole(build, tmp_path, monkeypatch):
    count = 2_000
    build(count, search="approximate", eligible=np.arange(count) % 3 > 0, group=np.arange(count) // 2)
    index = mtl.open_index(tmp_path / "index")
    expected, last = parquet_part(index, index.catalogue.ids, TOP, slice(300, 400)), index.neighbors[[-1, 0], :3]
    table, ids = index.to_arrow(TOP), [index.ids[row] for row in index.order.rows[300:400]]
    assert pq.read_table(pa.BufferReader(expected[0])) == table.filter(pc.is_in(table["item"], pa.array(ids)))
    read = StoredTable.__getitem__

    def only_some(table, rows):
        assert len(range(len(table))[rows]) < count
        return read(table, rows)

    monkeypatch.setattr(chunk_cache, "has_room_for", lambda size: False)
    monkeypatch.setattr(halo, "WINDOW_ROWS", 100)
    monkeypatch.setattr(StoredTable, "__getitem__", only_some)
    assert parquet_part(index, index.catalogue.ids, TOP, slice(300, 400)) == expected
    np.testing.assert_array_equal(index.neighbors[[-1, 0], :3], last)


@pytest.mark.parametrize("has_rules", [False, True])
def test_ids_that_outgrow_the_cache_are_delivered_to_the_parts(has_rules, build, tmp_path, monkeypatch):
    monkeypatch.setattr("mtl.exports.hand_off.PART_ENTRIES", 1024)
    monkeypatch.setattr(delivery, "WASTE", 1)
    index = build(9_000, search="approximate", **{"eligible": np.arange(9_000) % 3 > 0} if has_rules else {})
    answered, answer = set(), delivery._answer
    monkeypatch.setattr(delivery, "_answer", lambda *given: answered.add(given[0][0].path) or answer(*given))
    hand_off(index, Export(path=tmp_path / "cached", top=2))
    assert not answered
    hand_off(index, Export(path=tmp_path / "sent", top=2), Runner(Budget(PROCESS_BYTES + 200_000, 1), Progress()))
    assert answered == {index.catalogue.ids.data.path, index.catalogue.ids.offsets.path}
    cached, sent = (
        {file.name: file.read_bytes() for file in (tmp_path / name).glob("*/*")} for name in ("cached", "sent")
    )
    assert sent == cached
