import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.model import Pins
from mtl.rules import baskets, pin_sample
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace
from tests.rules.test_full_lists import ROWS, RULES, build


def rows_of(index, found):
    return np.array([index.row(item) for item, _ in found])


def test_a_basket_has_one_list_that_serves_all_its_items(shop):
    index = build(shop, {})[0]
    basket = [shop.ids[row] for label in (0, 1) for row in np.flatnonzero(shop.labels == label)[:3]]
    found = index.query(basket, 30)
    assert len({item for item, _ in found} - set(basket)) == 30
    assert min(np.bincount(shop.labels[rows_of(index, found)])[:2]) > 5
    assert (np.diff([score for _, score in found]) <= 0).all()
    assert index.query(basket, 4) == found[:4]
    for same in (basket[::-1] + basket, np.array(basket), pd.Series(basket), iter(basket)):
        assert [item for item, _ in index.query(same, 30)] == [item for item, _ in found]
    assert index.query(basket[:1]) == index.query(basket[0])


@pytest.mark.parametrize("name", ["few eligible", "all"])
def test_every_items_rules_hold_for_the_basket(shop, name):
    rules, basket = RULES[name], [0, 10, 20, 45]
    index = build(shop, rules)[0]
    found = rows_of(index, index.query([shop.ids[row] for row in basket], 30))
    groups = rules.get("group", ROWS)
    assert len(set(groups[found]) - set(groups[basket])) == 30
    assert rules["eligible"][found].all()
    if name == "all":
        assert (found % 5 == 0).all()
        assert found.min() >= 400  # the others are blocked for item 0 alone


def test_bad_baskets_are_refused(shop):
    index = build(shop, {})[0]
    for basket, top, cause in (
        ([], 10, "1 to 10,000 ids"),
        (shop.ids * 15, 10, "not 10,500"),
        ([shop.ids[0], "nobody"], 10, "no item 'nobody'"),
        (shop.ids[:2], 0, "at least 1"),
        (shop.ids[:2], 2.5, "whole number"),
    ):
        with pytest.raises(mtl.InputError, match=cause):
            index.query(basket, top)
    assert index.query(shop.ids) == []


def test_the_command(shop):
    index = build(shop, {"title": [f"Lamp \x1b[2J{row}" for row in ROWS]})[0]

    def call(*arguments):
        return CliRunner().invoke(main, ["query", str(shop.output), "--basket", *arguments])

    (answer,) = json.loads(call(*shop.ids[:3], "--json").stdout)
    assert answer["item"] == shop.ids[:3]
    assert [(one["id"], one["score"]) for one in answer["neighbors"]] == index.query(shop.ids[:3])
    assert answer["neighbors"][0]["title"] == index.title(answer["neighbors"][0]["id"])
    for output in call(*shop.ids[:3]).output, call(shop.ids[0]).output:
        assert (output.count("Lamp"), "\x1b" in output) == (10, False)
    assert (call().exit_code, call("--features", "x.npy").exit_code) == (2, 2)


def sample_of(pins, count):
    item, board, user = np.array(sorted(pins), np.int32).T
    with thread_runner() as runner:
        pins = Pins(item, board, user, board.max() + 1, user.max() + 1)
        return pin_sample.sample_pins(Workspace(runner), pins, count, min_users=2, seed=0, weight_cap=1)


def test_one_users_pair_counts_for_nothing():
    alone = [(item, board, 0) for item in (0, 1) for board in range(9)]
    shared = sample_of(alone + [(item, 9 + user, user) for item in (0, 2) for user in (1, 2)], 3).shared(np.arange(3))
    np.testing.assert_allclose(shared[0], np.array([5, 0, 2]) * 22 / 10, rtol=1e-6)  # nine boards count as three


def test_lists_without_neighbours_give_an_empty_basket(shop):
    index = build(shop, {}, inputs={"pins": None}, neighbors={"size": 1}, embed={"method": "none"})[0]
    assert index.query(shop.ids[:2]) == []


def test_a_sample_of_a_much_pinned_item_stands_for_all(monkeypatch):
    monkeypatch.setattr(pin_sample, "MOST_PINS", 500)
    sample = sample_of([(item, user, user) for user in range(4000) for item in (0, 1 + user % 4)], 5)
    assert len(sample.boards) < 3000
    np.testing.assert_allclose(sample.shared(np.arange(5))[0], [4000, 1000, 1000, 1000, 1000], rtol=0.25)


def test_what_goes_with_the_basket_only_by_way_of_another_item_drops():
    boards = [(0, 1)] * 300 + [(0, 1, 2)] * 200 + [(1, 2)] * 900 + [(0, 3)] * 200
    sample = sample_of([(item, board, board) for board, items in enumerate(boards) for item in items], 4)
    assert baskets.ranked(np.array([0]), np.array([1, 2, 3]), np.ones(3), sample)[0][-1] == 2


def test_a_barcode_typed_as_a_quantity_moves_no_basket(shop):
    pins = pd.read_csv(shop.folder / "pins.csv").assign(quantity=1.0)
    found = []
    for name, quantity in ("one", 1.0), ("barcode", 4006381333931.0):
        odd = pins[:1].assign(board="odd", quantity=quantity)
        inputs = {"pins": pd.concat([pins, odd]), "columns": {"weight": "quantity"}}
        index = build(shop, {}, name, inputs=inputs, embed={"method": "none"})[0]
        found.append([set(dict(index.query(shop.ids[first : first + 3]))) for first in range(0, 90, 3)])
    assert np.mean([len(one & other) / 10 for one, other in zip(*found, strict=True)]) > 0.9
