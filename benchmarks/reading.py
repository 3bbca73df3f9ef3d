"""Peak memory and CPU time of reading simulated items and pins, on the client and on each worker. Nothing is ranked.

python -m benchmarks.reading --items 5000000 --pins 50000000
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyarrow.parquet import ParquetWriter

from mtl.config import load
from mtl.inputs.collection import load_collection
from mtl.model import spans
from mtl.runtime.runner import open_runner
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore


def named(prefix: str, numbers: np.ndarray, digits: int = 10) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), digits, "0"), "-")


def write_csv(path: Path, tables: Iterable[dict[str, Any]]) -> None:
    with open(path, "wb") as stream:
        for number, table in enumerate(tables):
            pyarrow.csv.write_csv(pa.table(table), stream, pyarrow.csv.WriteOptions(include_header=not number))


def simulate(files: dict[str, Path], options: argparse.Namespace) -> None:
    """One CSV file of pins in random order. Popular items have neighbouring ids; a user has 3 boards of 10 pins."""
    rng, ids = np.random.default_rng(0), partial(named, "sku", digits=options.id_bytes - 4)
    step = 10**7 // options.id_bytes

    def items(rows: slice) -> dict[str, Any]:
        numbers = np.arange(rows.start, rows.stop)
        codes = {"label": named("kind", numbers % 1000), "group": named("model", numbers // 3)}
        return {
            "id": ids(numbers),
            "title": named("A product of some kind", numbers),
            **(codes if options.keyed else {}),
        }

    def pins(rows: slice) -> dict[str, Any]:
        boards = rng.integers(max(1, options.pins // 10), size=(count := rows.stop - rows.start))
        return {
            "item": ids((options.items * rng.random(count) ** 3).astype(int)),
            "board": named("board", boards),
            "user": named("user", boards // 3),
            "time": rng.integers(1_600_000_000, 1_700_000_000, count).astype("M8[s]"),
        }

    values = rng.random((options.items, 4), np.float32)
    if options.keyed:
        order, schema = rng.permutation(options.items), {"id": pa.string(), "vector": pa.list_(pa.float32(), 4)}
        with ParquetWriter(files["features"], pa.schema(schema)) as writer:
            for rows in spans(options.items, step):
                vectors = pa.FixedSizeListArray.from_arrays(values[rows].ravel(), 4)
                writer.write_table(pa.table({"id": ids(order[rows]), "vector": vectors}))
    else:
        np.save(files["features"], values)
    write_csv(files["items"], map(items, spans(options.items, step)))
    write_csv(files["pins"], map(pins, spans(options.pins, step)))


def usage() -> str:
    own = resource.getrusage(resource.RUSAGE_SELF)
    return f"peak {own.ru_maxrss / 1e3:,.0f} MB, CPU {own.ru_utime + own.ru_stime:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--pins", type=int, default=10_000_000)
    parser.add_argument("--id-bytes", type=int, default=14)
    parser.add_argument("--keyed", action="store_true", help="features with ids in another order; labels and groups")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="2GB")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        features = folder / ("features.parquet" if options.keyed else "features.npy")
        files = {"features": features, "items": folder / "items.csv", "pins": folder / "pins.csv"}
        writer = multiprocessing.Process(target=simulate, args=(files, options))
        writer.start()  # apart, so that it does not count towards the client's peak
        writer.join()
        cluster = {"workers": options.workers, "memory": options.memory}
        config = load({"output": folder / "index", "input": files, "cluster": cluster})
        with open_runner(config.cluster) as runner:
            assert runner.client
            print("client at the start:", usage())
            workers, started = set(runner.client.nthreads()), time.perf_counter()
            counts = load_collection(config, StageStore(runner, Folder.at(config.output)), runner).counts
            print(f"{counts['items']:,} items and {counts['pins']:,} pins in {time.perf_counter() - started:.1f} s")
            print("client:", usage())
            for worker, used in runner.client.run(usage).items():
                print("worker:" if worker in workers else "restarted worker:", used)


if __name__ == "__main__":
    main()
