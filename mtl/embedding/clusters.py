"""Louvain communities of the board graph."""

import numpy as np
from scipy.sparse import csr_array, csr_matrix, triu

from mtl.model import Array

SMALL_GRAPH_EDGES = 10_000  # about where python-louvain takes as long as importing scikit-network


def board_clusters(graph: csr_array, resolution: float, seed: int) -> Array:
    """A cluster number for each board. A board that shares no item is a cluster of its own."""
    count = graph.shape[0]
    clusters = np.arange(count, 2 * count)
    linked = np.flatnonzero(np.diff(graph.indptr))
    if len(linked):
        engine = python_louvain if graph.nnz <= 2 * SMALL_GRAPH_EDGES else compiled_louvain
        clusters[linked] = engine(graph[linked][:, linked], resolution, seed % 2**32)
    return np.unique(clusters, return_inverse=True)[1].astype(np.int32)


def python_louvain(graph: csr_array, resolution: float, seed: int) -> Array:
    import community
    import networkx

    edges = triu(graph, format="coo")
    network = networkx.empty_graph(graph.shape[0])
    network.add_weighted_edges_from(zip(edges.row.tolist(), edges.col.tolist(), edges.data.tolist(), strict=True))
    partition = community.best_partition(network, resolution=resolution, random_state=seed)
    return np.array([partition[board] for board in range(graph.shape[0])])


def compiled_louvain(graph: csr_array, resolution: float, seed: int) -> Array:
    from sknetwork.clustering import Louvain

    louvain = Louvain(
        resolution, "newman", shuffle_nodes=True, random_state=seed, return_probs=False, return_aggregate=False
    )
    return louvain.fit_predict(csr_matrix(graph))
