import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from tests.evaluation.simulated import blobs, build, themed_boards, write_csv

FEATURES, LABELS = blobs()
HEADER = "item,rank,neighbor"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    return build(folder, FEATURES, LABELS, themed_boards(LABELS), embed={"method": "none"}, rerank={"method": "none"})


def own_rows(index, first=1):
    lists = mtl.open_index(index).neighbors[:, :11]
    return [(item, rank, lists[item, rank]) for item in range(240) for rank in range(first, 11)]


def test_the_index_s_export_scores_as_the_index_does(index, tmp_path):
    exported = str(tmp_path / "lists.csv")
    assert CliRunner().invoke(main, ["export", index, exported, "--top", "10"]).exit_code == 0
    found = mtl.evaluate(index, lists=exported)
    assert found.pins.systems["lists"] == found.pins.systems["after"]
    assert "flattered" in found.pins.basis
    assert {name: score.lead for name, score in found.labels.lists.items()} == dict.fromkeys(
        ("precision@5", "precision@10", "recall@5", "recall@10"), 0
    )
    assert CliRunner().invoke(main, ["evaluate", index, "--lists", exported]).stdout.count("the given lists") == 4


def test_order_case_separator_and_an_item_s_own_entry_change_nothing(index, tmp_path):
    rows = [f"{neighbor};{10 * rank};{item}" for item, rank, neighbor in own_rows(index, first=0)[::-1]]
    (tmp_path / "lists.csv").write_text("\n".join(["Their lists", "Neighbor;RANK;Item", "", *rows]))
    systems = mtl.evaluate(index, lists=tmp_path / "lists.csv").pins.systems
    assert systems["lists"] == systems["after"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames_give_what_files_give(index, tmp_path, frame):
    tables = {
        "labels": ("id,label", list(enumerate(LABELS // 2))),
        "pins": ("board,item", themed_boards(LABELS, 30, seed=1)),
        "lists": (HEADER, own_rows(index)[::2]),
    }
    files = {name: write_csv(tmp_path / f"{name}.csv", *table) for name, table in tables.items()}
    frames = {name: frame(pd.read_csv(path).to_dict("list")) for name, path in files.items()}
    assert mtl.evaluate(index, **frames) == mtl.evaluate(index, **files)


def test_repeated_unknown_and_missing_neighbours_are_misses(index, tmp_path):
    rows = [(0, 1, 1), (0, 2, 1), (1, 1, "gone"), *((item, 1, item + 1) for item in range(100, 200))]
    rows += [(2, rank, 200 + rank) for rank in range(1, 10)] + [(2, 10, "gone"), (2, 11, 3)]
    pins = write_csv(tmp_path / "pins.csv", "board,item", [("x", 0), ("x", 1), ("y", 2), ("y", 3)])
    found = mtl.evaluate(index, pins=pins, lists=write_csv(tmp_path / "lists.csv", HEADER, rows))
    assert found.pins.systems["lists"].recall.mean == 25
    assert found.pins.systems["lists"].spread == pytest.approx(100 * 10 / 240)


def test_training_items_leave_the_given_lists_too(tmp_path):
    index = build(tmp_path, FEATURES, LABELS, embed={"method": "fda"})
    perfect = [(item, *pair) for item in range(240) for pair in enumerate(np.flatnonzero(LABELS[item] == LABELS))]
    found = mtl.evaluate(index, lists=write_csv(tmp_path / "lists.csv", HEADER, perfect)).labels
    assert (found.queries, found.lists["precision@20"].mean) == (120, 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no lists"),
        ("item,neighbor\n1,2", "has no column 'rank'"),
        ("item,rank\n1,2", "has no column 'neighbor'"),
        (f"{HEADER}\n1,1,2\n1,first,3", "line 3: the rank 'first' is not a number"),
        (f"{HEADER}\n1,0.93,2", "line 2: the rank '0.93' is not a place"),
        (f"{HEADER}\n1,,2", "line 2: the rank '' is not a place"),
        (f"{HEADER}\n1,1,2\n2,1,3\n1,1,4", "line 4: item '1' has rank 1 again"),
        (f"{HEADER}\nsku1,1,sku2", "'sku1'"),
        (f"{HEADER}\n1,1,sku2", "'sku2'"),
        (f"{HEADER}\n1,1,1", "only as its own neighbour"),
        (None, "no such file"),
    ],
)
def test_a_bad_table_is_refused_by_name_and_place(index, tmp_path, text, message):
    if text is not None:
        (tmp_path / "theirs.csv").write_text(text + "\n")
    result = CliRunner().invoke(main, ["evaluate", index, "--lists", str(tmp_path / "theirs.csv")])
    assert (result.exit_code, "theirs.csv" in result.stderr) == (2, True)
    assert message in result.stderr
