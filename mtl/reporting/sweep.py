"""The correlation graph's components and edges at each threshold."""

from dataclasses import dataclass

import numpy as np

from mtl.config import THRESHOLD_UNIT
from mtl.index import Index
from mtl.model import Space, row_bytes
from mtl.pipeline.ranking import correlation_graph, search
from mtl.runtime.workspace import RunStage

MAX_ITEMS, MAX_BYTES = 20_000, 200 * 10**6


@dataclass(frozen=True)
class SweepCounts:
    thresholds: list[float]
    counts: dict[str, list[int]]
    items: int
    ranks_the_index: bool


def sweep_counts(index: Index, stages: RunStage) -> SweepCounts:
    """Where the index keeps no graph, one is built: on a large collection, for the first rows of the stored order."""
    ranking, config = index.built.ranking, index.config
    graph, components = ranking.graph, ranking.components
    if graph is None or components is None:
        searched, initial, space = ranking.searched, ranking.initial, ranking.searched[0].space
        count = len(index) - searched[0].placeholders  # items without content are stored last
        if space.has_features and (count > MAX_ITEMS or any(one.placeholders for one in searched)):
            part = Space(space.values[: min(count, MAX_ITEMS, MAX_BYTES // row_bytes(space.values))], space.metric)
            searched = search(stages, [part], config.neighbors, config.seed)
            initial = searched[0].nearest
        graph, components = correlation_graph(stages, searched, initial, config.rerank)
    thresholds = (graph.sweep.first + graph.sweep.step * np.arange(graph.sweep.count)) / THRESHOLD_UNIT
    counts = {"strongly connected components": components.component_counts, "edges": components.edge_counts}
    return SweepCounts(thresholds.tolist(), counts, len(graph.heads), ranking.graph is not None)
