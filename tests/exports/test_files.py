import csv
import os

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from mtl.cli.export import export
from mtl.errors import DamagedIndexError, InputError
from mtl.exports import blocks
from mtl.exports.files import export_file
from mtl.storage import chunk_cache

FILTERS = {"eligible": np.arange(40) % 4 > 0, "group": np.arange(40) // 3}


@pytest.mark.parametrize("columns", [{}, FILTERS])
def test_parquet_holds_what_queries_give(columns, build, queried, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 130)
    index = build(**columns)
    export_file(index, str(tmp_path / "out.parquet"))
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == queried(index, 20)


def test_no_id_is_a_formula_in_csv(build, queried, tmp_path):
    index = build()
    result = CliRunner().invoke(export, [str(tmp_path / "index"), str(tmp_path / "out.csv"), "--top", "3"])
    assert result.exit_code == 0
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream))
    written = {item: "'" * (row < 7) + item for row, item in enumerate(index.ids)}
    assert written["=1+1"] == "'=1+1"
    assert [(row["item"], int(row["rank"]), row["neighbor"], np.float32(row["score"])) for row in rows] == [
        (written[row["item"]], row["rank"], written[row["neighbor"]], row["score"]) for row in queried(index, 3)
    ]


@pytest.mark.parametrize("count", [1, 2, 40])
def test_arrays_and_text_are_ranked_lists(count, build, tmp_path):
    index = build(count)
    for name in "out.npy", "out.txt", "out.parquet", "out.csv":
        export_file(index, str(tmp_path / name))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), index.neighbors[:])
    assert (tmp_path / "out.txt").read_text() == "".join(" ".join(map(str, row)) + "\n" for row in index.neighbors[:])
    assert len(pq.read_table(tmp_path / "out.parquet")) == count * min(count - 1, 20)


def test_short_lists_are_padded_in_an_array_and_cut_evenly_in_text(build, tmp_path):
    index = build(**FILTERS)
    export_file(index, str(tmp_path / "out.npy"))
    export_file(index, str(tmp_path / "out.txt"))
    array, lengths = np.load(tmp_path / "out.npy"), [len(index.query(item, 99)) for item in index.ids]
    assert (array[:, 1:] >= 0).sum(axis=1).tolist() == lengths
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.txt", int), array[:, : min(lengths) + 1])


def test_a_failed_export_leaves_the_earlier_file(build, tmp_path):
    index = build()
    (tmp_path / "out.csv").write_text("earlier")
    next((tmp_path / "index" / index.lists.scores.path).glob("c*")).unlink()
    chunk_cache.clear()
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(DamagedIndexError):
        export_file(index, str(tmp_path / "out.csv"), force=True)
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "out.csv").read_text()) == (before, "earlier")


def test_other_stores_work_and_wrong_places_are_refused(build, tmp_path):
    index = build()
    export_file(index, "memory://exported/out.npy", 2)
    with fsspec.open("memory://exported/out.npy") as stream:
        np.testing.assert_array_equal(np.load(stream), index.neighbors[:, :3])
    (tmp_path / "folder.csv").mkdir()
    for name, message in {
        "out.xlsx": "must end in",
        "no/out.csv": "does not exist",
        "folder.csv": "is a folder",
    }.items():
        with pytest.raises(InputError, match=message):
            export_file(index, str(tmp_path / name))
