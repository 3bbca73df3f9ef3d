"""Rules, baskets, explanations and tables, through the command and Python. Each size builds one index."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

import mtl
from benchmarks.speed import measure
from benchmarks.speed.measure import Bench, Row, median_seconds, timed

SIZES = (5000, 1_000_000)
SCOPES, BASKET = 200, 10
FIRST_SEED, LAST_SEED = 1, 2  # of the rules that the command and then Python are timed with


def serving(bench: Bench, sizes: tuple[int, ...] = SIZES) -> Iterator[Row]:
    for count in sizes:
        built = bench.build(_name(count), *bench.inputs.with_pins(count))
        yield Row(f"a build with pins and no rules, n = {count:,}", str(built))
        yield from _uses(bench, count, "no rules")
        for name, columns in _rules(count, bench.inputs.labels(count)).items():
            yield _rerun(bench, count, name, columns)
            yield from _uses(bench, count, name)


def _rules(count: int, labels: np.ndarray) -> dict[str, Callable[[int], dict[str, Any]]]:
    """Each gives the items' columns for a seed. A stage is reused for equal input, so each timing has its own."""

    def chances(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).random(count)

    def scopes(seed: int) -> np.ndarray:
        return ((labels + chances(seed)) * SCOPES / 10).astype(int)

    return {
        "99% in stock": lambda seed: {"eligible": chances(seed) < 0.99},
        "5% eligible": lambda seed: {"eligible": chances(seed) < 0.05},
        f"{SCOPES} new scopes within the classes": lambda seed: {"shelf": scopes(seed)},
        "those scopes and 99% in stock": lambda seed: {
            "shelf": scopes(LAST_SEED),
            "eligible": chances(seed + LAST_SEED) < 0.99,
        },
    }


def _rerun(bench: Bench, count: int, name: str, columns: Callable[[int], dict[str, Any]]) -> Row:
    inputs, path, index = bench.inputs, bench.inputs.work / "ruled-items.csv", _name(count)
    items, scope = csv.read_csv(inputs.items(count)), {"scope": "shelf"} if "shelf" in columns(0) else {}
    files = {"features": inputs.features(count), "items": path, "pins": inputs.pins(count)}

    def write(seed: int) -> None:
        csv.write_csv(pa.table({"id": items["id"], "label": items["label"], **columns(seed)}), path)

    write(FIRST_SEED)
    flags = [f"--{key}={file}" for key, file in files.items()] + [
        f"--set=input.columns.scope={v}" for v in scope.values()
    ]
    outcome = bench.rerun(index, *flags, "--allow-shrink", "--allow-change")
    write(LAST_SEED)
    config = {"output": bench.index(index), "input": files | {"columns": scope}}
    seconds = timed(partial(mtl.run, config, allow_shrink=True, allow_change=True))[1]
    redone = [stage["name"] for stage in outcome.result["stages"] if not stage["reused"]]
    measured = f"command {outcome}, of which rules {outcome.stages['rules']:.3g} s; Python {seconds:.3g} s"
    is_cheap = not {"neighbors", "rerank", "blend"} & set(redone)
    return Row(f"run again with {name}, n = {count:,}", measured, "search and ranking reused", is_cheap)


def _uses(bench: Bench, count: int, rules: str) -> Iterator[Row]:
    location = bench.index(_name(count))
    index = mtl.open_index(location)
    item, other = "item-7", index.query("item-7")[0][0]
    basket = [item, *(found for found, _ in index.query(item, BASKET - 1))]
    uses: dict[str, tuple[list[Any], Callable[[], Any]]] = {
        "query": (["query", location, item], partial(index.query, item)),
        "query for 199": (["query", location, item, "--top=199"], partial(index.query, item, 199)),
        f"a basket of {len(basket)}": (["query", location, "--basket", *basket], partial(index.query, basket)),
        "explain": (["explain", location, item, other], partial(index.explain, item, other)),
        "export or `to_arrow`, top 10": (
            ["export", location, bench.inputs.work / "out.parquet", "--top=10"],
            index.to_arrow,
        ),
    }
    for name, (arguments, call) in uses.items():
        seconds = median_seconds(call, 1 if call == index.to_arrow else 5)
        yield Row(
            f"... {name}, {rules}", f"command {measure.mtl(*arguments).seconds:.2f} s, Python {1000 * seconds:,.1f} ms"
        )


def _name(count: int) -> str:
    """The part `million` has built the large one."""
    return "million-auto" if count == SIZES[-1] else f"serving-{count}"
