import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import mtl
from mtl.evaluation.measures import Hits
from tests.walks.simulated import assert_well_formed, blobs, quality

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def views():
    (first, labels), (second, _) = blobs(30, 20, 1.2), blobs(30, 20, 1.2, seed=1)
    return first, second, labels


@pytest.mark.parametrize("method", ["auto", "correlation-graph", "none"])
def test_two_views_beat_either(method):
    first, second, labels = views()
    alone = max(quality(view, labels, method=method) for view in (first, second))
    assert quality([first, second], labels, method=method) > alone + 5


def test_scale_and_order_of_descriptors_do_not_matter():
    first, second, labels = views()
    assert (mtl.rerank([first, second])[0] == mtl.rerank([first * 2.0**20, second / 2.0**20])[0]).all()
    assert quality([second, first], labels) == pytest.approx(quality([first, second], labels), abs=0.1)


def test_features_fuse_with_a_matrix_or_shorter_ranked_lists():
    first, second, labels = views()
    distances, alone = cdist(second, second), max(quality(first, labels), quality(second, labels))
    for other, metric in ((distances, "precomputed"), (distances.argsort()[:, :100], "lists")):
        assert_well_formed(*mtl.rerank([other, first], metric=[metric, "cosine"]), 200)
        assert quality([other, first], labels, metric=[metric, "cosine"]) > alone + 5


@pytest.mark.parametrize("width", [1, 2, 8, 64])
def test_noise_of_any_dimension_is_left_out(width):
    pixels = load_digits().data[:600]
    noise = np.random.default_rng(width).normal(size=(600, width))
    assert (mtl.rerank([noise, pixels], method="none")[0] == mtl.rerank(pixels, method="none")[0]).all()


@pytest.mark.parametrize(("classes", "members"), [(200, 3), (30, 20), (6, 100)])
@pytest.mark.parametrize("width", [2, 16, 64])
def test_noise_costs_nothing_with_classes_of_any_size(classes, members, width):
    points, labels = blobs(classes, members, 0.6)
    noise = np.random.default_rng(1).normal(size=(len(labels), width))
    assert quality([noise, points], labels) > quality(points, labels) - 1


def test_the_first_is_kept_where_neither_can_be_told_from_noise():
    points, labels = blobs(2, 400, 0.8)
    noise = np.random.default_rng(1).normal(size=points.shape)
    assert quality([points, noise], labels) == pytest.approx(quality(points, labels), abs=0.5)


def test_noise_is_left_out_beside_two_views():
    first, second, _ = views()
    expected = mtl.rerank([first, second])[0]
    noise = np.random.default_rng(2).normal(size=first.shape)
    assert (mtl.rerank([first, noise, second])[0] == expected).all()


def columns_of(labels):
    """Simulated columns of a catalogue. Each says a little of an item's class."""
    rng = np.random.default_rng(3)
    logs = rng.normal(size=(labels.max() + 1, 2))[labels] + 0.7 * rng.normal(size=(len(labels), 2))
    price = np.exp(logs[:, :1]).round(1) + 0.09
    brand = np.eye(12)[(labels + rng.integers(3, size=len(labels))) % 12]
    colour = np.eye(5)[rng.integers(5, size=len(labels))]
    return {
        "price": [price],
        "unrelated price": [rng.permutation(price)],
        "log price": [np.log(price)],
        "price and size": [logs],
        "price twice": [price, np.log(price)],
        "brand": [brand],
        "brand and colour": [np.hstack([brand, colour])],
    }


@pytest.mark.parametrize("name", columns_of(np.arange(3)))
def test_a_weak_column_changes_no_list_even_if_it_comes_first(name):
    points, labels = blobs(30, 20, 0.9)
    fused = mtl.rerank([*columns_of(labels)[name], points], method="none")[0]
    assert (fused == mtl.rerank(points, method="none")[0]).all()


def test_few_dimensions_count_where_no_descriptor_has_more():
    (first, labels), (second, _) = blobs(30, 20, 0.3, width=2), blobs(30, 20, 0.3, width=2, seed=1)
    alone = max(quality(view, labels, method="none") for view in (first, second))
    assert quality([first, second], labels, method="none") > alone + 5


def test_a_blurred_copy_gets_little_weight():
    pixels, digits = load_digits(return_X_y=True)
    blurred = pixels + np.random.default_rng(0).normal(0, 15, pixels.shape)
    assert quality([blurred, pixels], digits) > quality(pixels, digits) - 1


@pytest.mark.parametrize("lacking", ["features", "matrix"])
@pytest.mark.parametrize("count", [100, 600])
def test_items_that_one_descriptor_lacks_are_ranked_by_the_other(lacking, count):
    (first, labels), (second, _) = blobs(10, count // 10, 1.2), blobs(10, count // 10, 0.3, seed=1)
    blank, metric = count // 5, "precomputed" if lacking == "matrix" else "euclidean"
    if lacking == "matrix":
        second = cdist(second, second)
        second[:blank], second[:, :blank] = second.max(), second.max()
        np.fill_diagonal(second, 0)
    else:
        second[:blank] = 0
    fused, scores = mtl.rerank([first, second], metric=["euclidean", metric])
    assert_well_formed(fused, scores, 200)
    before, after = (Hits.of(lists, labels).average_precision() for lists in (mtl.rerank(first)[0], fused))
    assert after[:blank].mean() > before[:blank].mean() - 2
    assert after[blank:].mean() > before[blank:].mean() + 5


def test_an_item_that_every_descriptor_lacks_is_in_no_list():
    first, second, _ = views()
    first[:3] = second[:3] = 0
    neighbors, scores = mtl.rerank([first, second])
    assert_well_formed(neighbors[3:] - 3, scores[3:], 200)
    assert (neighbors[:3, 1:] == -1).all()
    assert np.isnan(scores[:3, 1:]).all()


def test_a_new_item_that_one_descriptor_lacks_is_ranked_by_the_other(tmp_path):
    (first, labels), (second, _) = blobs(30, 20, 0.6), blobs(30, 20, 0.3, seed=1)
    for name, values in (("a.npy", first), ("b.npy", second)):
        np.save(tmp_path / name, values[30:])
    mtl.run({"output": str(tmp_path / "index"), "input": {"features": [str(tmp_path / n) for n in ("a.npy", "b.npy")]}})
    neighbors, scores = mtl.open_index(tmp_path / "index").search([first[:15], 0 * second[:15]])
    assert np.isfinite(scores).all()
    assert (labels[30:][neighbors] == labels[:15, None]).mean() > 0.9
