"""What an item costs on workers of a fixed size, as the collection grows."""

import os
import resource
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import fsspec
import numpy as np
import psutil

from benchmarks.speed.measure import Bench, Outcome, Row, dask_cluster, mtl, within
from mtl import open_index

SMALL_WORKERS = "--workers=2", "--set=cluster.memory=700MB"


def _on_small_workers(bench: Bench, name: str, *given: str | Path) -> Outcome:
    shutil.rmtree(export := bench.inputs.work / f"{name}-export", ignore_errors=True)
    outcome = bench.build(name, *given, *SMALL_WORKERS, f"--set=export.path={export}")
    shutil.rmtree(bench.index(name))
    return outcome


def _costs(work: str, outcome: Outcome, most_bytes: float = np.inf) -> Row:
    count, lost = outcome.result["items"], "of the workers on the way" in outcome.log
    measured = f"{outcome.bytes_read / count / 1e3:.0f} KB read and {outcome.cpu / count * 1e3:.2f} ms of CPU an item; "
    measured += f"{outcome.seconds:.3g} s; largest process {outcome.largest_process / 1e6:,.0f} MB"
    target = "no worker killed" + f", {most_bytes / 1e3:g} KB" * (most_bytes < np.inf)
    return Row(work, measured, target, outcome.bytes_read < most_bytes * count and not lost)


def small_workers(bench: Bench) -> Iterator[Row]:
    per_item = []
    for count in (300_000, 1_000_000):
        outcome = _on_small_workers(bench, "small-workers", *bench.inputs.with_pins(count, width=256))
        yield _costs(f"{count:,} x 256 with pins and an export, two workers of 700 MB", outcome, 100e3)
        yield outcome.by_stage()
        per_item.append(outcome.cpu / count * 1e6)
    yield within("... CPU time for a million items", per_item[1], "at the smaller size,", per_item[0], 1.5)


def noise(bench: Bench) -> Iterator[Row]:
    outcomes = []
    for count in (30_000, 300_000):
        outcomes.append(_on_small_workers(bench, "noise", "--features", bench.inputs.noise(count, 256)))
        yield _costs(f"{count:,} x 256 of Gaussian noise, two workers of 700 MB", outcomes[-1])
        yield outcomes[-1].by_stage()
    yield within("... stages after the search", outcomes[1].after_search, "30,000:", outcomes[0].after_search, 15)


def _usage() -> tuple[int, float, int]:
    own = resource.getrusage(resource.RUSAGE_SELF)
    return own.ru_maxrss * 1024, own.ru_utime + own.ru_stime, psutil.Process().io_counters().read_chars


def five_million(bench: Bench) -> Iterator[Row]:
    for count in (500_000, 5_000_000):
        given = bench.inputs.with_pins(count, 1.0, per_item=10)
        with dask_cluster(2, "2GB") as client:
            workers = set(client.nthreads())
            outcome = bench.build("five-million", *given, "--scheduler", client.scheduler.address)
            usage = client.run(_usage)
        peaks, seconds, read = zip(*usage.values(), strict=True)
        outcome.largest_process = max(peaks)
        outcome.cpu, outcome.bytes_read = outcome.cpu + sum(seconds), outcome.bytes_read + sum(read)
        yield _costs(f"{count:,} x 32 and {outcome.result['pins']:,} pins, a scheduler's two workers of 2 GB", outcome)
        measured = f"{outcome.client / 1e9:.2f} GB; {len(workers - set(usage))} killed"
        yield Row("... the client; workers", measured, "2 GB; none", outcome.client < 2e9 and workers == set(usage))
        yield Row(
            "... stored", f"{open_index(bench.index('five-million')).store.root.size() / count / 1e3:.1f} KB an item"
        )
        yield outcome.by_stage()
        shutil.rmtree(bench.index("five-million"))


def object_store(bench: Bench) -> Iterator[Row]:
    """Run it under `.ci/with-s3`, with the right to make mount namespaces: workers find the work folder empty."""
    s3, bucket, given = fsspec.filesystem("s3"), os.environ["MTL_TEST_BUCKET"], bench.inputs.with_pins(200_000)
    s3.mkdirs(bucket, exist_ok=True)
    root, remote = f"s3://{bucket}/{uuid.uuid4().hex}", []
    for flag, path in zip(given[::2], map(Path, given[1::2]), strict=True):
        s3.put_file(path, f"{root}/{path.name}")
        remote += [flag, f"{root}/{path.name}"]
    apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && TMPDIR="$0" exec "$@"']
    with dask_cluster(8, "700MB", [*apart, str(bench.inputs.work.resolve())]) as client:
        workers, places = set(client.nthreads()), (f"--output={root}/index", f"--set=export.path={root}/related")
        outcome = mtl("run", *remote, *places, "--scheduler", client.scheduler.address, "--json")
        killed = len(workers - set(client.nthreads()))
    local = bench.build("object-store", *given)
    there, here = open_index(f"{root}/index"), open_index(bench.index("object-store"))
    same = np.array_equal(there.neighbors[:], here.neighbors[:]) and np.array_equal(there.scores[:], here.scores[:])
    measured = f"{outcome.seconds:.3g} s against {local.seconds:.3g} s on threads and a disk; "
    measured += f"{killed} killed; the lists {'are identical' if same else 'differ'}"
    yield Row("200,000 x 32 with pins, eight workers of 700 MB on S3", measured, "identical", same and not killed)
    yield outcome.by_stage()
    s3.rm(root, recursive=True)
