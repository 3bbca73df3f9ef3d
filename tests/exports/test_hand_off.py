import hashlib
import json
import shutil

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError
from mtl.exports import blocks
from mtl.exports.hand_off import check_destination, hand_off, prune_hand_off
from mtl.storage import chunk_cache
from mtl.storage.folder import Folder


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(blocks, "WINDOW_ENTRIES", 50)


def served(export):
    """The version and rows that a service finds by following the manifest."""
    fs, root = fsspec.url_to_fs(export.path)
    manifest, rows = json.loads(fs.cat_file(f"{root}/manifest.json")), []
    for part in manifest["parts"]:
        content = fs.cat_file(f"{root}/{part['path']}")
        assert hashlib.sha256(content).hexdigest() == part["sha256"]
        rows += pq.read_table(pa.BufferReader(content)).to_pylist()
    assert len(manifest["parts"]) == 4 and len(rows) == manifest["rows"]
    return manifest["version"], rows


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_the_manifest_follows_publishing_rollback_and_pruning(scheme, build, queried, tmp_path):
    export = Export(path=f"{scheme}{tmp_path}/related", top=5)
    fs, root = fsspec.url_to_fs(export.path)
    versions = [build(seed=seed) for seed in range(3)]
    for index in [*versions, versions[1]]:
        hand_off(index, export)
        assert served(export) == (index.version, queried(index, 5))
    fs.pipe_file(f"{root}/notes.txt", b"not ours")
    prune_hand_off(export, index.store.root, [3])
    names = sorted(path.rpartition("/")[2].partition("-")[0] for path in fs.ls(root, detail=False))
    assert names == ["manifest.json", "notes.txt", "v2", "v3"]


def test_parts_are_written_again_only_when_damaged_or_of_other_lists(build, queried, tmp_path):
    export, index = Export(path=tmp_path / "related", top=5), build()
    hand_off(index, export)
    part = next((tmp_path / "related").glob("*/part-00001.parquet"))
    written = part.stat().st_mtime_ns
    hand_off(index, export)
    assert part.stat().st_mtime_ns == written
    part.write_bytes(part.read_bytes()[::-1])
    hand_off(index, export)
    assert served(export) == (1, queried(index, 5))
    shutil.rmtree(tmp_path / "index")
    hand_off(rebuilt := build(seed=1), export)
    assert served(export) == (1, queried(rebuilt, 5))


def test_a_failure_leaves_the_earlier_version_whole(build, queried, tmp_path):
    export, first, second = Export(path=tmp_path / "related", top=5), build(), build(seed=1)
    hand_off(first, export)
    next((tmp_path / "index" / second.lists.scores.path).glob("c*")).unlink()
    chunk_cache.clear()
    with pytest.raises(DamagedIndexError):
        hand_off(second, export)
    assert served(export) == (1, queried(first, 5))


def test_a_manifest_of_another_program_is_never_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(InputError, match="is not one that mtl wrote"):
        check_destination(Export(path=tmp_path), Folder("index"))
    with pytest.raises(InputError, match="must be a folder"):
        check_destination(Export(path=tmp_path / "manifest.json"), Folder("index"))
