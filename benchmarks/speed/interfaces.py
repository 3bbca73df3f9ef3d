"""Every feature through the command, Python and a cluster, and the shapes of data that are hardest."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

import mtl
from benchmarks.speed import measure
from benchmarks.speed.measure import GRAPH, Bench, Row, local_cluster, median_seconds, timed
from mtl.evaluation.evaluate import evaluate
from mtl.evaluation.variant import scratch_stages
from mtl.exports.files import export_file

SIZES = (5000, 100_000)
HARD_ITEMS = 50_000


def interfaces(bench: Bench) -> Iterator[Row]:
    with local_cluster(2) as client:
        for count in SIZES:
            inputs = bench.inputs
            features, items, pins = inputs.features(count), inputs.items(count), inputs.pins(count)
            jobs: dict[str, dict[str, Any]] = {
                "features alone": {"features": [features]},
                "fusion of two": {"features": [features, inputs.features(count, 16)]},
                "pins": {"features": [features], "items": [items], "pins": [pins]},
            }
            for name, files in jobs.items():
                flags = [part for key, paths in files.items() for path in paths for part in (f"--{key}", path)]
                given = {key: paths if key == "features" else paths[0] for key, paths in files.items()}
                times = [bench.build("feature", *flags).seconds]
                for way in (None, client):
                    if count == SIZES[0]:
                        _run(bench.index("warm"), given, way)
                    times.append(_run(bench.index("python"), given, way))
                yield Row(
                    f"run, {name}, n = {count:,}", "command {:.2f} s, Python {:.2f} s, cluster {:.2f} s".format(*times)
                )
            yield from _reading(bench, np.load(features))


def _run(output: Path, given: dict[str, Any], client: Client | None) -> float:
    shutil.rmtree(output, ignore_errors=True)
    return timed(partial(mtl.run, {"output": output, "input": given}, client=client))[1]


def _evaluate(index: mtl.Index) -> None:
    with scratch_stages(index) as stages:
        evaluate(index, stages)


def _reading(bench: Bench, features: np.ndarray) -> Iterator[Row]:
    location, work = bench.index("feature"), bench.inputs.work
    index = mtl.open_index(location)
    np.save(work / "new.npy", new := features[:1000] + 0.1)
    uses: dict[str, tuple[list[Any], Any]] = {
        "export top 20 to Parquet": (
            ["export", location, work / "out.parquet", "--top=20"],
            partial(export_file, index, str(work / "out.parquet"), 20),
        ),
        "evaluate, with hold-out builds": (["evaluate", location], partial(_evaluate, index)),
        "query by id": (["query", location, "item-7"], partial(index.query, "item-7")),
        "query, 1,000 new items": (["query", location, "--features", work / "new.npy"], partial(index.search, new)),
    }
    for name, (arguments, call) in uses.items():
        measured = f"command {measure.mtl(*arguments).seconds:.2f} s, Python {median_seconds(call, 1):.2g} s"
        yield Row(f"{name}, n = {len(index):,}", measured)


def hard_shapes(bench: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(HARD_ITEMS, 32)).astype(np.float32)
    hub = rng.normal(size=(HARD_ITEMS, 128)).astype(np.float32)
    hub[0] = 0  # the centre is every item's nearest neighbour
    images = np.load(bench.inputs.features(HARD_ITEMS))
    shapes = {
        "images": images,
        "Gaussian noise": noise,
        "a hub": hub,
        "binary": images > 0,
        "500 distinct rows": images[np.arange(HARD_ITEMS) % 500],
    }
    for name, features in shapes.items():
        np.save(path := bench.inputs.work / f"{name}.npy", features)
        graph, default = (bench.build("hard", "--features", path, *flags) for flags in ([GRAPH], []))
        yield Row(f"{name}, {HARD_ITEMS:,} x {features.shape[1]}", f"`correlation-graph` {graph}; default {default}")
