"""Lists that end early, on simulated items of which some have no content."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main

COUNT, REAL = 60, 45
FEATURES = np.random.default_rng(0).normal(size=(COUNT, 12)) * (np.arange(COUNT) < REAL)[:, None]


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module", params=["no rules", "rules"])
def index(request, tmp_path_factory):
    items = pd.DataFrame({"id": np.arange(COUNT).astype(str)})
    if request.param == "rules":
        items["eligible"] = np.arange(COUNT) != 7
    output = tmp_path_factory.mktemp("short") / "index"
    mtl.run({"output": output, "input": {"features": FEATURES, "items": items}})
    return mtl.open_index(output)


def test_padding_names_no_item(index):
    neighbors, scores = index.neighbors[:], index.scores[:]
    assert (neighbors[:, 0] == np.arange(COUNT)).all()
    assert (np.sort(neighbors[:REAL, :REAL]) == np.arange(REAL)).all()
    assert (neighbors[:REAL, REAL:] == -1).all()
    assert (neighbors[REAL:, 1:] == -1).all()
    assert (np.isnan(scores) == (neighbors < 0)).all()
    assert index.neighbors[REAL, 1] == -1


def test_an_item_without_content_has_an_empty_list_in_every_answer(index):
    assert index.query("50") == index.query(["50", "51"]) == index.query("50", among=["1", "2"]) == []
    assert [item for item, _ in index.query(["1", "50"])] == [item for item, _ in index.query("1")]
    assert index.explain("50", "1").rank is None
    assert set(index.to_arrow(5)["item"].to_pylist()) == set(index.ids[:REAL])
    assert "50: its list is empty" in call("query", index.store.root, "1", "50").stderr
    assert not call("query", index.store.root, "1").stderr
    version = json.loads(call("status", index.store.root, "--json").stdout)["versions"][0]
    assert version["shelves"] == {"related": {"rows": 10 * REAL, "short_lists": 15, "empty_lists": 15}}


def test_a_new_row_of_zeros_gets_an_empty_list(index):
    new = FEATURES[[0, 50]] * 1.01
    neighbors, scores = index.search(new, 30)
    assert neighbors[0, 0] == 0
    assert 0 <= neighbors[0].min() <= neighbors[0].max() < REAL
    assert (neighbors[1] == -1).all()
    assert (np.isnan(scores) == (neighbors < 0)).all()
    assert index.search(new, ids=True)[1] == []


def test_an_empty_list_does_not_cut_the_others_for_udlf(index, tmp_path):
    call("export", index.store.root, tmp_path / "lists.txt", "--top", 5)
    lines = np.loadtxt(tmp_path / "lists.txt", int)
    np.testing.assert_array_equal(lines[:REAL, 1:], index.shown(slice(REAL), 5)[0])
    assert (lines[REAL:] == np.arange(REAL, COUNT)[:, None]).all()


@pytest.mark.parametrize("descriptors", [1, 2])
def test_a_gallery_matches_no_row_without_content(descriptors):
    queries = np.vstack([FEATURES[:20] + 0.1, np.zeros(12)])
    neighbors, scores = mtl.rerank([queries] * descriptors, gallery=[FEATURES[::-1]] * descriptors)
    assert (np.sort(neighbors[:20, :REAL]) == np.arange(COUNT - REAL, COUNT)).all()
    assert (neighbors[:20, REAL:] == -1).all()
    assert (neighbors[20] == -1).all()
    assert (np.isnan(scores) == (neighbors < 0)).all()


@pytest.mark.parametrize("method", ["none", "correlation-graph"])
def test_the_papers_methods_take_every_row_as_it_is(method):
    assert mtl.rerank(FEATURES, method=method)[0].min() == 0
    assert mtl.rerank(FEATURES[-2:], gallery=FEATURES, method=method)[0].min() == 0
