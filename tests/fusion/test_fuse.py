import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import mtl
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


def test_noise_or_a_constant_is_left_out_beside_two_views():
    first, second, _ = views()
    expected = mtl.rerank([first, second])[0]
    for useless in (np.random.default_rng(2).normal(size=first.shape), np.ones(first.shape)):
        assert (mtl.rerank([first, useless, second])[0] == expected).all()


def test_a_blurred_copy_gets_little_weight():
    pixels, digits = load_digits(return_X_y=True)
    blurred = pixels + np.random.default_rng(0).normal(0, 15, pixels.shape)
    assert quality([blurred, pixels], digits) > quality(pixels, digits) - 1
