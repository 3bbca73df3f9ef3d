"""From descriptors to ranked lists, for a whole collection and for new items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtl.config import Neighbors, Rerank
from mtl.correlation_graph.components import find_components
from mtl.correlation_graph.graph import build_graph, levels_of_new
from mtl.correlation_graph.rank import rank_by_graph, rank_new_by_graph
from mtl.correlation_graph.results import Components, Graph, Sweep
from mtl.fusion.mixture import Mixture
from mtl.fusion.stage import fuse, fuse_new
from mtl.model import PLACEHOLDER_WIDTH, Array, Lists, Measure, Nearest, Searched, Space, Table
from mtl.pipeline.metric_advice import advise_on_metric
from mtl.rules.merging import is_first, packed
from mtl.runtime.workspace import RunStage
from mtl.search.copies import is_flooded
from mtl.search.nearest import prepared
from mtl.search.stage import align, closeness, find_neighbors, neighbors_of_new, rank_by_distance
from mtl.walks.new_items import rank_new_by_walks
from mtl.walks.stage import rank_by_walks


@dataclass(frozen=True)
class Ranking:
    """The lists from content alone, and all that ranking a new item needs. The first descriptor sets the order."""

    searched: tuple[Searched, ...]
    initial: Nearest
    lists: Lists
    mixture: Mixture | None = None
    graph: Graph | None = None
    components: Components | None = None
    lacking: Table | None = None  # in a fusion, bool: whether each descriptor has no content for each item


def search(
    run_stage: RunStage,
    spaces: Sequence[Space],
    settings: Neighbors,
    seed: int,
    lots: Table | None = None,
    skip_placeholders: bool = False,
) -> tuple[Searched, ...]:
    advise_on_metric(spaces)
    return tuple(run_stage("neighbors", find_neighbors, s, settings, seed, lots, skip_placeholders) for s in spaces)


def rank(run_stage: RunStage, searched: tuple[Searched, ...], settings: Rerank) -> Ranking:
    order = searched[0].order
    found = [searched[0].nearest] + [
        run_stage("neighbors", align, other.nearest, other.order, order)
        if not (other.in_input_order and searched[0].in_input_order)
        else other.nearest
        for other in searched[1:]
    ]
    initial, mixture, lacking = found[0], None, None
    if len(found) > 1:
        fused = run_stage("fuse", fuse, found, [one.space.metric for one in searched])
        initial, mixture, lacking = fused.nearest, fused.mixture, fused.lacking
    if settings.method == "none":
        return Ranking(searched, initial, run_stage("rerank", rank_by_distance, initial), mixture)
    if settings.method == "auto":
        k = None if settings.k == "auto" else settings.k
        lists = run_stage("rerank", rank_by_walks, initial, measure_of(searched, mixture), k)
        return Ranking(searched, initial, lists, mixture, lacking=lacking)
    graph, components = correlation_graph(run_stage, searched, initial, settings)
    lists = run_stage("rerank", rank_by_graph, initial.neighbors, graph, components, order.rows)
    return Ranking(searched, initial, lists, mixture, graph=graph, components=components)


def correlation_graph(
    run_stage: RunStage, searched: tuple[Searched, ...], initial: Nearest, settings: Rerank
) -> tuple[Graph, Components]:
    k, sweep = settings.paper_k, Sweep.of(settings.thresholds)
    space, rows = _graph_space(searched, initial), searched[0].order.rows
    graph = run_stage("graph", build_graph, space, initial.neighbors, k, settings.correlation, sweep)
    return graph, run_stage("components", find_components, graph, rows, initial.neighbors.shape[1], settings.variant)


def nearest_new(
    ranking: Ranking, features: Sequence[Array], size: int | None = None, few_copies: bool = False
) -> Nearest:
    """Initial lists of stored positions for items outside the collection, given one array for each descriptor."""
    searched, order = ranking.searched, ranking.searched[0].order
    found = [
        neighbors_of_new(one, values, order, size, few_copies) for one, values in zip(searched, features, strict=True)
    ]
    if ranking.mixture is None:
        return found[0]
    if ranking.lacking is not None:
        found = [_without_zeros(one, values) for one, values in zip(found, features, strict=True)]
    return fuse_new(found, ranking.mixture, ranking.lacking, len(order.rows))


def rank_new(ranking: Ranking, features: Sequence[Array], settings: Rerank, initial: Nearest | None = None) -> Lists:
    """Final lists for items outside the collection. `initial` spares their search."""
    searched, order = ranking.searched, ranking.searched[0].order
    initial = initial or nearest_new(ranking, features)
    if settings.method == "auto":
        initial = _without_floods(ranking, features, initial)
        return rank_new_by_walks(initial, ranking.initial, ranking.lists, measure_of(searched, ranking.mixture))
    if ranking.graph is None or ranking.components is None:
        return by_distance(initial)
    space, lists = _graph_space(searched, ranking.initial), initial.neighbors[:]
    own = np.arange(len(lists), dtype=np.int32)[:, None] + len(order.rows)
    points, with_own = prepared(features[0], space.metric), np.hstack([own, lists[:, :-1]])
    levels = levels_of_new(ranking.graph, space, ranking.initial.neighbors, settings.correlation, points, with_own)
    levels = np.pad(levels[:, 1:], ((0, 0), (0, 1)))
    return rank_new_by_graph(lists, levels, ranking.graph, ranking.components, order.rows)


def continued_new(ranking: Ranking, lists: Lists, features: Sequence[Array], settings: Rerank, size: int) -> Lists:
    """New items' `lists`, continued by content to a `size` beyond that of stored lists."""
    initial = nearest_new(ranking, features, size)
    longer = rank_new(ranking, features, settings, initial) if settings.method == "auto" else by_distance(initial)
    return continued(lists, longer)


def by_distance(nearest: Nearest) -> Lists:
    return Lists(nearest.neighbors, closeness(nearest.distances[:]))


def continued(lists: Lists, longer: Lists) -> Lists:
    """`lists` without padding (-1), then what they lack of `longer`, to its length. Scores never rise."""
    items, scores = np.hstack([lists.neighbors[:], longer.neighbors[:]]), np.hstack([lists.scores[:], longer.scores[:]])
    items, scores = packed(items, scores, is_first(items), longer.neighbors.shape[1])
    return Lists(items, np.minimum.accumulate(scores, axis=1))


def _graph_space(searched: tuple[Searched, ...], initial: Nearest) -> Space:
    """Fused descriptors have ranks in common, but no distance."""
    is_ranks = len(searched) > 1 or searched[0].space.metric == "lists"
    return Space(initial.neighbors, "lists") if is_ranks else searched[0].space


def measure_of(searched: tuple[Searched, ...], mixture: Mixture | None) -> Measure:
    """What the initial distances are like."""
    weights = mixture.weights if mixture else [1.0]
    measures = {one.space.metric for one, weight in zip(searched, weights, strict=True) if weight}
    return measures.pop() if len(measures) == 1 else "precomputed"


def _without_floods(ranking: Ranking, features: Sequence[Array], initial: Nearest) -> Nearest:
    """Search again for the new items whose initial lists the copies of one vector fill."""
    neighbors = np.array(initial.neighbors[:])
    distances = np.array(initial.distances[:])
    flooded = np.flatnonzero(is_flooded(distances))
    if len(flooded) and len(features) == 1:  # in a fusion, the other descriptors bring candidates of their own
        again = nearest_new(ranking, [features[0][flooded]], neighbors.shape[1], few_copies=True)
        reaches_farther = again.distances[:][:, -1] > distances[flooded, -1]
        neighbors[flooded[reaches_farther]] = again.neighbors[:][reaches_farther]
        distances[flooded[reaches_farther]] = again.distances[:][reaches_farther]
    return Nearest(neighbors, distances)


def _without_zeros(found: Nearest, features: Array) -> Nearest:
    """A row of zeros has no content, as in the collection."""
    is_empty = ~features.any(axis=1, keepdims=True) & (features.shape[1] >= PLACEHOLDER_WIDTH)
    return Nearest(found.neighbors, np.where(is_empty, np.float32(np.inf), found.distances[:]))
