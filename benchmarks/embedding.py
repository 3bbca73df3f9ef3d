"""Speed and accuracy of the embedding, in Markdown. Exits 1 if a target is missed.

python -m benchmarks.embedding [scatters] [louvain] [stages] [accuracy --data FOLDER]

FOLDER holds social/{movielens,spotify} (features.npy, items.csv, pins.csv) and retrieval/mpeg7.
Speed is measured on simulated features and boards. metric-learn is timed if it is installed.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from scipy.sparse import csr_matrix
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils import check_array, check_X_y
from sknetwork.clustering import get_modularity

from benchmarks.related.simulated import simulated_pins
from benchmarks.speed.measure import timed
from jobs.collections_folder import descriptors
from mtl import SideInfoLFDA
from mtl.config import Columns, Embed
from mtl.embedding.boards import board_graph
from mtl.embedding.clusters import compiled_louvain, python_louvain
from mtl.embedding.embed import embed
from mtl.embedding.fit import fit
from mtl.embedding.refit import check_fit
from mtl.embedding.side import board_matrix, side, side_matrix
from mtl.inputs.items import read_items
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import locate
from mtl.model import Array, Space
from mtl.pins.counting import Counting
from mtl.pipeline.build import fit_to_pins
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace

Row = tuple[str, str, str, bool]  # what, measured, target, met
# Items to train, and half a point under the best 25-NN accuracy of any method with eta chosen in hindsight.
ACCURACY_TARGETS = {"movielens": (2230, 46.4), "spotify": (3000, 47.2)}


def simulated(count: int, width: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=count, dtype=np.int32)
    return rng.normal(size=(10, width))[labels] + rng.normal(size=(count, width)) * np.linspace(1, 8, width), labels


def _settings(method: str) -> Embed:
    return Embed.model_validate({"method": method})


def scatters() -> Iterator[Row]:
    x, labels = simulated(60_000, 784)
    boards = board_matrix(simulated_pins(labels, 0.7, 3), len(x))
    calls = (lambda: (x.T @ x, x.T @ x), lambda: SideInfoLFDA(10, eta=0.1).fit(x, labels, side=boards))
    gram, ours = (min(timed(call)[1] for _ in range(3)) for call in calls)
    measured = f"{ours:.2f} s, {ours / gram:.1f}x two Gram products"
    yield "lfda-side, 60,000 x 784, sparse boards", measured, "2.5x", ours <= 2.5 * gram
    if find_spec("metric_learn"):
        from metric_learn import LFDA

        # It passes a keyword that scikit-learn has since renamed.
        checks: dict[str, Any] = {check.__name__: partial(_renamed, check) for check in (check_array, check_X_y)}
        with patch.multiple("metric_learn._util", **checks):
            theirs = timed(lambda: LFDA(n_components=10).fit(x, labels))[1]
        yield (
            "metric-learn's LFDA on the same",
            f"{theirs:.1f} s, {theirs / ours:.1f}x ours",
            "10x",
            theirs >= 10 * ours,
        )


def _renamed(check: Callable[..., Any], *arrays: Any, force_all_finite: bool = True, **options: Any) -> Any:
    return check(*arrays, ensure_all_finite=force_all_finite, **options)


def louvain() -> Iterator[Row]:
    labels = simulated(20_000, 1)[1]
    graph = board_graph(board_matrix(simulated_pins(labels, 0.7, 5), len(labels)), 0)
    modularities = []
    for name, engine in (("python-louvain", python_louvain), ("scikit-network", compiled_louvain)):
        clusters, seconds = timed(partial(engine, graph, 1.0, 0))
        modularities.append(get_modularity(csr_matrix(graph), clusters))
        measured = f"{seconds:.2f} s, modularity {modularities[-1]:.3f}"
        yield f"{name}, {graph.nnz // 2:,} edges", measured, "within 0.01", modularities[-1] > modularities[0] - 0.01


def stages(count: int = 1_000_000) -> Iterator[Row]:
    x, labels = simulated(count, 32)
    space, pins = Space(x.astype(np.float32), "euclidean"), simulated_pins(labels, 0.7, 10)
    tenth = np.where(np.arange(count) % 10 == 0, labels, -1)
    with thread_runner() as runner:
        work = Workspace(runner)
        vectors, seconds = timed(lambda: side(work, pins, count, "clusters", 1.0, 0))
        yield f"side, {count:,} items and {len(pins.item):,} pins", f"{seconds:.1f} s", "", True
        lots, settings = np.arange(count, dtype=np.uint64), _settings("lfda-side")
        projection, seconds = timed(lambda: fit(work, space, labels, pins, vectors, settings, 0, lots))
        yield f"fit, all labelled: {projection.summary}", f"{seconds:.1f} s", "", True
        projection, seconds = timed(lambda: fit_to_pins(work, space, tenth, Counting(pins, lots, 2, 0), Embed()))
        yield f"fit, auto, a tenth labelled: {projection.summary}", f"{seconds:.1f} s", "", True
        yield "embed", f"{timed(lambda: embed(work, space, projection))[1]:.1f} s", "", True
        seconds = timed(lambda: check_fit(work, projection.provenance, space, tenth, pins, lots))[1]
        yield "check-fit, for --refresh", f"{seconds:.1f} s", "", True


def accuracy(data: Path) -> Iterator[Row]:
    for name, (size, target) in ACCURACY_TARGETS.items():
        folder = data / "social" / name
        x, items = np.load(folder / "features.npy"), read_items(locate(str(folder / "items.csv")), Columns())
        assert items.labels is not None
        labels, pins = items.labels[:], read_pins(locate(str(folder / "pins.csv")), items.ids)
        vectors = side_matrix(pins, len(x), "clusters", 1.0, 0)
        splits = [np.random.default_rng(seed).permutation(len(x))[: 2 * size].reshape(2, size) for seed in range(10)]
        scores = [_accuracy(SideInfoLFDA(), x, labels, vectors[train], train, test) for train, test in splits]
        measured = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
        yield f"{name}, unscaled: 25-NN accuracy, ten splits", measured, str(target), bool(np.mean(scores) >= target)
        best = max(
            np.mean([_accuracy(model, each, labels, None, *split) for split in splits])
            for each in (x, x / (x.std(axis=0) + 1e-12))
            for model in (SideInfoLFDA(10, share * size * float(each.var(axis=0).mean())) for share in (0.1, 1, 10))
        )
        yield f"{name}: FDA on those splits, with eta and units chosen in hindsight", f"{best:.1f}", "", True
    for descriptor in descriptors(data / "retrieval", "manhattan", "mpeg7/*"):
        space, fine = Space(descriptor.values, "manhattan"), descriptor.labels
        coarse, pins = fine % 6, simulated_pins(fine % 6, 0.9, 5)
        with thread_runner() as runner:
            work = Workspace(runner)
            vectors = side(work, pins, len(fine), "clusters", 1.0, 0)
            lots = np.arange(len(fine), dtype=np.uint64)
            projections = (
                fit(work, space, coarse, pins, vectors, _settings("lfda-side"), 0, lots),
                fit_to_pins(work, space, coarse, Counting(pins, lots, 2, 0), Embed()),
            )
            named, auto = (_precision(embed(work, space, projection), fine) for projection in projections)
        none = _precision(space, fine)
        what = f"{descriptor.name}, labels merged into six: precision at 10 on the true classes"
        yield what, f"none {none:.1f}, lfda-side {named:.1f}, auto {auto:.1f}", "auto loses under 1", auto > none - 1


def _accuracy(model: SideInfoLFDA, x: Array, labels: Array, vectors: Any, train: Array, test: Array) -> float:
    z = model.fit(x[train], labels[train], side=vectors).transform(x)
    return 100 * KNeighborsClassifier(25).fit(z[train], labels[train]).score(z[test], labels[test])


def _precision(space: Space, labels: Array) -> float:
    lists = NearestNeighbors(n_neighbors=10, metric=space.metric).fit(space.values).kneighbors(return_distance=False)
    return float(100 * (labels[lists] == labels[:, None]).mean())


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["scatters", "louvain", "stages", "accuracy"]))
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(parts: tuple[str, ...], data: Path | None) -> None:
    runs: dict[str, Callable[[], Iterator[Row]]] = {"scatters": scatters, "louvain": louvain, "stages": stages}
    if data:
        runs["accuracy"] = partial(accuracy, data)
    elif "accuracy" in parts:
        raise click.UsageError("accuracy needs --data")
    print("| work | measured | target | met |\n|---|---|---|---|")
    missed = False
    for part in parts or runs:
        for what, measured, target, met in runs[part]():
            print(f"| {what} | {measured} | {target} | {('yes' if met else 'no') if target else ''} |", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
