"""Sparse matrices made from pins: who pinned what, and which boards share items."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from mtl.model import Array

EDGE_BUDGET = 2_000_000
CHAIN_BUDGET = 8_000_000


def incidence(items: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """1 where an item has a column, however often that is said. `items` is sorted."""
    starts = np.concatenate([[0], np.cumsum(np.bincount(items, minlength=shape[0]))])
    matrix = csr_array((np.ones(len(items), np.float32), columns.copy(), starts), shape=shape)
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def shares(items: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """The fraction of each item's pins that falls in each column."""
    matrix = coo_array((np.ones(len(items)), (items, columns)), shape=shape).tocsr()
    matrix.data /= np.repeat(np.bincount(items, minlength=shape[0]), np.diff(matrix.indptr))
    return matrix


def board_graph(boards: csr_array, seed: int, budget: int = EDGE_BUDGET) -> csr_array:
    """How many items each two boards share, from the items-by-boards incidence.

    An item on b boards makes b(b - 1)/2 edges. Items on the most boards, as far as needed to keep the rest within
    `budget`, link their boards in a seeded chain instead: b - 1 edges. Past `CHAIN_BUDGET` of those, a seeded
    sample of such items stands in for all.
    """
    counts = np.diff(boards.indptr)
    sizes, items = np.unique(counts.astype(np.int64), return_counts=True)
    affordable = np.cumsum(items * sizes * (sizes - 1.0) / 2) <= budget
    chained = counts > sizes[affordable].max(initial=1)
    whole = boards[np.flatnonzero(~chained & (counts > 1))]
    graph = (whole.T @ whole).tocsr()
    graph.data[np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr)) == graph.indices] = 0
    if chained.any():
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(chained))
        kept = np.searchsorted(np.cumsum(counts[shuffled]), CHAIN_BUDGET) + 1
        graph = graph + _chains(boards[np.sort(shuffled[:kept])], seed)
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph


def _chains(boards: csr_array, seed: int) -> csr_array:
    # One shuffle for all items: two boards that share many items then share many links, and the graph stays small.
    order = np.random.default_rng(seed).permutation(boards.shape[1]).astype(np.int32)
    shuffled = boards[:, order]
    shuffled.sort_indices()
    path = order[shuffled.indices]
    linked = np.ones(len(path) - 1, bool)
    linked[shuffled.indptr[1:-1] - 1] = False
    links = coo_array((np.ones(linked.sum(), np.float32), (path[:-1][linked], path[1:][linked])), (len(order),) * 2)
    return (links + links.T).tocsr()
