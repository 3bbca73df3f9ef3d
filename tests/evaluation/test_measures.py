from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, precision_score, recall_score

from mtl.evaluation import by_labels
from mtl.evaluation.change import Change
from mtl.evaluation.holdout import hold_out_items
from mtl.evaluation.measures import Chance, Hits, mean_average_precision, precision_at
from mtl.model import Texts
from tests.evaluation.simulated import lots, view


def random_lists(count, rng):
    return np.argsort(rng.random((count, count)) - np.eye(count), axis=1)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), st.integers(1, 12), st.integers(0, 99))
def test_measures_agree_with_scikit_learn(labels, depth, seed):
    labels, depth = np.array(labels), min(depth, len(labels))
    lists = random_lists(len(labels), np.random.default_rng(seed))
    hits, query = Hits.of(lists[:, :depth], labels), seed % len(labels)
    relevant, retrieved = labels[lists[query]] == labels[query], np.arange(len(labels)) < depth
    # scikit-learn divides by the hits that it is shown, and we by the most that there could have been.
    share = relevant[:depth].sum() / min(depth, relevant.sum())
    expected = average_precision_score(relevant[:depth], -np.arange(depth)) * share if depth > 1 else 1
    assert hits.average_precision()[query] == pytest.approx(100 * expected)
    assert hits.precision(depth)[query] == pytest.approx(100 * precision_score(relevant, retrieved))
    assert hits.recall(depth)[query] == pytest.approx(100 * recall_score(relevant, retrieved))


def test_unlabelled_items_are_neither_queries_nor_hits():
    lists, labels = np.array([[0, 2, 1], [1, 0, 2], [2, 3, 0], [3, 2, 0]]), np.array([0, 0, -1, -1])
    assert mean_average_precision(lists, labels) == pytest.approx(100 * ((1 + 2 / 3) / 2 + 1) / 2)
    assert precision_at(lists, labels, 2) == 75


@pytest.mark.parametrize("depth", [1, 2, 4, 6])
@pytest.mark.parametrize("size", [1, 2, 4, 6])
def test_chance_is_the_mean_over_every_order(depth, size):
    lists = np.array([(0, *rest) for rest in permutations(range(1, 6))])[:, :depth]
    hits, chance = Hits.of(lists, np.arange(6) < size), Chance(np.array([size]), 6, depth)
    assert chance.average_precision()[0] == pytest.approx(hits.average_precision().mean())
    assert chance.precision(3)[0] == pytest.approx(hits.precision(3).mean())
    assert chance.recall(3)[0] == pytest.approx(hits.recall(3).mean())


@pytest.mark.parametrize(("shift", "verdict"), [(1, "better"), (0, "no clear change"), (-1, "worse")])
def test_change_agrees_with_scipy(shift, verdict):
    before, noise = np.random.default_rng(0).normal(size=(2, 30)) + np.array([[50], [shift]])
    change, test = Change.of(before, before + noise, before), stats.ttest_rel(before + noise, before)
    assert change.p == pytest.approx(test.pvalue)
    assert 2 * change.difference_margin == pytest.approx(np.ptp(test.confidence_interval(0.99)))
    assert change.gain == pytest.approx(100 * noise.mean() / before.mean())
    assert change.verdict == verdict


def test_change_without_variation_has_no_nan():
    assert Change.of(np.zeros(3), np.zeros(3), np.zeros(3)) == Change(0, 0, 0, None, 0, 0, 0, 1)
    assert Change.of(np.ones(1), np.ones(1), np.ones(1)) == Change(1, 1, 1, 0, None, None, None, None)


def test_a_sample_brackets_the_whole_in_any_stored_order(monkeypatch):
    rng = np.random.default_rng(0)
    lists, labels = random_lists(600, rng)[:, :50], rng.integers(3, size=600) // 2
    monkeypatch.setattr(by_labels, "MAX_QUERIES", 150)
    views = view(lists), view(lists, rng.permutation(600))
    scores, _ = by_labels.score_by_labels(
        views, None, labels, Texts.of("ab"), np.zeros(600, bool), 50, "", lots(600), 0
    )
    found = scores.measures["map"]
    assert (scores.queries, scores.population, found.before) == (150, 600, found.after)
    assert 0 < abs(found.after - mean_average_precision(lists, labels)) < found.after_margin < 5


@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 99))
def test_training_items_leave_the_lists_and_others_fill_up(count, size, seed):
    rng = np.random.default_rng(seed)
    lists, trained = random_lists(count, rng)[:, :size], np.r_[False, rng.random(count - 1) < 0.5]
    depth, views = min(size, (~trained).sum()), (view(lists), view(lists))
    _, judged = by_labels.score_by_labels(
        views, None, np.zeros(count, int), Texts.of("a"), trained, depth, "", lots(count), 0
    )
    assert judged.queries.tolist() == np.flatnonzero(~trained).tolist()
    for query, scored in zip(judged.queries, judged.lists[1].tolist(), strict=True):
        remaining = [row for row in lists[query] if not trained[row]][:depth]
        assert scored[: len(remaining)] == remaining
        assert len(set(scored) & set(judged.queries)) == depth


def test_half_of_each_class_is_held_out_in_any_row_order():
    labels, order = np.repeat([-1, 0, 1, 2], [30, 50, 9, 7]), np.random.default_rng(0).permutation(96)
    held = hold_out_items(labels, lots(96), 0)
    assert np.abs(np.bincount(labels[held]) - [25, 4.5, 3.5]).max() <= 0.5
    renumbered = np.array([2, 0, 1, -1])[labels]
    assert (hold_out_items(renumbered[order], lots(96)[order], 0) == held[order]).all()
