"""What each shelf promises, on a simulated shop whose kinds come in pairs that are bought together."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mtl
from mtl.model import Attributes, Space
from mtl.pipeline.build import build
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
from tests.pins.simulated import boards, built, collection, first_ten, lists_of, pins_of, precision, settings

SHELVES = ("related", "similar", "together")
KINDS, SIZE = 24, 30
COUNT = KINDS * SIZE
KIND = np.arange(COUNT) // SIZE
PLACE = np.arange(COUNT) % SIZE  # in order of sales; the last ten of each kind never sell
SALES = np.where(PLACE < 20, 1 / (1 + PLACE), 0)
NAMED = {"categories": KIND.astype(np.int32)}


def features(spread=0.3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(KINDS, 16))[KIND] + spread * rng.normal(size=(COUNT, 16))


def orders(count=6000, users=600, appeal=lambda user: SALES):
    """Items, boards and users. An order holds an item, one of its partner kind, and one of any kind."""
    rng = np.random.default_rng(0)
    pins = []
    for board in range(count):
        user = board % users
        kind = rng.integers(KINDS)
        for one in kind, kind ^ 1, rng.integers(KINDS):
            chances = appeal(user)[one * SIZE : (one + 1) * SIZE]
            pins.append((one * SIZE + rng.choice(SIZE, p=chances / chances.sum()), board, user))
    return np.array(pins).T


ORDERS = orders()


def with_more(item, user, size=2):
    """The usual orders, and more boards of one size."""
    board = ORDERS[1].max() + 1 + np.arange(len(item)) // size
    return pins_of(*np.hstack([ORDERS, [item, board, np.broadcast_to(user, len(item))]]))


@pytest.mark.parametrize("columns", [NAMED, None])
def test_complements_are_of_other_kinds_and_varied_even_for_what_never_sold(columns):
    lists = first_ten(features(), pins_of(*ORDERS), columns=columns, rerank={"shelf": "together"})
    kinds = np.where(lists >= 0, KIND[lists], -1)
    assert (kinds[:, 0] == KIND ^ 1).mean() > 0.95
    assert (kinds == KIND[:, None]).mean() <= (0 if columns else 0.01)
    assert (SALES[lists[:, 0]] > 0).mean() > 0.95


def test_several_partner_kinds_each_get_a_place_before_any_gets_two():
    rng = np.random.default_rng(0)
    meals = rng.integers(KINDS // 4, size=4000)
    item = (4 * meals[:, None] + np.arange(4)) * SIZE + rng.integers(10, size=(4000, 4))
    pins = pins_of(item.ravel(), np.arange(4000).repeat(4))
    kinds = KIND[first_ten(features(), pins, columns=NAMED, rerank={"shelf": "together"})[:, :3]]
    assert (kinds // 4 == KIND[:, None] // 4).all()
    assert (np.diff(np.sort(kinds)) > 0).all()


@pytest.mark.parametrize("columns", [NAMED, None])
def test_substitutes_are_of_the_same_kind_and_sell(columns):
    lists = first_ten(features(), pins_of(*ORDERS), columns=columns, rerank={"shelf": "similar"})
    assert precision(lists, KIND) > 98
    assert (SALES[lists] > 0).mean() > 0.95


def test_substitutes_sell_even_where_nobody_bought_two_of_a_kind():
    item, board, _ = ORDERS[:, np.arange(ORDERS.shape[1]) % 3 < 2]
    result = built(features(), pins_of(item, board), columns=NAMED, rerank={"shelf": "similar"})
    assert result.ranker.trust == 0
    assert (SALES[lists_of(result)[0][:, 1:6]] > 0).mean() > 0.95


def test_a_category_overrules_content_and_a_blank_one_follows_its_neighbours():
    categories = np.where(PLACE % 10 == 9, -1, KIND).astype(np.int32)
    categories[0] = 5
    result = built(features(), pins_of(*ORDERS), columns={"categories": categories}, rerank={"shelf": "similar"})
    kinds = result.ranker.kinds.of_items[result.ranking.searched[0].order.positions]
    assert kinds[0] == kinds[5 * SIZE]
    assert (kinds[1:] == kinds[KIND[1:] * SIZE + 1]).all()
    assert len(np.unique(kinds)) == KINDS


def test_the_pins_decide_what_an_attribute_is_worth():
    rng = np.random.default_rng(1)
    brand = rng.integers(3, size=COUNT)
    colour = rng.integers(3, size=COUNT)
    values = np.column_stack([brand, colour, rng.lognormal(size=COUNT)]).astype(np.float32)
    values[rng.random(values.shape) < 0.1] = np.nan
    columns = NAMED | {"attributes": Attributes(["brand", "colour", "price"], [False, False, True], values)}
    pins = pins_of(*orders(appeal=lambda user: SALES * np.where(brand == user % 3, 1, 0.02)))
    plain, told = (first_ten(features(), pins, columns=one, rerank={"shelf": "similar"}) for one in (NAMED, columns))
    unsold = SALES == 0

    def share_alike(lists, attribute):
        return (attribute[lists[unsold, :5]] == attribute[unsold, None]).mean()

    assert share_alike(told, brand) > share_alike(plain, brand) + 0.3
    assert share_alike(told, colour) < share_alike(plain, colour) + 0.08
    assert precision(told, KIND) > 99


@pytest.mark.parametrize("shelf", SHELVES)
def test_what_is_on_every_order_is_in_few_lists(shelf):
    postage = [np.full(6000, COUNT), np.arange(6000), np.arange(6000) % 600]
    x = np.vstack([features(), np.full(16, 3)])
    lists = first_ten(x, pins_of(*np.hstack([ORDERS, postage])), rerank={"shelf": shelf})
    assert (lists == COUNT).any(axis=1).mean() < 0.08


@pytest.mark.parametrize("shelf", SHELVES)
def test_one_setting_asks_for_more_best_sellers_or_fewer(shelf):
    pins = pins_of(*ORDERS)
    lists = [first_ten(features(), pins, rerank={"shelf": shelf, "popularity": value}) for value in (-1, 0, 1)]
    fewer, usual, more = (SALES[one[:, :3][one[:, :3] >= 0]].mean() for one in lists)
    assert fewer < usual < more


@pytest.mark.parametrize("shelf", SHELVES)
@pytest.mark.parametrize("size", [2, 200])
def test_one_account_cannot_promote_an_item(shelf, size):
    target = 15
    others = np.random.default_rng(0).integers(COUNT, size=(3000 // size, size - 1))
    attack = with_more(np.column_stack([others, np.full(len(others), target)]).ravel(), 600, size)
    before, after = (first_ten(features(), pins, rerank={"shelf": shelf}) for pins in (pins_of(*ORDERS), attack))
    assert (after == target).sum() <= 1.5 * (before == target).sum() + 10


@pytest.mark.parametrize("shelf", SHELVES)
def test_guests_lift_an_item_only_into_the_lists_that_they_paired_it_with(shelf):
    target = SIZE - 1
    paired = np.r_[1:6, 5 * SIZE : 5 * SIZE + 10]
    carts = np.column_stack([paired.repeat(30), np.full(450, target)])
    attack = replace(with_more(carts.ravel(), 600 + np.arange(450).repeat(2)), guests=450)
    before, after = (first_ten(features(), pins, rerank={"shelf": shelf}) for pins in (pins_of(*ORDERS), attack))
    assert np.delete(after == target, paired, axis=0).sum() <= (before == target).sum() + 3


def test_the_latest_pins_judge_what_is_learned():
    """Half of each kind is replaced after 60 of 100 days. Only the times say which half still sells."""
    rng = np.random.default_rng(0)
    item, board, user = orders(appeal=lambda user: np.ones(COUNT))
    day = board // 60
    is_retired = (PLACE[item] < 15) == (day >= 60)
    item = np.where(is_retired, KIND[item] * SIZE + (PLACE[item] + 15) % SIZE, item)
    timeless = pins_of(item, board, user)
    timed = replace(timeless, time=timeless.board // 60 * 86400.0 + rng.integers(3600, size=len(timeless.item)))
    for shelf in "similar", "together":
        old, new = (first_ten(features(), one, columns=NAMED, rerank={"shelf": shelf}) for one in (timeless, timed))
        assert (PLACE[new[:, 0]] >= 15).mean() > 0.95 > 0.6 > (PLACE[old[:, 0]] >= 15).mean()


@pytest.mark.parametrize("shelf", ["related", "similar"])
@pytest.mark.parametrize("count", [150, 1500])
def test_boards_that_are_coarser_than_the_content_keep_its_detail(shelf, count):
    x, fine = collection(spread=0.45, count=1600, classes=100)
    rng = np.random.default_rng(0)
    item = [rng.choice(np.flatnonzero(fine % 5 == board % 5), 12, replace=False) for board in range(count)]
    pins = pins_of(np.concatenate(item), np.arange(count).repeat(12))
    assert precision(first_ten(x, pins, rerank={"shelf": shelf}), fine) > precision(first_ten(x, None), fine) - 4


@pytest.mark.parametrize("shelf", SHELVES)
def test_an_unknown_item_gets_its_categorys_best_sellers_or_nothing(shelf):
    x = features()
    x[[SIZE - 1, SIZE - 2]] = 0
    categories = np.where(np.arange(COUNT) == SIZE - 1, -1, KIND).astype(np.int32)
    lists = first_ten(x, pins_of(*ORDERS), columns={"categories": categories}, rerank={"shelf": shelf})
    assert (lists[SIZE - 1] == -1).all()
    first = lists[SIZE - 2, 0]
    assert (KIND[first], PLACE[first] < 3) == (int(shelf == "together"), True)


def test_a_basket_gets_no_staple_and_its_complements_are_of_other_kinds(tmp_path):
    postage = [np.full(6000, COUNT), np.arange(6000), np.arange(6000) % 600]
    inputs = {
        "features": np.vstack([features(), np.full(16, 3)]),
        "items": pd.DataFrame({"id": np.arange(COUNT + 1), "kind": np.r_[KIND, KINDS]}),
        "pins": pd.DataFrame(np.hstack([ORDERS, postage]).T, columns=["item", "board", "user"]),
        "columns": {"category": "kind"},
    }
    mtl.run({"output": tmp_path / "index", "input": inputs, "rerank": {"shelf": ["related", "together"]}})
    index = mtl.open_index(tmp_path / "index")
    basket = [str(kind * SIZE) for kind in (0, 1, 2, 4)]
    assert str(COUNT) not in dict(index.query(basket))
    kinds = [int(item) // SIZE for item, _ in index.query(basket, shelf="together")]
    assert sorted(kinds[:2]) == [3, 5]
    assert not {0, 1, 2, 4} & set(kinds)


def test_a_shelf_is_the_same_alone_and_among_others():
    x, labels = collection(spread=2)
    pins = pins_of(*boards(labels, 0.9))
    with thread_runner() as runner:
        config = settings(rerank={"shelf": SHELVES})
        together = build(in_memory(runner), [Space(x, "euclidean")], None, pins, config)
    for shelf in SHELVES:
        np.testing.assert_equal(lists_of(together[shelf]), lists_of(built(x, pins, rerank={"shelf": shelf})))
