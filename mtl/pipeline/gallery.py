"""Queries against a gallery: both are ranked as one collection, so that queries help each other."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from mtl.config import MAX_LIST_SIZE, Neighbors, Rerank
from mtl.fusion.stage import fuse_new
from mtl.model import Array, Lists, Nearest, Space
from mtl.pipeline.ranking import Ranking, by_distance, continued, measure_of, rank, search
from mtl.rules.merging import packed
from mtl.runtime.workspace import RunStage
from mtl.search.nearest import Searchable, nearest, prepared
from mtl.walks.stage import rank_by_walks

MOST_GROWTH = 2  # of lists, which hold queries too at first


def rank_queries(
    run_stage: RunStage, spaces: Sequence[Space], gallery: int, neighbors: Neighbors, settings: Rerank, seed: int
) -> tuple[Array, Array]:
    """Lists of gallery rows and their scores. `spaces` hold the rows of the `gallery`, then the queries."""
    count, by_walks = len(spaces[0].values), settings.method == "auto"
    size = min(ceil(neighbors.size * min(count / gallery, MOST_GROWTH)), MAX_LIST_SIZE)
    searched = search(run_stage, spaces, neighbors.model_copy(update={"size": size}), seed, None, by_walks)
    order = searched[0].order
    ranking, wanted = (
        rank(run_stage, searched, Rerank(method="none") if by_walks else settings),
        order.positions[gallery:],
    )
    if by_walks:
        k, measure = None if settings.k == "auto" else settings.k, measure_of(searched, ranking.mixture)
        lists = run_stage("rerank", rank_by_walks, ranking.initial, measure, k, wanted=wanted)
    else:
        lists = Lists(ranking.lists.neighbors[:][wanted], ranking.lists.scores[:][wanted])
    rows = order.rows[:][lists.neighbors[:]]
    rows, scores = packed(rows, lists.scores[:], rows < gallery, min(neighbors.size, gallery))
    _fill_up(rows, scores, spaces, ranking)
    return rows, scores


def _fill_up(neighbors: Array, scores: Array, spaces: Sequence[Space], ranking: Ranking) -> None:
    """Replace padding by the nearest gallery rows that a list lacks."""
    (short,), size = np.nonzero(neighbors[:, -1] < 0), neighbors.shape[1]
    if not len(short):
        return
    gallery, found = len(spaces[0].values) - len(neighbors), []
    for space in spaces:
        items = Searchable(Space(prepared(space.values[:gallery], space.metric), space.metric), gallery)
        found.append(Nearest(*nearest(prepared(space.values[gallery:][short], space.metric), items, size)))
    plain = fuse_new(found, ranking.mixture, None, gallery) if ranking.mixture else found[0]
    full = continued(Lists(neighbors[short], scores[short]), by_distance(plain))
    neighbors[short], scores[short] = full.neighbors[:], full.scores[:]
