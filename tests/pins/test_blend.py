import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from mtl.evaluation.measures import precision_at
from mtl.model import Lists, Order, Pins
from mtl.pins import stage as stage
from mtl.pins.trust import MIN_TRUST
from mtl.runtime import workspace
from mtl.runtime.runner import thread_runner


def blended(content, item, board, user=None, rows=None):
    """Blend lists of input rows, stored in the order `rows`, and give lists of input rows back."""
    order = Order.of(np.arange(len(content)) if rows is None else rows)
    item, board, owner = np.unique(np.array([item, board, board if user is None else user], np.int32), axis=1)
    pins = Pins(item, board, None if user is None else owner, board.max(initial=0) + 1, owner.max(initial=0) + 1)
    stored = Lists(order.positions[content[order.rows]], np.zeros(content.shape, np.float32))
    with thread_runner() as runner:
        result = stage.blend(workspace.Workspace(runner), stored, order, pins)
    return order.rows[result.lists.neighbors[order.positions]], result.lists.scores[order.positions], result.trust


def collection(spread, count=1200, classes=12):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    points = rng.normal(size=(classes, 8))[labels] + spread * rng.normal(size=(count, 8))
    return cdist(points, points).argsort(axis=1)[:, :60].astype(np.int32), labels


def boards(labels, purity, count=500, size=12):
    rng = np.random.default_rng(1)
    popularity = rng.lognormal(size=len(labels))
    drawn = []
    for topic in rng.choice(labels, count):
        on_topic = popularity * (labels == topic)
        chances = purity * on_topic / on_topic.sum() + (1 - purity) * popularity / popularity.sum()
        drawn.append(rng.choice(len(labels), size, p=chances))
    return np.concatenate(drawn), np.arange(count).repeat(size)


def ring(count, size):
    return ((np.arange(count)[:, None] + np.arange(size)) % count).astype(np.int32)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 100), st.booleans(), st.integers(0, 99))
def test_lists_are_well_formed_and_items_without_pins_keep_theirs(count, size, pins, with_users, seed):
    rng = np.random.default_rng(seed)
    size = min(size, count)
    content = ring(count, size)
    item, board, user = rng.integers(count, size=pins), rng.integers(12, size=pins), rng.integers(5, size=pins)
    lists, scores, _ = blended(content, item, board, user if with_users else None, rng.permutation(count))
    assert (lists[:, 0] == np.arange(count)).all()
    assert all(len(set(row)) == size for row in lists)
    assert (np.diff(scores) <= 0).all()
    unpinned = np.setdiff1d(np.arange(count), item)
    assert (lists[unpinned] == content[unpinned]).all()
    assert set(np.intersect1d(unpinned, content[:, 1:11])) <= set(lists[:, 1:11].ravel())


@given(st.integers(8, 40), st.integers(2, 8), st.integers(0, 99))
def test_lists_are_the_best_by_the_documented_score(count, size, seed):
    rng = np.random.default_rng(seed)
    on = rng.random((count, 24)) < 0.4
    on[:, 0] = True
    content = ring(count, size)
    lists, scores, trust = blended(content, *on.nonzero(), rows=rng.permutation(count))
    on = on[:, on.sum(axis=0) > 1].astype(float)
    by_content, sizes = np.zeros((count, count)), on.sum(axis=0)
    np.put_along_axis(by_content, content[:, 1:], 30 / (30 + np.arange(1, size)), axis=1)
    within, pairs = (on * ((by_content > 0) @ on)).sum(axis=0), sizes * (sizes - 1)
    weight = (sizes - 1) ** -0.25
    coherence = np.sqrt((within + 10) / (pairs * np.average(within / pairs, weights=sizes) + 10))
    evidence = (on * weight * coherence) @ on.T / np.sqrt(np.outer(on @ weight + 1, on @ weight + 1))

    def expected(factor):
        others = np.where(np.eye(count), -np.inf, by_content + factor * evidence)
        return others + 0.5 * factor * evidence[np.argsort(-others)[:, : min(5, size - 1)]].mean(axis=1)

    # The stage divides its trust by the mean evidence of a sample of pairs, so that one factor is fitted here.
    factor = brentq(lambda f: np.take_along_axis(expected(f), lists[:, 1:], 1).sum() - scores[:, 1:].sum(), 0, 100)
    assert factor * evidence[~np.eye(count, dtype=bool)].mean() == pytest.approx(trust["boards"], rel=0.3)
    np.testing.assert_allclose(scores[:, 1:], -np.sort(-expected(factor))[:, : size - 1], atol=1e-3)
    np.testing.assert_allclose(scores[:, 1:], np.take_along_axis(expected(factor), lists[:, 1:], 1), atol=1e-3)


def test_topical_boards_rescue_weak_content():
    content, labels = collection(spread=3)
    lists, _, _ = blended(content, *boards(labels, purity=0.9))
    assert precision_at(lists, labels, 10) > precision_at(content, labels, 10) + 30


@pytest.mark.parametrize(("count", "size"), [(100, 12), (1500, 12), (6, 600)])
def test_random_boards_leave_good_content_alone(count, size):
    content, labels = collection(spread=0.6)
    item, board = boards(labels, 0, count, size)
    lists, _, trust = blended(content, item, board, board // 2)
    assert max(trust.values()) < 10 * MIN_TRUST
    assert precision_at(lists, labels, 10) > precision_at(content, labels, 10) - 0.2


def test_users_link_items_whose_boards_do_not():
    content, labels = collection(spread=3)
    item, user = boards(labels, purity=0.9)
    lists, _, trust = blended(content, item, np.arange(len(item)), user)
    assert list(trust) == ["users"]
    assert precision_at(lists, labels, 10) > precision_at(content, labels, 10) + 30


def test_boards_that_never_overlap_count_when_content_agrees_with_them():
    content, labels = collection(spread=1.5)
    lists, _, _ = blended(content, np.arange(len(labels)), labels)
    assert precision_at(lists, labels, 10) > precision_at(content, labels, 10) + 10


def test_items_without_pins_are_not_crowded_out():
    content, labels = collection(spread=3)
    item, board = boards(labels, purity=0.9, count=1500)
    lists, scores, _ = blended(content, item[item >= 100], board[item >= 100])
    assert (lists[100:, 1:11] < 100).mean() < 0.01
    assert set(content[:, 1:11].ravel()) & set(range(100)) <= set(lists[:, 1:11].ravel())
    assert (np.diff(scores) <= 0).all()


def test_block_size_changes_nothing(monkeypatch):
    content, labels = collection(spread=3)
    pins = boards(labels, purity=0.9)
    whole = blended(content, *pins)
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", 37)
    np.testing.assert_equal(blended(content, *pins), whole)


def test_ties_spread_over_a_board():
    count = 1000
    content = ring(count, 2)
    lists, _, _ = blended(
        content, np.tile(np.arange(count), 2), np.r_[np.arange(count) % 10, np.arange(count) % 10 + 10]
    )
    assert (lists[:, 1] % 10 == np.arange(count) % 10).all()
    assert len(np.unique(lists[:, 1])) > count / 2


def test_a_giant_board_and_an_item_on_every_board_stay_bounded():
    count = 100_000
    everyone, pairs = np.arange(count), np.arange(1, count)
    item = np.r_[everyone, pairs, np.zeros(count - 1, int)]
    lists, scores, _ = blended(ring(count, 5), item, np.r_[np.zeros(count, int), pairs, pairs])
    assert (lists[:, 0] == everyone).all()
    assert (np.diff(np.sort(lists)) > 0).all()
    assert (np.diff(scores) <= 0).all()
