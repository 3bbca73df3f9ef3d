"""What a killed export leaves behind is removed by the next one."""

import os
import signal
import tempfile

import pytest

import mtl
from mtl.config import Export
from mtl.exports import formats
from mtl.exports.files import WRITERS, export_file
from mtl.exports.hand_off import hand_off, prune_hand_off
from tests.job.shop import die, in_process, run_and_die


def export_and_die(location, target, temporary_folder):
    def write(_, exported):
        for _ in exported.lists:
            die()

    tempfile.tempdir = temporary_folder
    WRITERS[".csv"] = write, formats.is_csv, True
    export_file(mtl.open_index(location), target)


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_a_file_export_removes_the_drafts_of_dead_ones_only(scheme, build, tmp_path, monkeypatch):
    index = build()
    folder, temporary = tmp_path / "out", tmp_path / "tmp"
    for place in folder, temporary:
        place.mkdir()
        (place / "mtl-notes").write_text("mine")
    target = f"{scheme}{folder}/lists.csv"
    assert in_process(export_and_die, str(index.store.root), target, str(temporary)) == -signal.SIGKILL
    assert len(os.listdir(folder) + os.listdir(temporary)) == 2 + 4

    def write_beside_another(stream, exported):
        export_file(index, f"{scheme}{folder}/other.npy")
        formats.write_csv(stream, exported)

    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setitem(WRITERS, ".csv", (write_beside_another, formats.is_csv, True))
    export_file(index, target)
    assert os.listdir(temporary) == ["mtl-notes"]
    assert sorted(os.listdir(folder)) == (["mtl-notes"] if scheme else ["lists.csv", "mtl-notes", "other.npy"])


@pytest.mark.parametrize("is_superseded", [False, True])
def test_a_hand_off_leaves_nothing_of_a_killed_one(is_superseded, build, tmp_path):
    index, export = build(), Export(path=tmp_path / "related")
    config = index.config.model_copy(update={"export": export})
    assert in_process(run_and_die, config.model_dump(), "part-00000.parquet") == -signal.SIGKILL
    assert list(tmp_path.glob("related/v2-*/.mtl-*"))
    live = build(seed=1) if is_superseded else mtl.open_index(tmp_path / "index")
    hand_off(live, export)
    assert prune_hand_off(export, live.store.root, live.store.kept()) == []
    assert sorted(path.name for path in tmp_path.glob("related/*/*")) == ["_manifest.json", "part-00000.parquet"]
