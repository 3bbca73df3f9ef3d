"""Queries against a gallery: both are ranked as one collection, so that queries help each other."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from mtl.config import MAX_LIST_SIZE, Neighbors, Rerank
from mtl.fusion.stage import fuse_new
from mtl.model import Array, Lists, Nearest, Searched, Space
from mtl.pipeline.ranking import Ranking, by_distance, continued, measure_of, rank, search
from mtl.rules.merging import packed
from mtl.runtime.workspace import RunStage
from mtl.search.nearest import Searchable, nearest, prepared
from mtl.storage.views import input_rows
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
    rows = input_rows(order, lists.neighbors[:])
    rows, scores = packed(rows, lists.scores[:], (rows >= 0) & (rows < gallery), min(neighbors.size, gallery))
    _fill_up(rows, scores, spaces, ranking)
    return rows, scores


def _fill_up(neighbors: Array, scores: Array, spaces: Sequence[Space], ranking: Ranking) -> None:
    """Replace padding by the nearest gallery rows that a list lacks. Rows without content are near to none."""
    (short,), size = np.nonzero(neighbors[:, -1] < 0), neighbors.shape[1]
    if not len(short):
        return
    gallery = len(spaces[0].values) - len(neighbors)
    found = [
        _nearest_in_gallery(space, searched, gallery, gallery + short, size)
        for space, searched in zip(spaces, ranking.searched, strict=True)
    ]
    plain = fuse_new(found, ranking.mixture, None, gallery) if ranking.mixture else found[0]
    known = np.where(np.isfinite(plain.distances[:]), plain.neighbors[:], -1)
    full = continued(Lists(neighbors[short], scores[short]), by_distance(Nearest(known, plain.distances)))
    neighbors[short], scores[short] = full.neighbors[:], full.scores[:]


def _nearest_in_gallery(space: Space, searched: Searched, gallery: int, queries: Array, size: int) -> Nearest:
    """The `size` nearest gallery rows of some rows of `space`, infinitely far where either has no content."""
    has_content = searched.order.positions[:] < len(space.values) - searched.placeholders
    rows = np.argsort(~has_content[:gallery], kind="stable").astype(np.int32)
    points = prepared(space.values.take(rows, axis=0), space.metric)
    items = Searchable(Space(points, space.metric), int(has_content[:gallery].sum()))
    found, distances = nearest(prepared(space.values.take(queries, axis=0), space.metric), items, size)
    distances[~has_content[queries]] = np.inf
    return Nearest(rows[found], distances)
