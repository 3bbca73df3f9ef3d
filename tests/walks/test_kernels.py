import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtl.kernels.places import ascending, places_in
from mtl.runtime.halo import Pairs
from mtl.walks.distances import places_of_rows
from mtl.walks.sparse import Block, Sparse
from mtl.walks.sparse_rows import pack, unpack

shapes = given(st.integers(0, 2**16), st.integers(1, 30), st.integers(1, 30))


def random_lists(random, count, width):
    return np.ascontiguousarray(random.random((count, count)).argsort()[:, :width], np.int32)


def random_matrix(seed, count, width):
    random = np.random.default_rng(seed)
    items = random_lists(random, count, width)
    matrix, dense = Sparse(items, pack(0.1 + random.random(items.shape))), np.zeros((count, count))
    np.put_along_axis(dense, items, unpack(matrix.weights), axis=1)
    return matrix, dense


def test_packed_weights_keep_two_digits_at_any_magnitude():
    weights = np.geomspace(1e-30, 1e30, 999)
    assert np.allclose(unpack(pack(weights)), weights, rtol=2**-8, atol=0)


@shapes
def test_mixed_rows_are_the_largest_entries_of_the_dense_product(seed, count, width):
    matrix, dense = random_matrix(seed, count, width)
    mixed, product = matrix.mix(matrix[:], min(7, count)), dense @ dense
    assert np.allclose(mixed.weights, -np.sort(-product)[:, :7])
    assert np.allclose(mixed.weights, np.take_along_axis(product, mixed.items, axis=1) * (mixed.weights > 0))


@shapes
def test_dot_products_match_dense_ones(seed, count, width):
    matrix, dense = random_matrix(seed, count, width)
    others, totals = np.where(matrix.items % 3, matrix.items, -1), np.ones(matrix.items.shape, np.float32)
    matrix.add_dots(matrix[:], Pairs(others, matrix.items), 2, totals)
    assert np.allclose(totals, 1 + 2 * np.take_along_axis(dense @ dense.T, others, axis=1) * (others >= 0))


@shapes
def test_places_match_a_search_of_each_list(seed, count, width):
    random = np.random.default_rng(seed)
    lists, wanted = random_lists(random, count, width), random_lists(random, count, 5)
    place = lambda row, item: [*lists[row], item].index(item)  # noqa: E731
    assert places_in(lists, wanted, count).tolist() == [[place(q, j) for j in row] for q, row in enumerate(wanted)]
    back = places_of_rows(slice(0, count), wanted, lists)
    assert back.tolist() == [[place(j, q) for j in row] for q, row in enumerate(wanted)]


@shapes
def test_ascending_is_a_stable_sort(seed, count, keep):
    values = np.random.default_rng(seed).integers(-3, 3, (4, count)).astype(float)
    assert (ascending(values, min(keep, count)) == values.argsort(kind="stable")[:, :keep]).all()


def test_thinning_keeps_the_first_entries_and_the_total():
    thinned = Block(np.arange(8)[None], np.array([[9, 8, 7, 6, 5, 4, 3, 2]])).thinned(4, 2)
    assert (thinned.items.tolist(), thinned.weights.tolist()) == ([[0, 1, 2, 6]], [[9, 8, 22, 5]])
