"""Up to 70,000 items: against UDLF, and approximate against exact search."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mtl
from benchmarks.speed import peers
from benchmarks.speed.measure import GRAPH, Bench, Row, faster, median_seconds, within
from mtl.config import Neighbors, Rerank
from mtl.evaluation.measures import mean_average_precision
from mtl.model import Array, Space
from mtl.pipeline.ranking import rank, search
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory

METHODS = ("correlation-graph", "auto")


def after_search(features: Array, method: str, repeats: int = 9) -> float:
    """Seconds for the stages that follow the neighbour search, in memory."""
    with thread_runner() as runner:
        searched = search(in_memory(runner), [Space(features, "euclidean")], Neighbors(), 0)
        return median_seconds(
            partial(rank, in_memory(runner), searched, Rerank.model_validate({"method": method})), repeats
        )


def udlf(bench: Bench) -> Iterator[Row]:
    if not bench.udlf:
        yield Row("against UDLF", "not run: give --udlf")
        return
    for count in (1400, 5000, 10_000):
        path = bench.inputs.features(count)
        features = np.load(path)
        peer = peers.udlf(bench.udlf, features, ["CORGRAPH", "RDPAC"][: 1 + (count == 10_000)])
        reported, whole = peer["CORGRAPH"]
        ours = after_search(features, "correlation-graph")
        yield faster(f"graph + components + rerank in memory, n = {count:,}", ours, "UDLF", reported, 30)
        if count == 5000:
            ours = median_seconds(partial(mtl.rerank, features, method="correlation-graph"))
            yield faster("`mtl.rerank` from features, search included, n = 5,000", ours, "UDLF", reported, 20)
    ours = float(np.median([bench.build(f"small-{n}", "--features", path, GRAPH).seconds for n in range(5)]))
    yield faster("the whole `mtl run`, `correlation-graph`, n = 10,000", ours, "UDLF's whole run", whole, 18)
    ours = median_seconds(partial(mtl.rerank, features))
    yield faster("the default method, search included, n = 10,000", ours, "RDPAC", peer["RDPAC"][0], 40)


def seventy_thousand(bench: Bench) -> Iterator[Row]:
    path, labels = bench.inputs.features(70_000), bench.inputs.labels(70_000)
    features, tenth = np.load(path), np.load(bench.inputs.features(7000))
    outcome = bench.build("all-fashion", "--features", path, GRAPH)
    yield Row("`mtl run`, `correlation-graph`, n = 70,000", str(outcome), "1.5 GB", outcome.peak < 1.5)
    for method in METHODS:
        ours, small = after_search(features, method, 3), after_search(tenth, method)
        yield within(f"`{method}` after the search, n = 70,000", ours, "7,000:", small, 13)
        exact, approximate = (
            mean_average_precision(mtl.rerank(features, method=method, search=kind)[0], labels)
            for kind in ("exact", "approximate")
        )
        measured = f"{approximate:.2f} against {exact:.2f}"
        yield Row(f"`{method}` MAP at 200, approximate search", measured, "loses under 0.3", exact - approximate < 0.3)
