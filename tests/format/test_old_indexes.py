"""Each archive here holds a simulated collection, the index that a release wrote for it, and what that index answered.

They are never rewritten: every later release must open them, whole.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mtl
from mtl.job import upkeep
from mtl.storage.versions import FORMAT
from tests.job.shop import command

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request, tmp_path):
    shutil.unpack_archive(HERE / f"format-{request.param}.zip", tmp_path)
    return tmp_path


def test_every_version_answers_as_it_did(folder):
    new = [np.load(folder / name)[:3] + 0.25 for name in ("a.npy", "b.npy")]
    for version, expected in json.loads((folder / "answers.json").read_text()).items():
        index = mtl.open_index(folder / "index.zarr", int(version))
        np.testing.assert_equal([index.ids, index.neighbors[:].tolist(), index.scores[:].tolist()], expected["lists"])
        for shelf, pairs in expected.get("shelves", {}).items():
            assert [list(pair) for pair in index.query(index.ids[5], shelf=shelf)] == pairs
        assert [list(pair) for pair in index.query(index.ids[5])] == expected["query"]
        # Lists of new items are computed, not stored, so a later release may order them otherwise.
        found = index.search(new[: len(index.spaces)], top=10)[0].tolist()
        for now, then in zip(found, expected["search"], strict=True):
            assert now[0] == then[0]
            assert set(then) <= set(now)


def test_it_can_be_verified_evaluated_rolled_back_and_rebuilt(folder):
    index = str(folder / "index.zarr")
    assert upkeep.verify(index) == []
    assert command("evaluate", index).returncode == 0
    assert upkeep.rollback(index) == 1
    assert mtl.run(folder / "config.toml", refresh=True, allow_change=True)["version"] == 3
    assert upkeep.verify(index) == []


def test_a_newer_format_is_refused(folder):
    marker = folder / "index.zarr" / "zarr.json"
    marker.write_text(json.dumps({"attributes": {"mtl_format": FORMAT + 1}}))
    with pytest.raises(mtl.InputError, match="upgrade mtl"):
        mtl.open_index(folder / "index.zarr")
