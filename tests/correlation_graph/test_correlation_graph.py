import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import mtl
from mtl.correlation_graph import components
from mtl.correlation_graph.hierarchy import leaf_order, merge_level, tree
from mtl.correlation_graph.strongly_connected import merges
from mtl.runtime import workspace
from tests.correlation_graph import literal

seeds = st.integers(0, 2**32)
graph_settings = st.fixed_dictionaries(
    {
        "size": st.integers(1, 45),
        "k": st.sampled_from([1, 2, 3, 5, 8, 25, 26, 30]),
        "variant": st.sampled_from(["udlf", "paper"]),
        "start": st.sampled_from([0, 0.35, 0.7]),
        "step": st.sampled_from([0.003, 0.05, 0.25]),
        "correlation": st.sampled_from(["pearson", "pearson", "rbo"]),
    }
).map(lambda drawn: drawn | {"k": min(drawn["k"], drawn["size"])})


def collection(seed, count, shape):
    rng = np.random.default_rng(seed)
    if shape == "ties":
        return rng.integers(0, 3, (count, 3)).astype(np.float32)
    points = rng.normal(size=(count, 4)) + 4 * rng.integers(0, 3, (count, 1))
    if shape == "duplicates":
        points[0] = 0
        return points[rng.permutation(count) % (count // 3 + 1)]
    return points


def assert_literal(found, rho, lists, settings):
    expected = literal.final(rho, lists, **{key: value for key, value in settings.items() if key != "size"})
    np.testing.assert_array_equal(found[0], expected[0])
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-6)


@given(seeds, st.integers(1, 40), st.sampled_from(["clusters", "ties", "duplicates"]), graph_settings, st.data())
def test_features_give_the_literal_lists(seed, count, shape, settings, data):
    # Equal cosines of different whole-number rows are equal only up to rounding, here and in the literal code.
    metric = data.draw(st.sampled_from(["euclidean", "manhattan"] + ["cosine"] * (shape != "ties")))
    features = collection(seed, count, shape)
    rho = literal.distance_matrix(features, metric)
    found = mtl.rerank(features, method="correlation-graph", metric=metric, **settings)
    assert_literal(found, rho, literal.first_lists(rho, settings["size"]), settings)


@given(seeds, st.integers(1, 40), graph_settings)
def test_an_asymmetric_matrix_is_used_as_given(seed, count, settings):
    rho = literal.distance_matrix(collection(seed, count, "ties"), "manhattan")
    rho += np.random.default_rng(seed).integers(0, 2, rho.shape) * (1 - np.eye(count))
    found = mtl.rerank(rho, method="correlation-graph", metric="precomputed", **settings)
    assert_literal(found, rho, literal.first_lists(rho, settings["size"]), settings)


@given(seeds, st.integers(1, 40), graph_settings)
def test_ranked_lists_use_places_as_distances(seed, count, settings):
    lists = literal.first_lists(
        literal.distance_matrix(collection(seed, count, "clusters"), "euclidean"), settings["size"]
    )
    found = mtl.rerank(lists, method="correlation-graph", metric="lists", **settings)
    assert_literal(found, literal.rank_distances(lists), lists, settings)


@pytest.mark.parametrize("variant", ["udlf", "paper"])
def test_items_that_share_only_a_component_are_ranked(variant):
    angles = np.random.default_rng(0).uniform(0, 6, 150)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    settings = {"size": 30, "k": 4, "variant": variant, "start": 0.35, "step": 0.02}
    rho = literal.distance_matrix(ring, "euclidean")
    found, first = mtl.rerank(ring, method="correlation-graph", **settings), literal.first_lists(rho, 30)
    assert_literal(found, rho, first, settings)
    assert any(set(after) - set(before) for after, before in zip(found[0], first, strict=True))


@given(seeds, st.integers(1, 30), st.integers(0, 120), st.integers(1, 9))
def test_merge_levels_equal_components_at_each_level(seed, count, edge_count, top):
    rng = np.random.default_rng(seed)
    edges = np.column_stack([rng.integers(0, count, (edge_count, 2)), rng.integers(1, top + 1, edge_count)])
    expected = np.zeros((count, count), int)
    for level in range(1, top + 1):
        present = np.zeros((count, count), bool)
        present[tuple(edges[edges[:, 2] >= level, :2].T)] = True
        labels = connected_components(present, connection="strong")[1]
        expected += labels[:, None] == labels
    places, minima = leaf_order(*tree(merges(edges.astype(np.int32), count, top), count, top), count)
    assert [[merge_level(minima, a, b, top) for b in places] for a in places] == expected.tolist()


@pytest.mark.parametrize("method", ["correlation-graph", "auto"])
@pytest.mark.parametrize("rows", [7, 64])
def test_block_size_changes_no_list(monkeypatch, method, rows):
    features = collection(1, 600, "clusters").round(1)
    expected = mtl.rerank(features, method=method, size=40, k=8)
    monkeypatch.setattr(workspace, "MAX_BLOCK_ROWS", rows)
    monkeypatch.setattr(components, "MAX_BLOCK_ROWS", rows)
    np.testing.assert_array_equal(mtl.rerank(features, method=method, size=40, k=8), expected)
