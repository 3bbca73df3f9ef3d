"""The correlation graph as it is defined: dense, one pair and one threshold at a time."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

MILLION = 10**6


def distance_matrix(features, metric):
    features = np.asarray(features, float)
    if metric != "cosine":
        return cdist(features, features, {"manhattan": "cityblock"}.get(metric, metric))
    distances = np.nan_to_num(cdist(features, features, "cosine"), nan=1.0)
    distances[distances < 1e-14] = 0
    np.fill_diagonal(distances, 0)
    return distances


def first_lists(rho, size):
    items = range(len(rho))
    return np.array([sorted(items, key=lambda j: (j != q, rho[q, j], j))[:size] for q in items])


def rank_distances(lists):
    rho = np.full((len(lists), len(lists)), float(lists.shape[1]))
    for q, row in enumerate(lists):
        rho[q, row] = range(len(row))
    return rho


def pearson(rho, lists, k, q, j):
    union = sorted({*lists[q, :k], *lists[j, :k]})
    x, y = rho[q, union], rho[j, union]
    return (np.corrcoef(x, y)[0, 1] + 1) / 2 if np.ptp(x) and np.ptp(y) else -1


def rbo(rho, lists, k, q, j):
    depths = range(1, min(k, lists.shape[1]) + 1)
    return 0.05 * sum(0.95 ** (h - 1) * len({*lists[q, :h]} & {*lists[j, :h]}) / h for h in depths)


def final(rho, lists, k, variant, start, step, correlation="pearson"):
    """The final lists and their W."""
    n, measure = len(rho), {"pearson": pearson, "rbo": rbo}[correlation]
    strength = np.full((n, n), -1.0)
    for q, row in enumerate(lists):
        strength[q, row] = [1 if j == q else measure(rho, lists, k, q, j) for j in row]
    w = np.zeros((n, n), np.int64)
    for t in range(round(start * MILLION), MILLION, round(step * MILLION)):
        edges = strength >= t / MILLION - 1e-11
        for members in edges:
            w[np.ix_(members, members)] += t
        labels = connected_components(edges, connection="strong")[1]
        w += t * (labels[:, None] == labels)
        w += t * edges * (variant == "udlf")
    w = w / (w.sum(axis=0) if variant == "udlf" else MILLION)
    ranked = []
    for q, row in enumerate(lists):
        place = {j: place for place, j in enumerate(row)}
        ranked.append(sorted(range(n), key=lambda j: (j != q, -w[q, j], place.get(j, n), j))[: len(row)])
    return np.array(ranked), np.take_along_axis(w, np.array(ranked), axis=1)
