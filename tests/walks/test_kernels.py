import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.kernels.places import ascending, places_back, places_by_value, places_in
from mtl.runtime.list_sample import closure
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace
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
    scales = np.linspace(1, 2, count, dtype=np.float32)
    mixed, product = matrix.mix(matrix[:], min(7, count), scales=scales), dense @ dense * scales
    assert np.allclose(mixed.weights, -np.sort(-product)[:, :7])
    assert np.allclose(mixed.weights, np.take_along_axis(product, mixed.items, axis=1) * (mixed.weights > 0))


def test_mixing_reads_to_a_depth_and_adds_seeds():
    matrix = Sparse(np.array([[0, 1], [1, 2], [2, 0]], np.int32), pack(np.array([[1, 2], [4, 8], [1, 1]])))
    mixed = matrix.mix(Block(np.array([[0, 1]]), np.ones((1, 2))), 3, 1, seeds=Block(np.array([[0]]), np.array([[5]])))
    assert mixed.items[0, :2].tolist() == [0, 1]
    assert mixed.weights.tolist() == [[6, 4, 0]]


@shapes
def test_dot_products_match_dense_ones(seed, count, width):
    matrix, dense = random_matrix(seed, count, width)
    assert np.allclose(matrix.dot(matrix[:], matrix.items), np.take_along_axis(dense @ dense.T, matrix.items, axis=1))


@shapes
def test_places_match_a_search_of_each_list(seed, count, width):
    random = np.random.default_rng(seed)
    lists, wanted = random_lists(random, count, width), random_lists(random, count, 5)
    place = lambda row, item: [*lists[row], item].index(item)  # noqa: E731
    assert places_in(lists, wanted, count).tolist() == [[place(q, j) for j in row] for q, row in enumerate(wanted)]
    assert places_back(0, wanted, lists).tolist() == [[place(j, q) for j in row] for q, row in enumerate(wanted)]
    distances, values = np.sort(random.random(lists.shape, np.float32)), random.random(wanted.shape, np.float32)
    assert (places_by_value(values, wanted, distances) == 1 + (distances[wanted, 1:] < values[..., None]).sum(2)).all()


@shapes
def test_ascending_is_a_stable_sort(seed, count, keep):
    values = np.random.default_rng(seed).integers(-3, 3, (4, count)).astype(float)
    assert (ascending(values, min(keep, count)) == values.argsort(kind="stable")[:, :keep]).all()


def test_closure_is_1_for_cliques_and_0_for_random_lists():
    keys = np.random.default_rng(0).random((600, 600)) - 9 * np.eye(600)
    cliques = keys - (np.arange(600)[:, None] // 12 == np.arange(600) // 12)
    with thread_runner() as runner:
        (sizes, closed), (_, scattered) = (
            closure(Workspace(runner), values.argsort()[:, :100].astype(np.int32)) for values in (cliques, keys)
        )
    assert (sizes[closed.argmax()], closed.max()) == (12, pytest.approx(1))
    assert np.abs(scattered).max() < 0.01
