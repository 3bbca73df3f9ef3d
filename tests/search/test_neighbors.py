import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mtl
from mtl.config import Neighbors
from mtl.model import Space
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace
from mtl.search import cells
from mtl.search.copies import MOST_COPIES
from mtl.search.stage import find_neighbors
from tests.correlation_graph import literal

METRICS = ["euclidean", "cosine", "manhattan"]


def blobs(count, width, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(40, width))[rng.integers(0, 40, count)] + 0.6 * rng.normal(size=(count, width))).astype(
        "f4"
    )


def recall(found, truth):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(found, truth, strict=True)])


@given(st.integers(0, 2**32), st.integers(1, 300), st.integers(4, 70), st.integers(1, 40), st.booleans())
def test_exact_search_orders_ties_by_row(seed, count, width, size, manhattan):
    features = np.random.default_rng(seed).random((count, width)) < 0.3
    metric = "manhattan" if manhattan else "euclidean"
    rho = literal.distance_matrix(features, metric)
    neighbors, scores = mtl.rerank(features, method="none", metric=metric, size=size)
    np.testing.assert_array_equal(neighbors, literal.first_lists(rho, size))
    np.testing.assert_allclose(scores, 1 / (1 + np.take_along_axis(rho, neighbors, axis=1)), rtol=1e-6)


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_a_large_offset_in_float32_keeps_the_neighbours(search):
    shifted = blobs(2000, 16) + np.float32(10_000)
    truth = mtl.rerank(shifted - np.float32(10_000), method="none", size=20)[0]
    found = mtl.rerank(shifted, method="none", size=20, search=search)[0]
    assert recall(found, truth) >= (1 if search == "exact" else 0.97)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [32, 1000])
def test_approximate_search_reaches_its_recall_with_exact_distances(metric, width):
    features = blobs(1500, width)
    truth, exact_scores = mtl.rerank(features, method="none", metric=metric, size=50)
    found, scores = mtl.rerank(features, method="none", metric=metric, size=50, search="approximate")
    assert recall(found, truth) >= 0.975
    np.testing.assert_allclose(scores[found == truth], exact_scores[found == truth], rtol=1e-5)


def test_effort_rises_on_noise_up_to_the_cap(monkeypatch, caplog):
    noise = np.random.default_rng(0).normal(size=(4000, 32))
    truth = mtl.rerank(noise, method="none", size=10)[0]
    assert recall(mtl.rerank(noise, method="none", size=10, search="approximate")[0], truth) >= 0.975
    monkeypatch.setattr(cells, "MAX_CANDIDATES", 500)
    with caplog.at_level(logging.WARNING, "mtl"):
        capped = recall(mtl.rerank(noise, method="none", size=10, search="approximate")[0], truth)
    assert capped < 0.9
    assert caplog.records[-1].args[2] == pytest.approx(capped, abs=0.03)


@pytest.mark.parametrize("method", ["none", "correlation-graph", "auto"])
@pytest.mark.parametrize("search", ["exact", "approximate"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("count", [1, 2, 3, 24, 260])
def test_degenerate_collections_give_whole_lists(method, search, metric, count):
    features = blobs(count, 5)
    features[-min(50, count // 3 + 1) :] = features[-1]
    features[:2] = 0
    neighbors, scores = mtl.rerank(features, method=method, metric=metric, search=search)
    assert neighbors.shape == scores.shape == (count, min(count, 200))
    assert neighbors[:, 0].tolist() == list(range(count))
    assert all(len(set(row)) == len(row) and min(row) >= 0 for row in neighbors.tolist())
    assert np.isfinite(scores).all()
    assert (np.diff(scores[:, 1:]) <= 0).all()


@pytest.mark.parametrize("metric", METRICS)
def test_many_panels_give_the_lists_of_one(monkeypatch, metric):
    features = np.round(blobs(700, 4))
    whole = mtl.rerank(features, method="none", metric=metric, size=30)
    monkeypatch.setattr("mtl.search.exact.PANEL_BYTES", 1)
    np.testing.assert_array_equal(mtl.rerank(features, method="none", metric=metric, size=30), whole)


def searched(features, search, lots=None, size=20, metric="euclidean"):
    """Lists by input row, and their distances."""
    with thread_runner() as runner:
        settings = Neighbors(size=size, search=search)
        found = find_neighbors(Workspace(runner), Space(features, metric), settings, 0, lots, True)
    rows, positions = found.order.rows, found.order.positions
    return rows[found.nearest.neighbors][positions], found.nearest.distances[positions]


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_with_lots_the_order_of_rows_decides_nothing(search):
    rng = np.random.default_rng(0)
    features, lots, shuffled = np.round(blobs(900, 5)), rng.permutation(900).astype(np.uint64), rng.permutation(900)
    again = searched(features[shuffled], search, lots[shuffled])[0]
    np.testing.assert_array_equal(shuffled[again], searched(features, search, lots)[0][shuffled])


@pytest.mark.parametrize("search", ["exact", "approximate"])
@pytest.mark.parametrize("copies", [1, 300])
def test_placeholders_match_nothing(search, copies):
    features = np.random.default_rng(0).normal(size=(1000, 32)).astype("f4")
    features[:copies] = 0  # nearer to every item than its true neighbours are
    neighbors, distances = searched(features, search)
    assert neighbors[:, 0].tolist() == list(range(1000))
    assert neighbors[:, 1:].min() >= copies
    assert np.isinf(distances[:copies, 1:]).all()
    assert recall(neighbors[copies:] - copies, searched(features[copies:], "exact")[0]) > 0.97


@pytest.mark.parametrize("search", ["exact", "approximate"])
@pytest.mark.parametrize("copies", [33, 70, 400])
def test_equal_rows_list_each_other_evenly_and_then_their_nearest(search, copies):
    features = blobs(1000, 16)
    features[:copies] = features[0]
    features[-5:] = 0
    neighbors, distances = searched(features, search, size=100)
    assert neighbors[:, 0].tolist() == list(range(1000))
    assert (np.diff(np.sort(neighbors)) > 0).all()
    assert np.bincount(neighbors[:copies, 1:11].ravel()).tolist() == [10] * copies
    assert (neighbors[copies:-5] < copies).sum(axis=1).max() == MOST_COPIES
    gaps = np.linalg.norm(features[:-5] - features[0], axis=1)
    np.testing.assert_allclose(distances[:copies], gaps[neighbors[:copies]], rtol=1e-5)
    np.testing.assert_allclose(distances[0], np.sort(gaps)[:100], rtol=0.05)


@pytest.mark.parametrize("search", ["exact", "approximate"])
@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_a_few_distinct_rows_still_fill_every_list(search, distinct):
    features = blobs(distinct, 8).repeat(300 // distinct, axis=0)
    neighbors, distances = searched(features, search, size=200)
    assert (np.diff(np.sort(neighbors)) > 0).all()
    np.testing.assert_allclose(distances, np.linalg.norm(features[neighbors] - features[:, None], axis=2), rtol=1e-5)


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_a_shared_vector_in_the_middle_fills_no_other_list(search):
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 30
    features = rng.normal(size=(30, 64))[labels] + 1.5 * rng.normal(size=(900, 64))
    alone = mtl.rerank(features)[0][:, 1:11]
    shared = np.tile(features.mean(axis=0), (300, 1))  # nearer to most items than their true neighbours are
    beside = mtl.rerank(np.vstack([features, shared]), search=search)[0][:900, 1:11]
    assert beside.max() < 900
    assert (labels[beside] == labels[:, None]).mean() > (labels[alone] == labels[:, None]).mean() - 0.02


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_a_shared_vector_fills_only_the_lists_of_new_items_like_it(tmp_path, search):
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(950) % 30, [-1] * 300]
    features = rng.normal(size=(30, 64))[labels] + 1.5 * rng.normal(size=(1250, 64))
    features[950:] = features.mean(axis=0)
    mtl.run({"output": str(tmp_path), "input": {"features": features[50:]}, "neighbors": {"search": search}})
    new = np.vstack([features[:50], features[-1], features[-1] + 0.01])
    found = labels[50:][mtl.open_index(tmp_path).search(new, top=10)[0]]
    assert (found[:50] == labels[:50, None]).mean() > 0.9
    assert (found[50:] == -1).all()


def test_placeholders_end_lists_that_need_them_and_ordinary_copies_are_none():
    features = blobs(30, 8)
    features[:12] = 0
    neighbors, distances = searched(features, "exact", size=30)
    assert (np.sort(neighbors) == np.arange(30)).all()
    assert np.isfinite(distances).sum(axis=1).tolist() == [1] * 12 + [18] * 18
    assert np.isfinite(searched(blobs(20, 8).repeat(50, axis=0), "exact")[1]).all()


@pytest.mark.parametrize(("metric", "offset", "unit"), [("cosine", 100, 1), ("euclidean", 0, 1e-24)])
def test_features_that_float32_sums_would_blur_keep_their_neighbours(metric, offset, unit):
    features = (blobs(2000, 64) + np.float32(offset)) * np.float32(unit)
    truth = mtl.rerank(features, method="none", metric=metric, size=20)[0]
    found = mtl.rerank(features, method="none", metric=metric, size=20, search="approximate")[0]
    assert recall(found, truth) >= 0.97


def test_an_item_that_a_matrix_knows_nothing_of_is_infinitely_far():
    matrix = np.minimum(literal.distance_matrix(blobs(100, 2), "euclidean"), 1)  # most pairs tie at the far end
    matrix[:10], matrix[:, :10] = 1, 1
    np.fill_diagonal(matrix, 0)
    neighbors, distances = searched(matrix, "exact", metric="precomputed")
    assert np.isinf(distances[:10, 1:]).all()
    assert neighbors[np.isfinite(distances[:, 1]), 1:].min() >= 10


def test_many_cells_are_toured_in_halves(monkeypatch):
    monkeypatch.setattr(cells, "TOUR_POINTS", 50)
    points = np.random.default_rng(0).random((333, 2))
    tour = cells._tour(points)
    assert sorted(tour) == list(range(333))
    assert np.abs(np.diff(points[tour], axis=0)).mean() < 0.25 * np.abs(np.diff(points, axis=0)).mean()
