"""Peak memory and CPU time of reading simulated items and pins, on the client and on each worker. Nothing is ranked.

python -m benchmarks.reading --items 5000000 --pins 50000000
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mtl.config import load
from mtl.inputs.collection import load_collection
from mtl.model import spans
from mtl.runtime.runner import open_runner
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore


def named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 10, "0"), "-")


def simulate(folder: Path, items: int, pins: int) -> None:
    """One CSV file of pins in random order. Popular items have neighbouring ids; a user has 3 boards of 10 pins."""
    rng, ids = np.random.default_rng(0), named("sku", np.arange(items))
    np.save(folder / "features.npy", rng.random((items, 4), np.float32))
    pyarrow.csv.write_csv(
        pa.table({"id": ids, "title": named("A product of some kind", np.arange(items))}), folder / "items.csv"
    )
    with open(folder / "pins.csv", "wb") as stream:
        for rows in spans(pins, 10**6):
            boards = rng.integers(max(1, pins // 10), size=(count := rows.stop - rows.start))
            table = {
                "item": ids.take((items * rng.random(count) ** 3).astype(int)),
                "board": named("board", boards),
                "user": named("user", boards // 3),
                "time": rng.integers(1_600_000_000, 1_700_000_000, count).astype("M8[s]"),
            }
            pyarrow.csv.write_csv(pa.table(table), stream, pyarrow.csv.WriteOptions(include_header=not rows.start))


def usage() -> str:
    own = resource.getrusage(resource.RUSAGE_SELF)
    return f"peak {own.ru_maxrss / 1e3:,.0f} MB, CPU {own.ru_utime + own.ru_stime:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--pins", type=int, default=10_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="2GB")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        writer = multiprocessing.Process(target=simulate, args=(folder, options.items, options.pins))
        writer.start()  # apart, so that it does not count towards the client's peak
        writer.join()
        files = {"features": folder / "features.npy", "items": folder / "items.csv", "pins": folder / "pins.csv"}
        cluster = {"workers": options.workers, "memory": options.memory}
        config = load({"output": folder / "index", "input": files, "cluster": cluster})
        with open_runner(config.cluster) as runner:
            assert runner.client
            workers, started = set(runner.client.nthreads()), time.perf_counter()
            counts = load_collection(config, StageStore(runner, Folder.at(config.output)), runner).counts
            print(f"{counts['items']:,} items and {counts['pins']:,} pins in {time.perf_counter() - started:.1f} s")
            print("client:", usage())
            for worker, used in runner.client.run(usage).items():
                print("worker:" if worker in workers else "restarted worker:", used)


if __name__ == "__main__":
    main()
