"""Times calls and commands, and prints what was found as Markdown rows."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import psutil
from distributed import Client

from benchmarks.speed.inputs import Inputs
from mtl.config import Cluster
from mtl.runtime.runner import open_runner

GRAPH = "--set=rerank.method=correlation-graph"
ON_LOOPBACK = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"
UP_TO_THE_SEARCH = {"items", "ingest", "align", "pins", "side", "fit", "check-fit", "embed", "neighbors"}


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        return f"| {self.work} | {self.measured} | {self.target}{'' if self.met else ' **missed**'} |"


@dataclass
class Outcome:
    seconds: float
    output: str
    log: str
    peaks: dict[str, int]  # the resident bytes of all processes together, by stage
    largest_process: int = 0
    client: int = 0  # the peak of the command's own process
    cpu: float = 0
    bytes_read: int = 0  # from any file, by the command and the processes that it started

    @property
    def peak(self) -> float:
        return max(self.peaks.values()) / 1e9

    @property
    def result(self) -> dict[str, Any]:
        return json.loads(self.output)

    @property
    def stages(self) -> dict[str, float]:
        return {stage["name"]: stage["seconds"] for stage in self.result["stages"]}

    @property
    def after_search(self) -> float:
        return sum(seconds for name, seconds in self.stages.items() if name not in UP_TO_THE_SEARCH)

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak:.2f} GB"

    def by_stage(self) -> Row:
        parts = (
            f"{name} {spent:.1f} s ({self.peaks.get(name, 0) / 1e9:.1f} GB)" for name, spent in self.stages.items()
        )
        return Row("... by stage", ", ".join(parts))


@dataclass
class Bench:
    inputs: Inputs
    udlf: Path | None
    done: dict[tuple[Any, ...], Outcome] = field(default_factory=dict)

    def index(self, name: str) -> Path:
        return self.inputs.work / f"{name}.zarr"

    def build(self, name: str, *arguments: Any) -> Outcome:
        """`mtl run` from nothing. Parts that need the same build share it."""
        if (name, *arguments) not in self.done:
            shutil.rmtree(self.index(name), ignore_errors=True)
            self.done[name, *arguments] = self.rerun(name, *arguments)
        return self.done[name, *arguments]

    def rerun(self, name: str, *arguments: Any) -> Outcome:
        return mtl("run", *arguments, "--output", self.index(name), "--json")


@contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    with open_runner(Cluster(workers=workers)) as runner:
        assert runner.client
        yield runner.client


@contextmanager
def dask_cluster(workers: int, memory: str, prefix: Sequence[str] = ()) -> Iterator[Client]:
    """`dask scheduler` and `dask worker`s as they come, each in a folder of its own. `prefix` wraps a worker."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    worker = [*prefix, *dask, "worker", address, "--nthreads=1", f"--memory-limit={memory}"]
    with ExitStack() as stack:
        for arguments in [[*dask, "scheduler", f"--port={port}"], *[worker] * workers]:
            folder = stack.enter_context(TemporaryDirectory())
            process = subprocess.Popen([*arguments, *ON_LOOPBACK], cwd=folder, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client


def mtl(*arguments: Any) -> Outcome:
    return command(sys.executable, "-m", "mtl", *arguments)


def command(*arguments: Any, folder: Path | None = None) -> Outcome:
    started, pipe, ended = time.perf_counter(), subprocess.PIPE, Event()
    process = psutil.Popen(list(map(str, arguments)), stdout=pipe, stderr=pipe, text=True, cwd=folder)
    outcome, samples = Outcome(0, "", "", {}), [0]

    def sample() -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                sizes = [one.memory_info().rss for one in (process, *process.children(recursive=True))]
                samples.append(sum(sizes))
                outcome.largest_process = max(outcome.largest_process, *sizes)
                outcome.client = max(outcome.client, sizes[0])

    def follow_log() -> None:
        for line in process.stderr:
            outcome.log += line
            name, _, rest = line.partition(": ")
            if rest.startswith(("done in", "reused in")):
                outcome.peaks[name] = max(outcome.peaks.get(name, 0), *samples)
                del samples[:-1]

    watchers = [Thread(target=sample), Thread(target=follow_log)]
    for watcher in watchers:
        watcher.start()
    outcome.output = process.stdout.read()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its counters now include its workers'
    outcome.seconds = time.perf_counter() - started
    outcome.cpu, outcome.bytes_read = sum(process.cpu_times()[:4]), process.io_counters().read_chars
    status = process.wait()
    ended.set()
    for watcher in watchers:
        watcher.join()
    if status:
        raise RuntimeError(f"{arguments} failed:\n{outcome.log}")
    outcome.peaks["publish"] = max(samples)
    return outcome


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def median_seconds(call: Callable[[], Any], repeats: int = 5) -> float:
    """After one call to warm up."""
    call()
    return sorted(timed(call)[1] for _ in range(repeats))[repeats // 2]


def faster(work: str, ours: float, peer: str, theirs: float, target: float) -> Row:
    return Row(
        work, f"{ours:.3g} s; {peer} {theirs:.3g} s: **{theirs / ours:.1f}x**", f"{target:g}x", theirs >= target * ours
    )


def within(work: str, ours: float, baseline: str, theirs: float, target: float) -> Row:
    measured = f"{ours:.3g} s; {baseline} {theirs:.3g} s: **{ours / theirs:.3g}x** its time"
    return Row(work, measured, f"within {target:g}x", ours <= target * theirs)
