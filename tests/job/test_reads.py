"""What a whole job reads for each item, when its tables are far larger than the cache."""

import numpy as np
import pandas as pd
import pytest

import mtl
from mtl.kernels import renumber
from mtl.pins import layout
from mtl.runtime import delivery, memory, shuffle, workspace
from mtl.runtime.progress import Progress
from mtl.storage import chunk_cache, shards
from mtl.walks import stage
from tests.job.shop import contents


class Reads(Progress):
    def __init__(self, sizes):
        self.sizes, self.by_stage, self.stage = sizes, {}, None

    def start(self, stage):
        self.stage = stage
        self.sizes.clear()

    def finish(self):
        self.by_stage[self.stage] = self.by_stage.get(self.stage, 0) + sum(self.sizes)


def simulated(folder, count):
    """Points on a plane, and boards that have nothing to do with it. Each is pinned by two users."""
    rng = np.random.default_rng(0)
    items = np.tile(rng.integers(count, size=count), 2)
    pins = pd.DataFrame({"item": items, "board": np.arange(2 * count) // 4})
    given = {"features": rng.random((count, 2), np.float32) @ rng.random((2, 16), np.float32), "pins": pins}
    sections = {"neighbors": {"size": 20, "search": "approximate"}, "embed": {"method": "none"}}
    return {"output": folder, "input": given, **sections}


@pytest.fixture
def scaled_down(monkeypatch):
    """Blocks, pages and thresholds at which some thousand items behave as millions do."""
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", 512)
    monkeypatch.setattr(shards, "PAGE_BYTES", 4096)
    monkeypatch.setattr(shuffle, "DIRECT_BYTES", 0)
    monkeypatch.setattr(shuffle, "FAN_IN", 8)
    monkeypatch.setattr(stage, "UNGROUPED_ITEMS", 0)
    monkeypatch.setattr(delivery, "WASTE", 1)


def test_reads_for_each_item_stay_level(tmp_path, monkeypatch, bytes_read, scaled_down):
    monkeypatch.setattr(memory.Budget, "cache_bytes", 100_000)
    found = []
    for count in (4_000, 32_000):
        chunk_cache.clear()
        mtl.run(simulated(tmp_path / str(count), count), progress=(reads := Reads(bytes_read)))
        found.append({name: reads.by_stage[name] / count for name in ("neighbors", "rerank", "blend")})
    for name, size in found[1].items():
        assert 0 < size < 1.5 * found[0][name], name


def test_no_means_of_saving_memory_changes_a_list(tmp_path, monkeypatch, scaled_down):
    expected = contents(mtl.run(simulated(tmp_path / "roomy", 4_000))["output"])
    delivered, answer = [], delivery._answer
    monkeypatch.setattr(delivery, "_answer", lambda *given: delivered.append(1) or answer(*given))
    monkeypatch.setattr(memory.Budget, "cache_bytes", 20_000)
    monkeypatch.setattr(memory.Budget, "task_bytes", 1_000_000)
    monkeypatch.setattr(layout, "MOST_PINS", 1000)
    monkeypatch.setattr(renumber, "MAX_SLOTS", 0)
    monkeypatch.setattr("mtl.rules.pin_sample.TASK_PINS", 1024)
    assert contents(mtl.run(simulated(tmp_path / "tight", 4_000))["output"]) == expected
    assert delivered
    roomy, tight = (mtl.open_index(tmp_path / name) for name in ("roomy", "tight"))
    assert tight.query(["1", "2", "3"]) == roomy.query(["1", "2", "3"])
