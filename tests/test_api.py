import inspect

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import mtl
from mtl.config import Neighbors, Rerank
from mtl.evaluation.measures import Hits
from tests.walks.simulated import blobs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_signature_shows_every_setting_with_its_default():
    defaults = {name: one.default for name, one in inspect.signature(mtl.rerank).parameters.items()}
    settings = {**Neighbors().model_dump(), **Rerank().model_dump(), "metric": "euclidean"}
    assert {name: defaults[name] for name in settings} == settings


@given(
    seed=st.integers(0, 999),
    queries=st.integers(1, 60),
    gallery=st.integers(1, 60),
    size=st.sampled_from([1, 3, 10, 200]),
    method=st.sampled_from(["auto", "correlation-graph", "none"]),
    descriptors=st.integers(1, 2),
)
def test_each_query_gets_a_full_list_of_gallery_rows(seed, queries, gallery, size, method, descriptors):
    random = np.random.default_rng(seed)
    asked, known = (list(random.normal(size=(descriptors, rows, 3))) for rows in (queries, gallery))
    neighbors, scores = mtl.rerank(asked, gallery=known, size=size, method=method)
    assert neighbors.shape == scores.shape == (queries, min(size, gallery))
    assert 0 <= neighbors.min() <= neighbors.max() < gallery
    assert np.diff(np.sort(neighbors)).all()
    assert (np.diff(scores) <= 0).all()


def test_without_reranking_a_gallery_is_searched_by_distance():
    queries, gallery = blobs(5, 60, 1)[0], blobs(5, 8, 1, seed=1)[0]
    neighbors, scores = mtl.rerank(queries, gallery=gallery, method="none", size=20)
    distances = cdist(queries, gallery)
    assert (neighbors == distances.argsort()[:, :20]).all()
    assert np.allclose(scores, 1 / (1 + np.sort(distances)[:, :20]))


def test_queries_help_each_other():
    points, labels = blobs(10, 100, 2.5, width=64)
    gallery, queries = points[:200], points[200:]

    def quality(neighbors):
        return Hits(labels[neighbors] == labels[200:250, None], np.full(50, 20)).average_precision().mean()

    plain = quality(mtl.rerank(queries[:50], gallery=gallery, method="none")[0])
    few, many = (quality(mtl.rerank(queries[:count], gallery=gallery)[0][:50]) for count in (50, 800))
    assert many > few + 3 > plain + 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gallery": np.eye(5)}, "queries have 4 values each, and the gallery's rows have 5"),
        ({"gallery": [np.eye(4)] * 2}, "have 4 and 4"),
        ({"gallery": np.eye(4), "metric": "precomputed"}, "a gallery needs features"),
        ({"gallery": np.full((4, 4), np.nan)}, "gallery, row 0"),
        ({"gallery": np.eye(4), "pins": "pins.csv"}, "not both"),
        ({"k": 300}, "rerank.k is 300"),
        ({"method": "walk"}, "method"),
    ],
)
def test_a_wrong_call_names_its_cause(settings, message):
    with pytest.raises(mtl.InputError, match=message):
        mtl.rerank(np.eye(4), **settings)


def test_pins_of_row_numbers_bring_board_mates_together_as_in_a_run(tmp_path):
    random, count = np.random.default_rng(0), 300
    noise, themes = random.normal(size=(count, 8)), np.arange(count) % 30
    items = np.concatenate([random.choice(np.flatnonzero(themes == user % 30), 5, False) for user in range(600)])
    pins = pa.table({"item": items, "user": np.repeat(np.arange(600), 5)})
    plain, pinned = (mtl.rerank(noise, pins=given)[0][:, 1:6] for given in (None, pins))
    assert (themes[plain] == themes[:, None]).mean() < 0.1 < 0.8 < (themes[pinned] == themes[:, None]).mean()
    mtl.run({"output": str(tmp_path / "index"), "input": {"features": noise, "pins": pins}})
    assert (mtl.open_index(tmp_path / "index").neighbors[:, 1:6] == pinned).all()


def test_the_log_says_when_cosine_looks_right(caplog):
    points = blobs(10, 40, 1, width=128)[0]
    stretched = points * np.random.default_rng(0).lognormal(0, 0.3, (400, 1))
    for data, metric in ((load_digits().data[:600], "euclidean"), (stretched, "cosine")):
        mtl.rerank(data, metric=metric, method="none")
    mtl.rerank(stretched / np.linalg.norm(stretched, axis=1, keepdims=True), method="none")
    assert "cosine" not in caplog.text
    mtl.rerank(stretched, method="none")
    assert "cosine looks right for these features" in caplog.text
