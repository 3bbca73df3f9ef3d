from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.model import Space
from mtl.pipeline.build import rank_new_items
from mtl.runtime import workspace
from tests.pins.simulated import boards, built, collection, first_ten, lists_of, pins_of, precision, settings

SHELVES = ("related", "similar", "together")
UNPROJECTED = {"embed": {"method": "none"}}


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 400), st.booleans(), st.sampled_from(SHELVES))
def test_lists_are_well_formed(count, size, pins, with_users, shelf):
    rng = np.random.default_rng(pins)
    board = rng.integers(100, size=pins)
    item = (rng.integers(3, size=pins) + 3 * board) % count
    given = pins_of(item, board, board // 2 if with_users else None)
    lists, scores = lists_of(
        built(rng.normal(size=(count, 3)), given, neighbors={"size": size}, rerank={"shelf": shelf})
    )
    assert (lists[:, 0] == np.arange(count)).all()
    for row, values in zip(lists, scores, strict=True):
        length = len(set(row) - {-1})
        assert length == min(size, count) or shelf == "together"
        assert (row[length:] == -1).all() and np.isnan(values[length:]).all()
        assert (np.diff(values[:length]) <= 0).all() and (values[:length] >= 0).all()


@pytest.mark.parametrize("method", ["auto", "correlation-graph", "none"])
def test_topical_boards_rescue_weak_content(method):
    x, labels = collection(spread=3)
    pins = pins_of(*boards(labels, purity=0.9))
    with_pins, unset = (first_ten(x, pins, rerank={"method": method, "pins": on}, **UNPROJECTED) for on in (True, None))
    content = first_ten(x, None, rerank={"method": method})
    assert precision(with_pins, labels) > precision(content, labels) + 30
    np.testing.assert_array_equal(unset, with_pins if method == "auto" else content)


@pytest.mark.parametrize(("count", "size"), [(3, 5), (100, 12), (1500, 12), (6, 600)])
@pytest.mark.parametrize("with_users", [True, False])
def test_few_or_random_boards_leave_content_alone(count, size, with_users):
    x, labels = collection(spread=0.6)
    item, board = boards(labels, 0, count, size)
    result = built(x, pins_of(item, board, board // 2 if with_users else None))
    assert result.ranker.trust == 0 and result.projections[0].components is None
    assert precision(lists_of(result)[0][:, 1:11], labels) > precision(first_ten(x, None), labels) - 0.5


def test_users_link_items_whose_boards_do_not():
    x, labels = collection(spread=3)
    item, user = boards(labels, purity=0.9, count=1000)
    lists = first_ten(x, pins_of(item, np.arange(len(item)), user), **UNPROJECTED)
    assert precision(lists, labels) > precision(first_ten(x, None), labels) + 20


def with_strangers(users, repeats=1, background=600):
    """Six unrelated items on boards of their own, amid topical boards. How often they list each other, of 30."""
    x, labels = collection(spread=1)
    x = np.hstack([x, np.random.default_rng(0).normal(0, 0.2, (len(x), 300))])  # room to learn pairs by heart
    six = np.unique(labels, return_index=True)[1][:6]
    item, board = boards(labels, purity=1, count=background)
    item, board = item[~np.isin(item, six)], board[~np.isin(item, six)]
    added = np.arange(users * repeats).repeat(6)
    item, user = np.r_[item, np.tile(six, users * repeats)], np.r_[board, background + added // repeats]
    pins = pins_of(item, np.r_[board, background + added], user)
    return lambda **rerank: np.isin(first_ten(x, pins, rerank=rerank)[six], six).sum()


@pytest.mark.parametrize("shelf", SHELVES)
@pytest.mark.parametrize("repeats", [1, 300])
def test_one_users_board_cannot_be_read_back_however_often_it_is_repeated(shelf, repeats):
    assert with_strangers(users=1, repeats=repeats)(shelf=shelf) <= with_strangers(users=0)(shelf=shelf) <= 1


@pytest.mark.parametrize("background", [2, 600])
def test_a_pair_is_listed_once_enough_users_share_it(background):
    listed = with_strangers(users=3, background=background)
    assert listed() == 30
    assert listed(min_users=4) <= 1  # by content


@pytest.mark.parametrize("heavier", [1, 2])
def test_heavier_pins_rank_first(heavier):
    x, labels = collection(spread=1)
    item, board = boards(labels, purity=0.9)
    item, board, others = item[item > 2], board[item > 2], np.repeat([1, 2], 10)
    added = np.column_stack([np.zeros(20), others]).ravel()
    weight = np.r_[np.ones(len(item)), np.where(others == heavier, 2, 0.2).repeat(2)]
    listed = first_ten(x, pins_of(np.r_[item, added], np.r_[board, 500 + np.arange(20).repeat(2)], weight=weight))[0]
    assert listed[0] == heavier


def test_a_new_item_gets_the_list_of_a_stored_one_without_pins():
    x, labels = collection(spread=2)
    item, board = boards(labels, purity=0.9)
    result = built(x, pins_of(item[item >= 100], board[item >= 100]))
    found = rank_new_items(result, [Space(x, "euclidean")], x[:100], settings()).neighbors[:, :11]
    new = result.ranking.searched[0].order.rows[found]
    stored, content = lists_of(result)[0][:100, 1:11], first_ten(x, None)[:100]
    shared, by_content = ((lists[:, :, None] == new[:, None]).any(axis=2).mean() for lists in (stored, content))
    assert shared > 0.6 and shared > by_content + 0.15


def test_rows_without_content_are_listed_only_through_pins():
    x, labels = collection(spread=1)
    x[:40] = 0
    item, board = boards(labels, purity=0.9)
    lists = first_ten(x, pins_of(item[item >= 20], board[item >= 20]))
    assert not (lists[40:] < 20).any()
    assert ((lists[40:] >= 20) & (lists[40:] < 40)).any()


def test_neither_blocks_nor_row_order_change_anything(monkeypatch):
    x, labels = collection(spread=2)
    x, rng, (item, board) = x * np.r_[[1] * 7, 300], np.random.default_rng(0), boards(labels, 0.9, 1500)
    lots, rows = rng.integers(2**63, size=len(x)).astype(np.uint64), rng.permutation(len(x))
    first = built(x, pins_of(item, board, board // 2), lots=lots)
    assert first.projections[0].components is not None and first.ranker.trust == 1
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", 37)
    moved, scores = lists_of(built(x[rows], pins_of(np.argsort(rows)[item], board, board // 2), lots=lots[rows]))
    np.testing.assert_equal((rows[moved], scores), tuple(table[rows] for table in lists_of(first)))


def test_a_few_more_pins_change_few_entries():
    x, labels = collection(spread=1.5)
    pins = pins_of(*boards(labels, purity=0.8, count=1000))
    fewer = replace(pins, item=pins.item[pins.board >= 10], board=pins.board[pins.board >= 10])
    assert (first_ten(x, pins)[:, :, None] == first_ten(x, fewer)[:, None]).any(axis=2).mean() > 0.9
