import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.embedding.projection import project_rows
from mtl.evaluation.measures import mean_average_precision
from tests.evaluation.simulated import blobs, build, themed_boards, write_csv

FEATURES, LABELS = blobs()


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *arguments], catch_exceptions=False)


def scores(*arguments):
    result = evaluate(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return build(tmp_path_factory.mktemp("labelled"), FEATURES, LABELS, neighbors={"size": 50})


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pinned"), FEATURES, pins=themed_boards(LABELS), embed={"method": "none"})


@pytest.mark.parametrize(("option", "depth", "size"), [("50", 50, 50), ("20", 20, 50), ("all", 240, 240)])
def test_map_before_and_after_at_each_depth(labelled, option, depth, size):
    found = scores(labelled, "--depth", option)["labels"]
    for when, method in (("before", "none"), ("after", "auto")):
        lists = mtl.rerank(FEATURES, method=method, size=size)[0][:, :depth]
        assert found["measures"]["map"][when] == pytest.approx(mean_average_precision(lists, LABELS))
        assert np.mean([one[when] for one in found["classes"]]) == pytest.approx(found["measures"]["map"][when])
    assert (found["depth"], found["queries"]) == (depth, 240)


def test_every_printed_map_has_its_depth(labelled):
    lines = [line for line in evaluate(labelled).stdout.splitlines() if "MAP" in line]
    assert len(lines) == 2
    assert all("MAP at depth 50" in line for line in lines)


def test_full_depth_is_refused_on_a_large_collection(tmp_path):
    index = build(tmp_path, *blobs(5001, width=2), neighbors={"size": 2}, rerank={"method": "none"})
    result = evaluate(index, "--depth", "all")
    assert result.exit_code == 2
    assert "the greatest depth is 4,999" in result.stderr


def test_nothing_to_score_with_says_what_to_give(tmp_path):
    result = evaluate(build(tmp_path, FEATURES))
    assert result.exit_code == 2
    assert "give --labels or --pins" in result.stderr


@pytest.mark.parametrize("repeat_them", [False, True])
def test_shuffled_labels_score_at_chance_though_the_embedding_learned_them(tmp_path, repeat_them):
    noise = np.random.default_rng(1).normal(size=(240, 200))
    index = build(tmp_path, noise, LABELS, embed={"method": "fda", "eta": 1e-3, "dimensions": 3})
    assert mean_average_precision(mtl.open_index(index).neighbors[:], LABELS) > 90
    files = sorted(Path(index).rglob("*"))
    renamed = write_csv(tmp_path / "renamed.csv", "id,label", enumerate(LABELS + 10))
    found = scores(index, *["--labels", renamed] * repeat_them)["labels"]
    assert "hold-out variant" in found["basis"]
    assert (found["queries"], found["depth"]) == (120, 100)
    for change in found["measures"].values():
        for when in ("before", "after"):  # neighbours list each other, so the margins are too narrow
            assert change[when] == pytest.approx(change["baseline"], abs=2 * change[f"{when}_margin"])
    assert sorted(Path(index).rglob("*")) == files


def test_given_labels_score_the_published_lists_for_items_that_did_not_train(tmp_path):
    index = build(tmp_path, FEATURES, [*LABELS[:100], *[""] * 140], embed={"method": "fda"}, neighbors={"size": 240})
    found = scores(index, "--labels", write_csv(tmp_path / "all.csv", "id,label", enumerate(LABELS)))["labels"]
    assert found["queries"] == 140
    lists = mtl.open_index(index).neighbors[100:]
    expected = mean_average_precision(lists[lists >= 100].reshape(140, 140) - 100, LABELS[100:])
    assert found["measures"]["map"]["after"] == pytest.approx(expected)


def test_coarser_labels_than_those_learned_score_at_chance_too(tmp_path):
    noise = np.random.default_rng(1).normal(size=(240, 200))
    index = build(tmp_path, noise, LABELS, embed={"method": "fda", "eta": 1e-3, "dimensions": 3})
    found = scores(index, "--labels", write_csv(tmp_path / "coarse.csv", "id,label", enumerate(LABELS // 2)))["labels"]
    change = found["measures"]["precision@10"]
    assert change["after"] == pytest.approx(change["baseline"], abs=change["after_margin"])


def test_full_depth_on_a_correlation_graph_index(tmp_path):
    found = scores(build(tmp_path, FEATURES, LABELS, rerank={"method": "correlation-graph"}), "--depth", "all")
    expected = mean_average_precision(mtl.rerank(FEATURES, method="correlation-graph", size=240)[0], LABELS)
    assert found["labels"]["measures"]["map"]["after"] == pytest.approx(expected)


def test_held_out_boards_show_the_gain_from_pins(pinned):
    found = scores(pinned)["pins"]
    assert "hold-out variant" in found["basis"]
    assert (found["boards"], found["held_out"]) == (40, "boards")
    assert list(found["systems"]) == ["popular", "content", "co_pins", "kind_best", "before", "after"]
    assert found["systems"]["co_pins"]["new"]["mean"] == found["systems"]["content"]["new"]["mean"]
    assert found["recall"]["after"] > found["recall"]["before"] > found["recall"]["baseline"]


def test_tomorrows_pins_score_the_published_lists(pinned, tmp_path):
    tomorrow = themed_boards(LABELS, 30, seed=1)
    found = scores(pinned, "--pins", write_csv(tmp_path / "p.csv", "board,item", themed_boards(LABELS) + tomorrow))
    lists = mtl.open_index(pinned).neighbors[:, 1:11]
    boards = np.array([item for _, item in tomorrow]).reshape(30, 6)
    expected = np.mean([len(set(lists[item]) & set(board)) / 5 for board in boards for item in board])
    assert found["pins"]["boards"] == 30
    assert found["pins"]["recall"]["after"] == pytest.approx(100 * expected)


def test_the_index_s_own_pins_never_score_it(tmp_path):
    # No two boards share an item, so a held-out board can be found only by leaking it.
    noise, boards = np.random.default_rng(1).normal(size=(240, 3)), [(item // 6, item) for item in range(240)]
    index = build(tmp_path, noise, pins=boards, embed={"method": "none"})
    found = scores(index, "--pins", str(tmp_path / "pins.csv"))["pins"]
    assert "only repeat" in found["basis"]
    assert found["boards"] == 8
    assert found["recall"]["after"] < 15


def test_python_gives_what_the_command_prints(pinned, labelled):
    assert asdict(mtl.evaluate(Path(pinned))) == scores(pinned)
    found = mtl.evaluate(mtl.open_index(labelled), depth=20)
    assert isinstance(found, mtl.Scores)
    assert asdict(found) == scores(labelled, "--depth", "20")
    with pytest.raises(mtl.InputError, match="depth must be"):
        mtl.evaluate(labelled, depth=0)


def test_content_alone_owes_nothing_to_the_projection(tmp_path):
    index = build(tmp_path, FEATURES, pins=themed_boards(LABELS), embed={"method": "pca", "dimensions": 1})
    tomorrow = themed_boards(LABELS, 30, seed=1)
    systems = mtl.evaluate(index, pins=write_csv(tmp_path / "p.csv", "board,item", tomorrow)).pins.systems
    lists, boards = mtl.rerank(FEATURES, method="none")[0][:, 1:11], np.array(tomorrow)[:, 1].astype(int).reshape(30, 6)
    expected = 100 * np.mean([len(set(lists[item]) & set(board)) / 5 for board in boards for item in board])
    assert systems["content"].recall.mean == pytest.approx(expected)
    assert systems["before"].recall.mean != pytest.approx(expected)


def test_items_that_trained_a_kept_projection_are_not_scored(tmp_path):
    noise, labels = np.random.default_rng(1).normal(size=(300, 200)), np.arange(300) % 4
    index = build(tmp_path, noise, labels, embed={"method": "fda", "dimensions": 3, "eta": 0.1})
    settings = mtl.open_index(index).config
    everyone = write_csv(tmp_path / "all.csv", "id,label", enumerate(labels))
    write_csv(tmp_path / "items.csv", "id,label", enumerate([*labels[:240], *[""] * 60]))
    assert mtl.run(settings, refresh=True, allow_shrink=True)["top_ten_change"] == 0
    change = mtl.evaluate(index, labels=everyone).labels.measures["precision@10"]
    assert change.after == pytest.approx(change.baseline, abs=change.after_margin)


def test_the_published_pipeline_runs_from_its_config(tmp_path):
    np.save(tmp_path / "features.npy", FEATURES)
    items = write_csv(tmp_path / "items.csv", "id,label", enumerate(LABELS))
    pins = write_csv(tmp_path / "pins.csv", "board,item", themed_boards(LABELS))
    config, output = Path(__file__).parents[2] / "configs" / "published-pipeline.toml", str(tmp_path / "index")
    files = ["--features", str(tmp_path / "features.npy"), "--items", items, "--pins", pins, "--output", output]
    result = CliRunner().invoke(main, ["run", str(config), *files, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "no effect" not in result.stderr
    stages = [stage["name"] for stage in json.loads(result.stdout)["stages"]]
    assert stages[stages.index("side") : -1] == ["side", "fit", "embed", "neighbors", "graph", "components", "rerank"]
    index = mtl.open_index(output)
    embedded = project_rows(index.built.projections[0], FEATURES)
    assert index.built.projections[0].method == "lfda-side"
    assert (index.neighbors[:] == mtl.rerank(embedded, method="correlation-graph", variant="paper")[0]).all()


def test_a_projection_without_a_record_of_its_items_gets_a_variant(tmp_path):
    index = build(tmp_path, FEATURES, [*LABELS[:100], *[""] * 140], embed={"method": "fda"})
    index, everyone = mtl.open_index(index), write_csv(tmp_path / "all.csv", "id,label", enumerate(LABELS))
    assert "variant" not in mtl.evaluate(index, labels=everyone).labels.basis
    index.built = replace(index.built, projections=(replace(index.built.projections[0], trained=None),))
    found = mtl.evaluate(index, labels=everyone).labels
    assert ("hold-out variant" in found.basis, found.queries) == (True, 140)
