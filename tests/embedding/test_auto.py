import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mtl.embedding.projection import project_rows
from tests.embedding.simulated import boards_following, hidden_classes, pins_from
from tests.pins.simulated import built


def learned(x, pins, labels=None, **options):
    return built(x, pins, labels, rerank={"method": "none", "pins": False}, **options).projections[0]


def precision(x, labels, metric="euclidean"):
    lists = cdist(x, x, metric.replace("manhattan", "cityblock")).argsort(axis=1)[:, 1:11]
    return (labels[lists] == labels[:, None]).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("labelled", [True, False])
def test_it_finds_the_classes_that_noise_hides(metric, labelled):
    x, labels = hidden_classes()
    some = np.where(np.arange(600) < 300, labels, -1)
    projection = learned(x, boards_following(labels, per_topic=20), some if labelled else None, metric=metric)
    z = project_rows(projection, x)
    assert precision(z, labels, projection.searched_metric) > precision(x, labels, metric) + 0.25
    np.testing.assert_array_equal(project_rows(projection, x[7:8]), z[7:8])
    assert (projection.trained is not None) == (projection.method == "pins and labels")


def test_labels_help_where_pins_are_thin_and_are_recorded():
    x, labels = hidden_classes(1500)
    x = np.hstack([x, np.random.default_rng(0).normal(0, 8, (1500, 40))])
    pins, some = boards_following(labels, per_topic=60, size=8), np.where(np.arange(1500) % 7, labels, -1)
    pins = type(pins)(pins.item, pins.board, None, pins.boards, 0)
    alone, helped = learned(x, pins), learned(x, pins, some)
    assert precision(project_rows(helped, x), labels) > precision(project_rows(alone, x), labels)
    assert set(helped.trained) <= set(np.flatnonzero(some >= 0)) and len(helped.trained) > 900


@pytest.mark.parametrize("seed", range(3))
def test_it_keeps_fine_neighbours_that_coarse_boards_would_scatter(seed):
    rng = np.random.default_rng(seed)
    fine = np.arange(900) % 60
    x, coarse = rng.normal(size=(60, 30))[fine] + 1.1 * rng.normal(size=(900, 30)), fine % 6
    pins, before = boards_following(coarse, per_topic=20), precision(x, fine)
    assert precision(project_rows(learned(x, pins, coarse, embed={"method": "fda"}), x), fine) < before - 0.1
    assert precision(project_rows(learned(x, pins, coarse), x), fine) > before - 0.01


def test_there_is_none_without_pins_or_evidence():
    x, labels = hidden_classes()
    shuffled = np.random.default_rng(0).permutation(labels)
    assert learned(x, None, labels).components is None
    assert learned(x, boards_following(shuffled, per_topic=20), shuffled).components is None


def test_it_does_not_follow_labels_at_the_cost_of_boards():
    x, labels = hidden_classes()
    tastes = np.argsort(np.argsort(x[:, 4])) // 100
    x[:, 4] *= 10
    z = project_rows(learned(x, boards_following(tastes, per_topic=20), labels), x)
    assert precision(z, tastes) > precision(x, tastes) - 0.01


@pytest.mark.parametrize("n", [1, 2, 7, 300])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("value", [0, 1])
def test_it_survives_tiny_and_constant_collections(n, metric, value):
    items = np.tile(np.arange(n), 10)
    pins = pins_from(items, items // 5 + n * np.arange(10).repeat(n))
    assert learned(np.full((n, 4), value, np.float32), pins, np.arange(n) % 2, metric=metric).components is None


@pytest.mark.parametrize("method", ["auto", "lfda-side", "pca", "lpp"])
def test_a_refresh_keeps_a_projection_only_while_it_fits(method):
    x, labels = hidden_classes(660)
    pins, embed = boards_following(labels[:600], per_topic=20), {"method": method, "dimensions": 4}
    before = learned(x[:600], pins, labels[:600], embed=embed)

    def is_kept(x=x, pins=pins, labels=labels, **options):
        return learned(x, pins, labels, embed=embed, kept=[before], **options) is before

    few_more = pins_from(np.r_[pins.item, 600:660], np.r_[pins.board, np.full(60, pins.boards)])
    assert is_kept(pins=few_more) and is_kept(x * np.float32(1.001))
    assert not is_kept(np.ascontiguousarray(x[:, ::-1])) and not is_kept(x[:, :-1].copy())
    assert not is_kept(metric="cosine") and not is_kept(labels=labels // 2)
    assert is_kept(pins=boards_following(labels, seed=1, per_topic=20)) == (method in ("pca", "lpp"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_row_of_zeros_stays_one(metric):
    x, labels = hidden_classes()
    projection = learned(x, boards_following(labels, per_topic=20), metric=metric)
    assert projection.components is not None
    assert not project_rows(projection, np.zeros_like(x[:1])).any()


def test_items_without_pins_keep_the_directions_that_only_they_use():
    x, labels = hidden_classes()
    rng, fine = np.random.default_rng(0), np.arange(600) % 60
    pinned = np.hstack([x, rng.normal(0, 2, (600, 144)), np.zeros((600, 60))])
    unpinned = np.hstack([rng.normal(0, 1, (600, 160)), 20 * np.eye(60)[fine]])
    projection = learned(np.vstack([pinned, unpinned]), boards_following(labels, per_topic=40))
    assert projection.components is not None
    assert precision(project_rows(projection, unpinned), fine) > precision(unpinned, fine) - 0.1
