import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mtl.config import Embed
from mtl.embedding.learn import Evidence, learn
from mtl.embedding.side_affinity import median_width
from mtl.embedding.solve import training_set, weighting_of
from mtl.embedding.sources import Source
from mtl.embedding.tiles import scatters
from tests.embedding import literal

METHODS = ["lfda-side", "lfda", "fda", "pca", "lpp", "lpp-side"]
quick = settings(max_examples=30)


@st.composite
def collections(draw):
    """Small collections with unlabelled and unpinned items, classes of one, and every kind of side vector."""
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    n, d, columns = draw(st.integers(4, 50)), draw(st.sampled_from([1, 3, 8, 70])), draw(st.sampled_from([1, 4, 40]))
    labels = rng.integers(-1, draw(st.integers(2, 9)), n)
    labels[:2] = 0, 1
    x = rng.normal(size=(n, d)) + labels[:, None] + draw(st.sampled_from([0, 1e4]))
    side = (rng.random((n, columns)) < draw(st.sampled_from([0, 0.03, 0.2, 0.9]))).astype(float)
    kind = draw(st.sampled_from(["binary", "shares", "real"]))
    if kind == "shares":
        side /= np.maximum(side.sum(axis=1, keepdims=True), 1)
    if kind == "real":
        side *= rng.normal(size=side.shape)
    return x, labels, side


def ours(method, x, labels, side, sigma="auto", group_items=None):
    training = training_set(method, len(x), labels, csr_array(side))
    weighting = weighting_of(method, training, sigma, 0, exact=True)
    return scatters(Source(x), training, weighting, x[0], 0, group_items)


def assert_close(found, expected, tolerance=1e-8):
    size = max(np.abs(each).max() for each in expected)
    for mine, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, atol=tolerance * size + 1e-12, rtol=0)


@pytest.mark.parametrize("method", METHODS)
@quick
@given(collections())
def test_scatters_equal_their_definition(method, collection):
    assert_close(ours(method, *collection), literal.method_scatters(method, *collection))


@quick
@given(collections(), st.sampled_from([1e-3, 0.11, 1.0, 1e4]))
def test_any_sigma_neither_overflows_nor_cancels(collection, sigma):
    assert_close(ours("lfda-side", *collection, sigma), literal.method_scatters("lfda-side", *collection, sigma))


@pytest.mark.parametrize("method", METHODS)
@quick
@given(collections(), st.integers(1, 6))
def test_components_solve_the_eigenproblem(method, collection, dimensions):
    x, labels, side = collection
    embed = Embed(method=method, dimensions=dimensions, eta=0.1)
    projection = learn(Source(x), "euclidean", Evidence(len(x), labels, csr_array(side)), embed, 0)
    numerator, denominator = literal.method_scatters(method, *collection)
    eta = 1 if method == "pca" else 0.1
    expected = literal.eigenvalues(numerator, denominator, eta)
    t, values = projection.components.T, np.array(projection.facts["eigenvalues"])
    size = np.abs(expected).max()
    clear = expected[:dimensions][expected[:dimensions] > 1e-7 * size]
    np.testing.assert_allclose(values[: len(clear)], clear, atol=1e-7 * size)
    np.testing.assert_allclose(t.T @ (denominator + eta * np.eye(len(t))) @ t, np.eye(len(values)), atol=1e-6)
    np.testing.assert_allclose(t.T @ numerator @ t, np.diag(values), atol=1e-6 * size)
    assert (t.max(axis=0) >= -t.min(axis=0)).all()


@pytest.mark.parametrize("method", METHODS)
def test_several_tiles_of_many_classes_are_exact(method, monkeypatch):
    monkeypatch.setattr("mtl.embedding.tiles.TILE_VALUES", 1)
    rng = np.random.default_rng(0)
    n = 2500 if method in ("lfda-side", "lfda", "fda") else 300
    x, labels, side = rng.normal(size=(n, 2)), rng.integers(400, size=n), (rng.random((n, 3)) < 0.3) * 1.0
    assert_close(ours(method, x, labels, side), literal.method_scatters(method, x, labels, side))


@pytest.mark.parametrize(("method", "error"), [("fda", 1e-10), ("pca", 1e-10), ("lfda-side", 0.02), ("lpp-side", 0.02)])
def test_a_divided_class_is_estimated_well_even_from_sorted_rows(method, error):
    rng = np.random.default_rng(1)
    boards = np.sort(rng.integers(6, size=1500))
    x, labels, side = rng.normal(size=(6, 3))[boards] + rng.normal(size=(1500, 3)), boards // 3, np.eye(6)[boards]
    expected = literal.method_scatters(method, x, labels, side)
    assert_close(ours(method, x, labels, side, group_items=200), expected, error)


def test_sampled_median_is_near_the_exact_one():
    side = csr_array(np.random.default_rng(2).normal(size=(800, 5)))
    exact = np.median(literal.distances(side.toarray())) ** 2
    assert median_width(side, 0, exact=True) == pytest.approx(exact)
    assert median_width(side, 0, exact=False) == pytest.approx(exact, rel=0.02)


def test_tasks_that_hold_several_tiles_are_exact(monkeypatch):
    monkeypatch.setattr("mtl.embedding.tiles.TILE_VALUES", 1)
    monkeypatch.setattr("mtl.embedding.tiles.SMALL_GROUP_ITEMS", 8)
    rng = np.random.default_rng(3)
    collection = rng.normal(size=(500, 3)), np.arange(500) % 70, (rng.random((500, 4)) < 0.4) * 1.0
    assert_close(ours("lfda-side", *collection, group_items=8), literal.method_scatters("lfda-side", *collection))
