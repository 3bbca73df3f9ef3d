import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_moons

import mtl
from mtl.config import Neighbors, Rerank
from mtl.evaluation.measures import Hits, precision_at
from mtl.model import Space
from mtl.pipeline.ranking import rank, rank_new, search
from mtl.runtime import workspace
from mtl.runtime.runner import thread_runner
from tests.walks.simulated import assert_well_formed, blobs, quality

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def ranking(descriptors, **settings):
    with thread_runner() as runner:
        run_stage, spaces = workspace.in_memory(runner), [Space(values, "euclidean") for values in descriptors]
        return rank(run_stage, search(run_stage, spaces, Neighbors(), 0), Rerank(**settings))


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
    assert_well_formed(*mtl.rerank(data, size=size, k=k), size)


def test_digits_gain_far_more_than_by_the_correlation_graph():
    pixels, digits = load_digits(return_X_y=True)
    assert quality(pixels, digits) > max(85, quality(pixels, digits, method="correlation-graph") + 5)


def test_lists_stay_on_their_moon():
    points, moons = make_moons(600, noise=0.05, random_state=0)
    assert precision_at(mtl.rerank(points, method="none")[0], moons, 150) < 90
    assert precision_at(mtl.rerank(points)[0], moons, 150) > 97


@pytest.mark.parametrize(("members", "spread"), [(2, 0.5), (3, 0.1), (3, 0.5), (3, 0.8), (40, 1.2)])
def test_classes_of_any_size_are_no_worse_than_without_reranking(members, spread):
    points, labels = blobs(600 // members, members, spread)
    assert quality(points, labels) >= quality(points, labels, method="none")


def test_k_follows_the_size_of_classes_unless_it_is_given():
    small, middle, large = (ranking([blobs(960 // size, size, 0.5)[0]]).diffusion.k for size in (4, 16, 96))
    assert 1.5 * small < middle < large / 1.5
    assert ranking([blobs(10, 20, 0.5)[0]], k=7).diffusion.k == 7


@pytest.mark.parametrize("copies", [2, 50, 150])
def test_copies_lead_each_others_lists(copies):
    points = blobs(10, 40, 1)[0]
    points[:copies] = points[0]
    neighbors, scores = mtl.rerank(points)
    assert_well_formed(neighbors, scores, 200)
    assert (np.sort(neighbors[:copies, :copies]) == np.arange(copies)).all()
    assert (scores[:copies, :copies] == 1).all()


def test_matrices_and_ranked_lists_gain_like_features():
    points, labels = blobs(15, 30, 1.2)
    distances, before, after = cdist(points, points), quality(points, labels, method="none"), quality(points, labels)
    assert quality(distances, labels, metric="precomputed") == pytest.approx(after, abs=0.1)
    assert quality(distances.argsort()[:, :200], labels, metric="lists") - before > 0.7 * (after - before) > 3


def test_units_do_not_matter():
    points = blobs(10, 30, 1)[0]
    assert (mtl.rerank(points)[0] == mtl.rerank(points * 2.0**30)[0]).all()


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
