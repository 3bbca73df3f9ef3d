"""What a shop would otherwise use. Each gives some items' scores against all items, densely."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import bm25_weight
from scipy.linalg import inv
from scipy.sparse import csr_array, csr_matrix

from benchmarks.related.held_out import TOP
from mtl.model import Array

Scorer = Callable[[Array], Array]
EASE_RIDGE, SWING_USERS, FILLING = 300, 200, 0.001


def cosine(vectors: Array) -> Scorer:
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    return lambda items: units[items] @ units.T


def shared_boards(boards: csr_array, by_size: float, by_count: float) -> Scorer:
    """Each board counts as its size to the power -`by_size`, and each listed item likewise by its count."""
    damped = csr_array(boards * boards.sum(axis=1)[:, None] ** -by_size * boards.sum(axis=0).clip(1) ** -by_count)
    by_item = boards.T.tocsr()
    return lambda items: (by_item[items] @ damped).toarray()


def ease(boards: csr_array) -> Scorer:
    """Steck, "Embarrassingly shallow autoencoders for sparse data", 2019."""
    gram = (boards.T @ boards).toarray()
    gram[np.diag_indices_from(gram)] += EASE_RIDGE
    precision = inv(gram, overwrite_a=True, assume_a="pos")
    return lambda items: precision[items] / -precision.diagonal()


def swing(boards: csr_array) -> Scorer:
    """Yang et al., 2020: each two boards that hold both items count, the less the more else they share."""
    by_item, weights, rng = boards.T.tocsr(), (boards.sum(axis=1) + 5) ** -0.35, np.random.default_rng(0)

    def row(item: int) -> Array:
        chosen = rng.permutation(by_item[[item]].indices)[:SWING_USERS]
        own = boards[chosen]
        pairs = np.outer(weights[chosen], weights[chosen]) / (1 + (own @ own.T).toarray())
        np.fill_diagonal(pairs, 0)
        return (own * (pairs @ own)).sum(axis=0)

    return lambda items: np.array([row(item) for item in items])


def factors(model: type, boards: csr_array) -> Array:
    """Item vectors of one of implicit's models, at its defaults."""
    fitted = model(random_state=0)
    fitted.fit(csr_matrix(boards), show_progress=False)
    return fitted.item_factors * (boards.sum(axis=0) > 0)[:, None]


def bm25(boards: csr_array) -> Scorer:
    """implicit's BM25 neighbours, without its cut to the first 20."""
    weighted = csr_array(bm25_weight(csr_matrix(boards.T), K1=1.2, B=0.75))
    return lambda items: (weighted[items] @ weighted.T).toarray()


def _mixed(scorer: Scorer, content: Scorer, weight: float, items: Array) -> Array:
    scores = scorer(items).clip(0)
    scores[np.arange(len(items)), items] = 0
    return scores / scores.max(axis=1, keepdims=True).clip(1e-7) + weight * content(items)


def peers(features: Array, boards: csr_array, everyone: bool = True) -> Iterator[tuple[str, Scorer]]:
    """Collaborative filters fill their gaps, and so the lists of new items, by content."""
    content = cosine(features)
    yield "content", content
    yield "hybrid", partial(_mixed, shared_boards(boards, 0.5, 0.3), content, 1)
    filters: dict[str, Callable[[], Scorer]] = {
        "counts": partial(shared_boards, boards, 0, 0),
        "RP3beta": partial(shared_boards, boards, 1, 0.3),
    }
    if everyone:
        yield "most popular", lambda items: np.tile(boards.sum(axis=0), (len(items), 1))
        filters |= {"EASE": partial(ease, boards), "Swing": partial(swing, boards), "BM25": partial(bm25, boards)}
        filters["ALS"] = lambda: cosine(factors(AlternatingLeastSquares, boards))
        filters["BPR"] = lambda: cosine(factors(BayesianPersonalizedRanking, boards))
    for name, make in filters.items():
        yield name, partial(_mixed, make(), content, FILLING)


def first_ten(scorer: Scorer, items: Array) -> Array:
    lists = []
    for part in np.array_split(items, len(items) // 512 + 1):
        scores = scorer(part).astype(np.float32)
        scores[np.arange(len(part)), part] = -np.inf
        lists.append(np.argpartition(scores, -TOP, axis=1)[:, -TOP:].copy())
    return np.concatenate(lists)
