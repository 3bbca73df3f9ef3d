import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_moons

import mtl
from mtl.config import Neighbors, Rerank
from mtl.evaluation.measures import Hits, precision_at
from mtl.model import Space
from mtl.pipeline.ranking import nearest_new, rank, rank_new, search
from mtl.runtime import workspace
from mtl.runtime.runner import thread_runner
from mtl.walks import stage
from tests.walks import literal
from tests.walks.simulated import assert_well_formed, blobs, quality

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=[False, True], ids=["items", "groups"])
def grouped(request, monkeypatch):
    """Long walks between items, and between groups as in a large collection."""
    monkeypatch.setattr(stage, "UNGROUPED_ITEMS", 0 if request.param else 10**9)
    return request.param


def ranking(descriptors, **settings):
    with thread_runner() as runner:
        run_stage, spaces = workspace.in_memory(runner), [Space(values, "euclidean") for values in descriptors]
        return rank(run_stage, search(run_stage, spaces, Neighbors(), 0), Rerank(**settings))


@pytest.mark.usefixtures("grouped")
@given(
    seed=st.integers(0, 999),
    count=st.integers(1, 60),
    levels=st.sampled_from([1, 2, 1000]),
    scale=st.sampled_from([1e-20, 1, 1e10]),
    descriptors=st.integers(1, 3),
    size=st.sampled_from([1, 2, 5, 200]),
    k=st.sampled_from(["auto", 1, 3, 1000]),
)
def test_lists_are_well_formed_at_any_size_and_with_any_ties(seed, count, levels, scale, descriptors, size, k):
    data = list(scale * np.random.default_rng(seed).integers(levels, size=(descriptors, count, 3)).astype(float))
    try:
        lists = mtl.rerank(data, size=size, k=k if k == "auto" else min(k, size))
    except mtl.InputError as error:
        assume("identical" not in str(error))
        raise
    assert_well_formed(*lists, size)


@pytest.mark.usefixtures("grouped")
def test_digits_gain_far_more_than_by_the_correlation_graph():
    pixels, digits = load_digits(return_X_y=True)
    assert quality(pixels, digits) > max(85, quality(pixels, digits, method="correlation-graph") + 5)


@pytest.mark.usefixtures("grouped")
def test_lists_stay_on_their_moon():
    points, moons = make_moons(600, noise=0.05, random_state=0)
    assert precision_at(mtl.rerank(points, method="none")[0], moons, 150) < 90
    assert precision_at(mtl.rerank(points)[0], moons, 150) > 97


@pytest.mark.usefixtures("grouped")
@pytest.mark.parametrize(("members", "spread"), [(2, 0.5), (3, 0.1), (3, 0.5), (3, 0.8), (40, 1.2)])
def test_classes_of_any_size_are_no_worse_than_without_reranking(members, spread):
    points, labels = blobs(600 // members, members, spread)
    assert quality(points, labels) >= quality(points, labels, method="none")


@pytest.mark.usefixtures("grouped")
def test_pairs_and_classes_of_hundreds_both_gain_in_one_collection():
    (pairs, of_pairs), (crowds, of_crowds) = blobs(300, 2, 0.7, width=32), blobs(2, 600, 2.5, seed=1, width=32)
    points, labels = np.vstack([pairs, crowds / 2]), np.r_[of_pairs, 300 + of_crowds]
    before, after = (Hits.of(mtl.rerank(points, method=one)[0], labels).average_precision() for one in ("none", "auto"))
    assert after[:600].mean() > before[:600].mean()
    assert after[600:].mean() > before[600:].mean() + 5


@pytest.mark.parametrize(("classes", "members", "width", "k"), [(20, 20, 16, None), (100, 4, 8, 10), (3, 150, 32, 64)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scores_are_those_of_the_dense_reference(classes, members, width, k, metric, grouped):
    points = blobs(classes, members, 1, width=width)[0]
    neighbors, scores = mtl.rerank(points, k=k or "auto", metric=metric)
    expected = literal.scores(points, k=k, cosine=metric == "cosine", grouped=grouped)
    # float32 may round a stored weight the other way.
    assert np.abs(scores - np.take_along_axis(expected, neighbors, axis=1)).mean() < 0.0005
    assert np.abs(scores + np.sort(-expected)[:, :200]).mean() < 0.0005


def test_k_follows_the_dimension_unless_it_is_given(caplog):
    def logged_k(width, **settings):
        caplog.clear()
        with caplog.at_level("INFO", "mtl"):
            mtl.rerank(points[:, :width], **settings)
        return int(re.search(r"(\d+) edges", caplog.text)[1])

    points = np.random.default_rng(0).random((2600, 30))
    assert logged_k(1) == 25 < logged_k(5) == literal.automatic_k(np.sort(cdist(*[points[:, :5]] * 2))) < logged_k(30)
    assert logged_k(1, k=7) == 7


@pytest.mark.usefixtures("grouped")
@pytest.mark.parametrize("copies", [2, 25, 150])
def test_copies_lead_each_others_lists(copies):
    points = blobs(10, 40, 1, width=4)[0]
    points[:copies] = points[0]
    neighbors, scores = mtl.rerank(points)
    assert_well_formed(neighbors, scores, 200)
    assert (np.sort(neighbors[:copies, :copies]) == np.arange(copies)).all()
    assert (scores[:copies, :copies] == 1).all()


@pytest.mark.usefixtures("grouped")
@pytest.mark.parametrize(("members", "blank"), [(8, 1), (8, 30), (40, 1), (40, 150)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_without_content_change_no_list_and_match_nothing(members, blank, metric):
    points = blobs(10, members, 0.6)[0]
    count, (expected, expected_scores) = len(points), mtl.rerank(points, metric=metric)
    neighbors, scores = mtl.rerank(np.vstack([points, np.zeros((blank, 16))]), metric=metric)
    length = expected.shape[1]
    assert neighbors.shape == (count + blank, min(count + blank, 200))
    assert_well_formed(neighbors[:count, :length], scores[:count, :length], 200)
    assert (neighbors[:count, :5] == expected[:, :5]).mean() > 0.95
    assert np.abs(scores[:count, :5] - expected_scores[:, :5]).mean() < 0.01
    assert (neighbors[count:, 0] == np.arange(count, count + blank)).all()
    assert (neighbors[count:, 1:] == -1).all()
    assert (neighbors[:count, length:] == -1).all()
    assert (np.isnan(scores) == (neighbors < 0)).all()


def test_under_cosine_lists_go_on_by_distance_beyond_a_group_that_walks_cannot_leave():
    centres, labels = blobs(4, 8, 1, width=32)
    points = np.repeat(centres, 30, axis=0) + np.random.default_rng(1).normal(0, 0.05, (960, 32))
    labels = np.repeat(labels, 30)
    assert quality(points, labels, metric="cosine") > quality(points, labels, metric="cosine", method="none") - 1


def test_matrices_and_ranked_lists_gain_like_features():
    points, labels = blobs(15, 30, 1.2)
    distances, before, after = cdist(points, points), quality(points, labels, method="none"), quality(points, labels)
    assert quality(distances, labels, metric="precomputed") == pytest.approx(after, abs=0.1)
    assert quality(distances.argsort()[:, :200], labels, metric="lists") - before > 0.7 * (after - before) > 3


def test_units_do_not_matter():
    points = blobs(10, 30, 1)[0]
    assert (mtl.rerank(points)[0] == mtl.rerank(points * 2.0**30)[0]).all()


@pytest.mark.usefixtures("grouped")
def test_block_size_does_not_matter(monkeypatch):
    points = blobs(10, 30, 1)[0]
    expected = mtl.rerank([points, points[:, :8]])
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", 7)
    assert all(map(np.array_equal, mtl.rerank([points, points[:, :8]]), expected))


@pytest.mark.parametrize("split", [False, True])
def test_new_items_gain_like_those_inside(split):
    pixels, digits = load_digits(return_X_y=True)
    parts, is_new = np.hsplit(pixels, 1 + split), np.arange(len(digits)) % 10 == 0
    kept, scores = digits[~is_new], []
    for method in ("none", "auto"):
        built = ranking([part[~is_new] for part in parts], method=method)
        new = rank_new(built, [part[is_new] for part in parts], Rerank(method=method)).neighbors
        pairs = (built.lists.neighbors[:, 1:], kept), (new[:, :-1], digits[is_new])
        hits = [Hits(kept[lists] == wanted[:, None], np.bincount(kept)[wanted]) for lists, wanted in pairs]
        scores.append([one.average_precision().mean() for one in hits])
    inside, outside = np.diff(scores, axis=0)[0]
    assert outside > 0.8 * inside > 10


@pytest.mark.parametrize("count", [1, 2, 20, 300])
def test_a_stored_index_finds_its_own_items_and_answers_alike_in_any_batch(tmp_path, count):
    points = blobs(10, 30, 1)[0]
    parts, paths = [points, points[:, :8]], [str(tmp_path / name) for name in ("a.npy", "b.npy")]
    for path, part in zip(paths, parts, strict=True):
        np.save(path, part[:count])
    mtl.run({"output": str(tmp_path / "index"), "input": {"features": paths}})
    index = mtl.open_index(tmp_path / "index")
    assert (index.neighbors[:] == mtl.rerank([part[:count] for part in parts])[0]).all()
    neighbors, scores = index.search(parts, top=200)
    assert (neighbors[:count, 0] == np.arange(count)).all()
    for row in (0, 150, 299):
        alone = index.search([part[row : row + 1] for part in parts], top=200)
        np.testing.assert_array_equal(alone[0][0], neighbors[row])
        np.testing.assert_array_equal(alone[1][0], scores[row])


def test_a_far_new_item_still_gets_a_full_list():
    points = np.repeat(blobs(3, 4, 1)[0], 20, axis=0)
    lists = rank_new(ranking([points]), [np.full((1, 16), 1e9)], Rerank())
    assert len(set(lists.neighbors[0])) == 200
    assert 0 <= lists.scores.min() <= lists.scores.max() <= 1


def test_a_new_copy_of_a_stored_item_gets_its_list():
    points = blobs(10, 30, 1)[0]
    built = ranking([points])
    lists = rank_new(built, [points], Rerank())
    assert (lists.scores == built.lists.scores).all()
    assert (lists.neighbors[:, :20] == built.lists.neighbors[:, :20]).all()


@pytest.mark.parametrize("size", [5, 500, 600])
def test_new_items_get_lists_of_any_length(size):
    points = blobs(20, 31, 1)[0]
    built, new = ranking([points[20:]]), [points[:20]]
    lists = rank_new(built, new, Rerank(), nearest_new(built, new, size))
    assert [len(set(row)) for row in lists.neighbors] == [size] * 20
    assert lists.neighbors.min() >= 0
    assert (np.diff(lists.scores) <= 0).all()
