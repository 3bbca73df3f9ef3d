"""From 200,000 items to a million: against faiss, and across sizes and workers."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from benchmarks.speed.measure import GRAPH, Bench, Row, local_cluster, median_seconds, within
from benchmarks.speed.peers import faiss_ivf
from mtl.config import Cluster
from mtl.runtime.runner import open_runner

MILLION = 1_000_000
METHODS = {"correlation-graph": [GRAPH], "auto": []}
BLOCKWISE = ("neighbors", "graph", "rerank")


def million(bench: Bench) -> Iterator[Row]:
    given, tenth = bench.inputs.with_pins(MILLION), bench.inputs.with_pins(MILLION // 10)
    built = {method: bench.build(f"million-{method}", *given, *flags) for method, flags in METHODS.items()}
    seconds, peer = faiss_ivf(np.load(bench.inputs.features(MILLION)), built["auto"].result["recall"])
    for (method, outcome), target in zip(built.items(), (1.5, 1.5), strict=True):
        yield within(f"`{method}`, 1,000,000 x 32 with pins, files to index", outcome.seconds, peer, seconds, target)
        yield Row("... peak memory", f"{outcome.peak:.2f} GB", "4 GB", outcome.peak < 4)
        yield outcome.by_stage()
        small = bench.build(f"tenth-{method}", *tenth, *METHODS[method])
        yield within("... after the search", outcome.after_search, "100,000:", small.after_search, 13)


def reindex(bench: Bench) -> Iterator[Row]:
    name, given, more = "million-auto", bench.inputs.with_pins(MILLION), bench.inputs.with_pins(MILLION, 1.0)
    full = bench.build(name, *given).seconds
    yield within("the million again, nothing changed", bench.rerun(name, *given).seconds, "a full build", full, 0.03)
    refresh = bench.rerun(name, *more, "--refresh")
    yield within("`--refresh` with 1% new pins", refresh.seconds, "a full build", full, 0.25)
    yield refresh.by_stage()


def wide(bench: Bench) -> Iterator[Row]:
    outcome = bench.build("wide", *bench.inputs.with_pins(MILLION, width=384), "--set=neighbors.metric=cosine")
    features = np.load(bench.inputs.features(MILLION, 384))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    seconds, peer = faiss_ivf(features, outcome.result["recall"], share=0.1)
    peer += ", a tenth of its searches timed,"
    yield within("the default, 1,000,000 x 384, cosine, with pins", outcome.seconds, peer, seconds, 0.5)
    yield outcome.by_stage()


def workers(bench: Bench) -> Iterator[Row]:
    """A whole run, workers' start included; then the better of two small ones, on workers that the first has warmed."""
    one, two = (bench.build("workers", *bench.inputs.with_pins(MILLION), f"--workers={count}") for count in (1, 2))
    yield _speed_up("the default, 1,000,000 x 32 with pins", (one.seconds, one.cpu), (two.seconds, two.cpu))
    runs: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for count in (1, 2):
        with local_cluster(count) as client:
            given = "--features", bench.inputs.features(200_000), "--scheduler", client.scheduler.address
            for (method, flags), _ in product(METHODS.items(), range(2)):
                bench.done.clear()
                before = sum(client.run(time.process_time).values())
                stages = bench.build("workers", *given, *flags, "--set=cluster.memory=2GB").stages
                cpu = sum(client.run(time.process_time).values()) - before
                runs[method, count].append((sum(stages.get(name, 0) for name in BLOCKWISE), cpu))
    for method in METHODS:
        yield _speed_up(f"`{method}`, blockwise stages, n = 200,000", min(runs[method, 1]), min(runs[method, 2]))


def _speed_up(work: str, on_one: tuple[float, float], on_two: tuple[float, float]) -> Row:
    (one, one_cpu), (two, two_cpu) = on_one, on_two
    measured = f"{two:.3g} s against {one:.3g} s: **{one / two:.2f}x**; CPU {two_cpu:.3g} s against {one_cpu:.3g} s"
    return Row(f"{work}, on two workers against one", measured, "1.8x", one >= 1.8 * two)


def scheduler(bench: Bench) -> Iterator[Row]:
    with open_runner(Cluster(workers=2)) as runner:
        seconds = median_seconds(partial(runner.map, abs, range(2000)), 3) / 2000
    yield Row("an empty task through the scheduler", f"{1000 * seconds:.2f} ms")
