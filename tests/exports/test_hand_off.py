import hashlib
import json
import shutil

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mtl.config import Cluster, Export
from mtl.errors import DamagedIndexError, InputError
from mtl.exports.hand_off import check_destination, hand_off, prune_hand_off
from mtl.runtime.runner import open_runner
from mtl.storage import chunk_cache
from mtl.storage.folder import Folder


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("mtl.exports.hand_off.PART_ENTRIES", 50)


def served(export):
    """The version and rows that a service finds by following the manifest."""
    fs, root = fsspec.url_to_fs(export.path)
    manifest, rows = json.loads(fs.cat_file(f"{root}/manifest.json")), []
    for part in manifest["parts"]:
        content = fs.cat_file(f"{root}/{part['path']}")
        assert hashlib.sha256(content).hexdigest() == part["sha256"]
        rows += pq.read_table(pa.BufferReader(content)).to_pylist()
    assert len(manifest["parts"]) == 4 and len(rows) == manifest["rows"]
    return manifest["version"], by_item(rows)


def by_item(rows):
    return sorted(rows, key=lambda row: row["item"])


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_the_manifest_follows_publishing_rollback_and_pruning(scheme, build, queried, tmp_path):
    export = Export(path=f"{scheme}{tmp_path}/related", top=5)
    fs, root = fsspec.url_to_fs(export.path)
    versions = [build(seed=seed) for seed in range(3)]
    for index in [*versions, versions[1]]:
        hand_off(index, export)
        assert served(export) == (index.version, by_item(queried(index, 5)))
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
    assert served(export) == (1, by_item(queried(index, 5)))
    shutil.rmtree(tmp_path / "index")
    hand_off(rebuilt := build(seed=1), export)
    assert served(export) == (1, by_item(queried(rebuilt, 5)))


def test_workers_write_the_same_parts_where_they_reach_the_folder(build, tmp_path, monkeypatch):
    index, written, write = build(), [], Folder.write_bytes
    monkeypatch.setattr(
        Folder, "write_bytes", lambda *given, **named: written.append(given[1]) or write(*given, **named)
    )

    def handed_off(path, runner=None):
        """The parts, and how many of them this process wrote."""
        written.clear()
        hand_off(index, Export(path=path, top=5), runner)
        return Folder.at(path).read("manifest.json")["parts"], sum(name.endswith(".parquet") for name in written)

    parts, count = handed_off(tmp_path / "threads")
    with open_runner(Cluster(workers=1)) as runner:
        assert handed_off(tmp_path / "workers", runner) == (parts, 0)
        assert handed_off(f"memory:/{tmp_path}", runner) == (parts, count) == (parts, 4)
        assert handed_off(f"memory:/{tmp_path}", runner) == (parts, 0)


def test_a_failure_leaves_the_earlier_version_whole(build, queried, tmp_path):
    export, first, second = Export(path=tmp_path / "related", top=5), build(), build(seed=1)
    hand_off(first, export)
    next((tmp_path / "index" / second.lists.scores.path).glob("c*")).unlink()
    chunk_cache.clear()
    with pytest.raises(DamagedIndexError):
        hand_off(second, export)
    assert served(export) == (1, by_item(queried(first, 5)))


def test_a_manifest_of_another_program_is_never_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(InputError, match="is not one that mtl wrote"):
        check_destination(Export(path=tmp_path), Folder("index"))
    with pytest.raises(InputError, match="must be a folder"):
        check_destination(Export(path=tmp_path / "manifest.json"), Folder("index"))
