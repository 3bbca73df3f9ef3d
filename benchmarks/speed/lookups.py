"""Queries on the million that no cache has seen, and the size of its index."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.large import MILLION
from benchmarks.speed.measure import Bench, Row, command, median_seconds, mtl
from mtl import open_index
from mtl.model import Array

THREADS, MOST_BYTES = 32, 1.5e9


def lookups(bench: Bench) -> Iterator[Row]:
    bench.build("million-auto", *bench.inputs.with_pins(MILLION))
    location, path = bench.index("million-auto"), bench.inputs.features(MILLION)
    index, new = open_index(location), _new_items(path, 4300)
    size = (index.store.root.size() - path.stat().st_size) / MILLION / 1000
    yield Row("the index, beside the features", f"{size:.2f} KB an item", "3 KB", size < 3)
    seconds = median_seconds(partial(mtl, "query", location, "item-777777"))
    yield Row("`mtl query` on the million, a new process", f"{seconds:.2f} s", "0.5 s", seconds < 0.5)

    ids = iter(np.random.default_rng(1).integers(MILLION, size=1002))
    single, batches = iter(new[:300, None]), iter(np.split(new[300:], 4))
    for work, seconds, target in (
        ("`index.query`, a random id", median_seconds(lambda: index.query(f"item-{next(ids)}"), 1001), 0.3),
        ("`index.search`, one new item", median_seconds(lambda: index.search(next(single)), 299), 10),
        ("... each of 1,000", median_seconds(lambda: index.search(next(batches)), 3) / 1000, 1),
    ):
        yield Row(work, f"{1000 * seconds:.2f} ms", f"{target} ms", 1000 * seconds < target)
    for count in (500, 2000):
        peak = command(sys.executable, "-m", __name__, location, path, count).client
        work = f"{count:,} new items and ten times as many queries, from {THREADS} threads"
        yield Row(work, f"{peak / 1e9:.2f} GB", f"{MOST_BYTES / 1e9:g} GB", peak < MOST_BYTES)


def _new_items(features: Path, count: int) -> Array:
    return np.load(features, mmap_mode="r")[np.random.default_rng(0).integers(MILLION, size=count)] + np.float32(0.1)


def _ask_from_threads(location: str, features: str, count: str) -> None:
    index = open_index(location)

    def ask(new: Array) -> None:
        for row in index.search(new[None])[0][0]:
            index.query(f"item-{int(row) * 7919 % MILLION}")

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(ask, _new_items(Path(features), int(count))))


if __name__ == "__main__":
    _ask_from_threads(*sys.argv[1:])
