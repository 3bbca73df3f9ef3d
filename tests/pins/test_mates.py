import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtl.model import Order
from mtl.pins.counting import Counting, counter_of
from mtl.pins.mates import AFFINITY, SHARED_WEIGHT
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace
from tests.pins.simulated import pins_of


def mates_of(pins, count, min_users=2):
    with thread_runner() as runner:
        counter = counter_of(
            Workspace(runner), Counting(pins, np.arange(count), min_users, 0), Order.of(np.arange(count))
        )
    return counter.mates(np.arange(count))


def literal_sums(pins, count):
    """Each pair's users, and its documented sums."""
    users, sums, weight = np.zeros((count, count)), np.zeros((3, count, count)), pins.weight / pins.weight.mean()
    for user in np.unique(pins.user):
        own = np.zeros((pins.boards, count))
        own[pins.board[pins.user == user], pins.item[pins.user == user]] = weight[pins.user == user]
        history, sizes = own.max(axis=0), np.maximum((own > 0).sum(axis=1), 1)[:, None, None]
        pairs, ever = np.minimum(own[:, :, None], own[:, None, :]), np.minimum.outer(history, history)
        small = 10 / (sizes * np.clip(sizes - 1, 1, 10))
        sums += [ever, (pairs * small).max(0), ever / (history > 0).sum() ** 0.5]
        users += ever > 0
    return users, sums


@given(st.integers(2, 30), st.integers(1, 200), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_a_user_counts_once_and_a_pair_needs_enough_users(count, size, min_users, shared_boards, seed):
    rng = np.random.default_rng(seed)
    item, board = rng.integers(count, size=size), rng.integers(10, size=size)
    pins = pins_of(
        item, board, rng.integers(5, size=size) if shared_boards else board // 2, rng.integers(8, 24, size) / 8
    )
    (mates, values), (users, sums) = mates_of(pins, count, min_users), literal_sums(pins, count)
    np.fill_diagonal(users, 0)
    for item, row in enumerate(mates):
        found = row[row >= 0]
        assert sorted(found) == np.flatnonzero(users[item] >= min_users).tolist()
        np.testing.assert_allclose(values[item, :3, : len(found)], sums[:, item, found], rtol=1e-4)
    assert (np.diff(values[:, AFFINITY]) <= 0).all()


def test_pins_with_only_users_count_as_boards_do():
    rng = np.random.default_rng(0)
    item, owner = rng.integers(30, size=200), rng.integers(20, size=200)
    np.testing.assert_equal(mates_of(pins_of(item, owner, owner), 30, 1), mates_of(pins_of(item, owner), 30))


def test_a_huge_weight_is_capped():
    item, board = np.r_[np.tile([0, 1], 40), 0, 2], np.arange(41).repeat(2)
    mates, values = mates_of(pins_of(item, board, weight=np.r_[np.ones(80), 1e9, 1e9]), 3)
    assert mates[0, :2].tolist() == [1, 2]
    np.testing.assert_allclose(values[0, SHARED_WEIGHT, 0] / values[0, SHARED_WEIGHT, 1], 4, rtol=1e-5)


def test_a_giant_board_and_an_item_on_every_board_stay_bounded():
    count = 50_000
    everyone, pairs = np.arange(count), np.arange(1, count)
    item = np.r_[everyone, pairs, np.zeros(count - 1, int)]
    mates, _ = mates_of(pins_of(item, np.r_[np.zeros(count, int), pairs, pairs]), count)
    assert (mates[0] > 0).all()
    assert (mates[1:] == 0).any(axis=1).all()
    assert (mates[1:] >= 0).sum(axis=1).max() <= 32
