"""A small simulated collection on disk, and real processes to run it on."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

import mtl
from mtl.runtime.progress import Progress
from mtl.storage import chunk_cache

DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Shop:
    def __init__(self, folder, count=700):
        rng = np.random.default_rng(0)
        self.folder, self.output = folder, folder / "index.zarr"
        self.labels = rng.integers(0, 7, count)
        self.features = (rng.normal(size=(7, 12))[self.labels] + rng.normal(size=(count, 12))).astype(np.float32)
        self.ids = [f"item-{row}" for row in rng.permutation(count)]
        self.write_items()
        self.write_pins()

    def write_items(self, rows=slice(None), **columns):
        np.save(self.folder / "features.npy", self.features[rows])
        columns = {"id": self.ids, "label": self.labels} | columns
        lines = [",".join(map(str, row)) for row in zip(*(np.array(c)[rows] for c in columns.values()), strict=True)]
        (self.folder / "items.csv").write_text("\n".join([",".join(columns), *lines, ""]))

    def write_pins(self, boards=150, shuffle=0):
        rng = np.random.default_rng(1)
        pins = [
            f"u{board // 3},b{board},{self.ids[row]}"
            for board in range(boards)
            for row in rng.choice(np.flatnonzero(self.labels == board % 7), 8)
        ]
        lines = np.random.default_rng(shuffle).permutation(pins)
        (self.folder / "pins.csv").write_text("\n".join(["user,board,item", *lines, ""]))

    def config(self, output="index.zarr", **sections):
        files = {"features": "features.npy", "items": "items.csv", "pins": "pins.csv"}
        return {
            "output": output if "://" in output else str(self.folder / output),
            "input": {key: str(self.folder / name) for key, name in files.items()},
            "embed": {"method": "lfda-side", "dimensions": 5, "eta": 0.1},
            "neighbors": {"size": 40},
        } | sections

    def config_file(self, **sections):
        lines = []
        for name, value in self.config(**sections).items():
            pairs = {f"{name}.{key}": part for key, part in value.items()} if isinstance(value, dict) else {name: value}
            lines += [f"{key} = {part!r}" for key, part in pairs.items()]
        (self.folder / "config.toml").write_text("\n".join(lines))
        return str(self.folder / "config.toml")

    def fresh(self, **sections):
        """What a clean build of today's files holds."""
        return contents(mtl.run(self.config(f"fresh-{time.time_ns()}", **sections))["output"])


def contents(location):
    index = location if isinstance(location, mtl.Index) else mtl.open_index(location)
    return index.ids, index.neighbors[:].tobytes(), index.scores[:].tobytes()


def redone(result):
    return {stage["name"] for stage in result["stages"] if not stage["reused"]}


def command(*arguments, **options):
    arguments = [sys.executable, "-m", "mtl", *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def without(folder):
    """A command prefix under which a folder is empty, as on another machine."""
    return mounted(folder, "-t tmpfs tmpfs")


def mounted(folder, how):
    prefix = ["unshare", "--mount", "sh", "-c", f'mount {how} "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    return prefix


def start_worker(address, prefix=(), **options):
    worker = [*DASK, "worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "2GB", *ON_LOOPBACK]
    return subprocess.Popen([*prefix, *worker], **QUIET, **options)


@contextmanager
def dask_cluster(workers=2, worker_prefix=(), **worker_options):
    """`dask scheduler` and `dask worker`s on loopback. Yields the address and the processes, the scheduler first."""
    from distributed import Client

    port = free_port()
    address, scheduler = f"tcp://127.0.0.1:{port}", [*DASK, "scheduler", "--port", str(port), *ON_LOOPBACK]
    processes = [subprocess.Popen(scheduler, **QUIET)]
    processes += [start_worker(address, worker_prefix, **worker_options) for _ in range(workers)]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["mtl.job.run", "mtl.embedding.learn", "pyarrow.csv", "pyarrow.compute", "community", "pytest"]
)


class During(Progress):
    """Acts once, when a stage has finished its second task, or its only one."""

    def __init__(self, stage, act):
        self.stage, self.act, self.running = stage, act, False

    def start(self, stage):
        self.running = stage == self.stage

    def advance(self, done, total):
        if done >= min(2, total):
            self.finish()

    def finish(self):
        if self.running:
            self.stage, self.running = None, False
            self.act()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run_and_die(config, moment):
    """`moment` is a stage, or the end of a path that is about to be replaced or removed."""

    def watch(event, arguments):
        if (event == "os.rename" and str(arguments[1]).endswith(moment)) or event == moment:
            die()

    sys.addaudithook(watch)
    mtl.run(config, progress=During(moment, die))


def in_process(target, *arguments):
    process = processes.Process(target=target, args=arguments)
    process.start()
    process.join(300)
    return process.exitcode


def stored(location):
    chunk_cache.clear()
    return contents(location)
