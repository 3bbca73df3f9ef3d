"""Queries confined to some items, on the simulated shop."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from tests.job.shop import Shop
from tests.rules.test_full_lists import ROWS, build

GROUPS = ROWS // 2
RULES = {"eligible": ROWS % 3 > 0, "group": GROUPS}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("among"))


@pytest.fixture(scope="module", params=["no rules", "rules"])
def index(request, shop):
    return build(shop, RULES if request.param == "rules" else {}, request.param, embed={"method": "none"})[0]


@pytest.mark.parametrize("stocked", [0, 6, 70, 400])
@pytest.mark.parametrize("asked", [[5], [5, 12, 300]])
def test_lists_are_as_full_as_the_stock_allows(shop, index, stocked, asked):
    stock = np.random.default_rng(stocked).permutation(700)[:stocked]
    among = [shop.ids[row] for row in stock]
    basket = [shop.ids[row] for row in asked]
    groups = GROUPS if index.rules else ROWS
    allowed = stock[~np.isin(groups[stock], groups[asked])]
    if index.rules:
        allowed = allowed[RULES["eligible"][allowed]]
    found = index.query(basket, 30, among=among)
    rows = [index.row(item) for item, _ in found]
    assert set(rows) <= set(allowed)
    assert len(rows) == len(set(groups[rows])) == min(30, len(set(groups[allowed])))
    assert (np.diff([score for _, score in found]) <= 0).all()
    assert index.query(basket, 4, among=[*among[::-1], "not in the index"]) == found[:4]


def test_lists_are_as_good_as_those_of_an_index_where_only_the_stock_is_eligible(shop):
    whole = build(shop, {}, "no rules", embed={"method": "none"})[0]
    narrow = build(shop, {"eligible": ROWS % 10 == 0}, "narrow", embed={"method": "none"})[0]
    lists = [index.shown(slice(None), 5)[0] for index in (whole.among(shop.ids[::10]), narrow)]
    precisions = [(shop.labels[found] == shop.labels[:, None]).mean() for found in lists]
    assert precisions[0] > precisions[1] - 0.05 > 0.5


def test_among_all_items_is_the_plain_query(index):
    for item in index.ids[:20]:
        assert index.query(item, 30, among=index.ids) == index.query(item, 30)


def test_the_order_of_rows_decides_nothing(tmp_path):
    shop = Shop(tmp_path)
    found = []
    for name, rows in {"forward": slice(None), "backward": slice(None, None, -1)}.items():
        shop.write_items(rows)
        index = mtl.open_index(mtl.run(shop.config(name, embed={"method": "none"}))["output"])
        found.append(index.among(shop.ids[::15]).to_arrow(20).sort_by("item"))
    assert found[0].equals(found[1])


def test_a_history_that_holds_all_its_own_neighbours_gets_a_full_list(shop):
    far_apart = shop.features + 99 * shop.labels[:, None]
    result = mtl.run({"output": shop.folder / "far", "input": {"features": far_apart}, "neighbors": {"size": 30}})
    index = mtl.open_index(result["output"])
    history = np.flatnonzero(shop.labels == 0)
    assert np.isin(index.neighbors[history], history).all()
    found = index.query(history, 25)
    assert shop.labels[[int(item) for item in dict(found)]].tolist() == [1] * 25
    assert index.query(history, 5) == found[:5]


def test_the_command_reads_a_table_of_ids(shop, index, tmp_path):
    def call(text):
        (tmp_path / "stock.csv").write_text(text)
        options = ["--among", str(tmp_path / "stock.csv"), "--json"]
        return CliRunner().invoke(main, ["query", str(index.store.root), shop.ids[0], *options])

    (answer,) = json.loads(call("\n".join(["id", *shop.ids[::9]])).stdout)
    assert [(one["id"], one["score"]) for one in answer["neighbors"]] == index.query(shop.ids[0], among=shop.ids[::9])
    assert "has none of these ids, such as 'x1'" in call("id\nx1\n").stderr
    refused = call("name\nx1\n")
    assert (refused.exit_code, "stock.csv: has no column 'id'" in refused.stderr) == (2, True)
