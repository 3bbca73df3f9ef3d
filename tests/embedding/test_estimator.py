import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import sklearn
from scipy.sparse import coo_matrix, csr_array
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mtl import SideInfoLFDA
from tests.embedding import literal


def collection(n=240, d=8, classes=3, seed=0, gap=2.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return gap * rng.normal(size=(classes, d))[y] + rng.normal(size=(n, d)), y, (rng.random((n, 12)) < 0.2) * 1.0


def accuracy(model, x, y, new_x, new_y):
    return KNeighborsClassifier(3).fit(model.transform(x), y).score(model.transform(new_x), new_y)


@parametrize_with_checks([SideInfoLFDA(), SideInfoLFDA(n_components=2, eta=0.1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_dense_sparse_and_dask_inputs_give_the_defined_result():
    x, y, side = collection()
    model = SideInfoLFDA(4, eta=0.1).fit(x, y, side=side)
    expected = literal.eigenvalues(*literal.method_scatters("lfda-side", x, y, side), 0.1)
    np.testing.assert_allclose(model.eigenvalues_, expected[:4])
    np.testing.assert_allclose(model.transform(x), x @ model.components_.T)
    chunked = da.from_array(x, chunks=(37, 3))
    for other in ((x, y, coo_matrix(side)), (chunked, da.from_array(y), da.from_array(side, chunks=50))):
        np.testing.assert_array_equal(SideInfoLFDA(4, eta=0.1).fit(*other).components_, model.components_)
    assert isinstance(model.transform(chunked), da.Array)
    np.testing.assert_array_equal(model.transform(chunked).compute(), model.transform(x))


def test_the_settings_that_were_used_are_shown():
    x, y, side = collection()
    chosen = SideInfoLFDA(4, eta=0.1).fit(x, y, side=side)
    again = SideInfoLFDA(4, eta=chosen.eta_, sigma=chosen.sigma_).fit(x, y, side=side)
    np.testing.assert_allclose(again.eigenvalues_, chosen.eigenvalues_)
    plain = SideInfoLFDA().fit(x, y)
    assert (chosen.eta_, plain.eta_ > 0, plain.sigma_) == (0.1, True, None)


def test_nan_in_a_dask_array_is_refused():
    x, y, side = collection()
    x[100, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        SideInfoLFDA(2, eta=1).fit(da.from_array(x, chunks=50), y, side)


@pytest.mark.parametrize("routed", [True, False])
def test_grid_search_hands_side_to_the_pipeline(routed):
    x, y, side = collection()
    pipeline = make_pipeline(SideInfoLFDA(eta=0.1), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"sideinfolfda__n_components": [2, 4]}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routed):
        search.fit(x, y, **{"side" if routed else "sideinfolfda__side": csr_array(side)})
    best = search.best_estimator_[0]
    np.testing.assert_array_equal(best.components_, SideInfoLFDA(best.n_components, 0.1).fit(x, y, side).components_)


@pytest.mark.parametrize("missing", [-1, np.nan, None])
def test_unlabelled_rows_are_left_out(missing):
    x, y, side = collection()
    partial = np.array([f"c{label}" for label in y], object) if missing is None else y.astype(type(missing))
    partial[200:] = missing
    expected = SideInfoLFDA(2, 0.1).fit(x[:200], y[:200], side[:200]).components_
    np.testing.assert_allclose(SideInfoLFDA(2, 0.1).fit(x, partial, side).components_, expected)


def test_minus_one_and_one_are_two_classes():
    x, y, _ = collection(classes=2)
    np.testing.assert_allclose(SideInfoLFDA().fit(x, 2 * y - 1).components_, SideInfoLFDA().fit(x, y).components_)


@pytest.mark.parametrize("width", [8, 400])
def test_automatic_settings_ignore_the_units_of_each_column(width):
    x, y, side = collection(d=width, gap=0.3)
    units = 10.0 ** np.random.default_rng(1).integers(-6, 7, width)
    plain, scaled = (SideInfoLFDA().fit_transform(each, y, side=side) for each in (x, x * units))
    np.testing.assert_allclose(np.abs(scaled), np.abs(plain), atol=1e-6 * np.abs(plain).max())


@pytest.mark.parametrize("eta", ["auto", 0.1])
@pytest.mark.parametrize(("n", "d"), [(60, 256), (50, 40_000)])
def test_more_columns_than_items(n, d, eta):
    x, y, side = collection(2 * n, d, gap=0.5)
    tracemalloc.start()
    model = SideInfoLFDA(eta=eta).fit(x[:n], y[:n], side[:n])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert accuracy(model, x[:n], y[:n], x[n:], y[n:]) > 0.95


@pytest.mark.parametrize("eta", ["auto", 0.1, 0])
def test_constant_and_copied_columns_and_a_class_of_one(eta):
    x, y, side = collection()
    x = np.column_stack([x, np.full(len(x), 0.1), x[:, 0], 1e9 * x[:, 1], 1e9 * x[:, 1]])
    y[0] = 7
    model = SideInfoLFDA(2, eta).fit(x[:120], y[:120], side[:120])
    assert accuracy(model, x[:120], y[:120], x[120:], y[120:]) > 0.95


def test_dimensions_are_capped_at_the_rank():
    x, y, _ = collection()
    assert SideInfoLFDA(6, 0.1).fit(x, y).components_.shape == (2, 8)


def test_undefined_cases_say_why():
    x, y, side = collection()
    with pytest.raises(ValueError, match="only one class"):
        SideInfoLFDA().fit(x, 0 * y, side)
    with pytest.raises(ValueError, match="do not vary"):
        SideInfoLFDA().fit(0 * x, y, side)
    with pytest.raises(ValueError, match="240 rows, but side has 10"):
        SideInfoLFDA().fit(x, y, side[:10])


def test_thread_count_and_batch_change_no_bit():
    x, y, side = collection(6000, 700, classes=5)
    fitted = []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads):
            fitted.append(SideInfoLFDA(5, 0.1).fit(x, y, side))
    np.testing.assert_array_equal(fitted[0].components_, fitted[1].components_)
    alone = np.vstack([fitted[0].transform(x[row : row + 1]) for row in range(100)])
    np.testing.assert_array_equal(alone, fitted[0].transform(x)[:100])
