import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.embedding.boards import board_graph
from mtl.embedding.clusters import board_clusters, compiled_louvain, python_louvain
from mtl.embedding.side import board_matrix, side_matrix
from mtl.embedding.side_affinity import median_width, side_product
from mtl.model import Pins
from tests.embedding.simulated import boards_following, pins_from

triples = st.sets(st.tuples(st.integers(0, 11), st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=40)


@given(triples)
def test_vectors_and_graph_equal_their_definition(rows):
    item, board, user = np.array(sorted(rows), np.int32).T.copy()
    pins, cube = Pins(item, board, user, 6, 4), np.zeros((12, 6, 4))
    cube[item, board, user] = 1
    on_board = cube.max(axis=2)
    np.testing.assert_array_equal(side_matrix(pins, 12, "boards", 1, 0).toarray(), on_board)
    np.testing.assert_array_equal(side_matrix(pins, 12, "users", 1, 0).toarray(), cube.max(axis=1))
    graph = board_graph(board_matrix(pins, 12), 0)
    np.testing.assert_array_equal(graph.toarray(), on_board.T @ on_board * (1 - np.eye(6)))
    clusters = board_clusters(graph, 1, 0)
    counts = cube.sum(axis=2) @ np.eye(clusters.max() + 1)[clusters]
    expected = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    np.testing.assert_allclose(side_matrix(pins, 12, "clusters", 1, 0).toarray(), expected)


@pytest.mark.parametrize("engine", [python_louvain, compiled_louvain])
def test_engines_are_seeded_and_reach_the_planted_modularity(engine):
    network = networkx.planted_partition_graph(8, 25, 0.4, 0.02, seed=0)
    graph = networkx.to_scipy_sparse_array(network, range(200), dtype=np.float32)
    clusters = engine(graph, 1.0, 3)
    found = [np.flatnonzero(clusters == each) for each in np.unique(clusters)]
    planted = networkx.community.modularity(network, network.graph["partition"])
    assert networkx.community.modularity(network, found) >= planted - 0.005
    np.testing.assert_array_equal(engine(graph, 1.0, 3), clusters)
    assert engine(graph, 8.0, 3).max() > clusters.max()


def test_chains_keep_the_communities_of_a_graph_over_budget():
    pins = boards_following(np.arange(400) % 4, size=60)
    graph = board_graph(board_matrix(pins, 400), 0, budget=50)
    assert graph.sum() < board_graph(board_matrix(pins, 400), 0).sum()
    clusters = board_clusters(graph, 1, 0).reshape(4, 6)
    assert (clusters == clusters[:, :1]).all() and len(np.unique(clusters)) == 4


def test_an_item_on_100_000_boards_adds_as_many_edges():
    boards = np.arange(100_000)
    pins = pins_from(np.concatenate([0 * boards, 1 + boards // 4]), np.concatenate([boards, boards]))
    matrix = board_matrix(pins, 25_001)
    assert board_graph(matrix, 0).sum() == 2 * (99_999 + 25_000 * 6)
    assert median_width(matrix.astype(float), 0, exact=True) == pytest.approx(8)


def test_a_board_of_100_000_items_collapses_to_one_row():
    side = board_matrix(pins_from(np.arange(100_000), np.zeros(100_000)), 100_001).astype(float)
    degrees, _ = side_product(side, np.zeros(100_001, int), 1.0, np.ones((100_001, 1)))
    np.testing.assert_allclose(degrees[[0, -1]], [100_000 + np.exp(-1), 1 + 100_000 * np.exp(-1)])
