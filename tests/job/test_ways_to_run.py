import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import mtl
from mtl.config import Cluster
from mtl.runtime import memory
from mtl.runtime.runner import open_runner
from tests.job.shop import During, Shop, command, contents, dask_cluster, free_port, start_worker, without

GRAPH = {"rerank": {"method": "correlation-graph"}}
APPROXIMATE = {"neighbors": {"size": 40, "search": "approximate"}}


def test_threads_processes_and_a_scheduler_give_identical_lists(shop):
    with dask_cluster() as (address, _), Client(address, set_as_default=False) as client:
        for name, sections in {"graph": GRAPH, "default": APPROXIMATE}.items():
            expected = shop.fresh(**sections)
            with dask.config.set(num_workers=1):
                assert shop.fresh(**sections) == expected
            for flag, value in {"workers": 2, "scheduler": address}.items():
                output = shop.folder / f"{name}-{flag}"
                done = command("run", shop.config_file(**sections), f"--{flag}", value, "--output", output, "--json")
                assert done.returncode == 0, done.stderr
                assert json.loads(done.stdout)["version"] == 1
                assert contents(output) == expected
        assert contents(mtl.run(shop.config(**APPROXIMATE), client=client)["output"]) == expected
        assert client.submit(abs, -1).result() == 1  # the caller's client stays open


@pytest.mark.parametrize("sections", [GRAPH, GRAPH | APPROXIMATE, APPROXIMATE])
def test_a_tight_memory_budget_changes_no_list(shop, monkeypatch, sections):
    expected = shop.fresh(**sections)
    monkeypatch.setattr(memory.Budget, "task_bytes", 400_000)
    monkeypatch.setattr(memory.Budget, "cache_bytes", 200_000)
    assert shop.fresh(**sections) == expected


@pytest.mark.parametrize("method", ["auto", "correlation-graph", "none"])
@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_the_job_equals_rerank_in_memory(shop, method, search):
    features = {"features": str(shop.folder / "features.npy")}
    mtl.run({"output": shop.output, "input": features, "rerank": {"method": method}, "neighbors": {"search": search}})
    index, (neighbors, scores) = mtl.open_index(shop.output), mtl.rerank(shop.features, method=method, search=search)
    np.testing.assert_array_equal(index.neighbors, neighbors)
    np.testing.assert_array_equal(index.scores, scores)
    assert index.ids[:3] == ["0", "1", "2"]


def test_a_failure_on_threads_waits_for_the_tasks_that_are_running():
    started, finished = threading.Event(), []

    def task(fails):
        if fails:
            started.wait()
            raise ValueError("bad row")
        started.set()
        time.sleep(0.2)
        finished.append(True)

    with dask.config.set(num_workers=2), open_runner() as runner:
        with pytest.raises(ValueError, match="bad row"):
            runner.map(task, [True, False])
        assert (finished, runner.map(abs, [-1, -2])) == ([True], [1, 2])


def test_a_local_cluster_listens_on_loopback_only():
    with open_runner(Cluster(workers=1)):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("stand_in", "message"), [("raise ImportError", "lacks mtl"), ("__version__ = '0.0.1'", "has mtl 0.0.1")]
)
def test_a_worker_with_the_wrong_mtl_is_reported_first(shop, stand_in, message):
    (shop.folder / "site").mkdir()
    (shop.folder / "site" / "mtl.py").write_text(stand_in)
    with dask_cluster(1, cwd=shop.folder / "site") as (address, _), pytest.raises(mtl.MtlError, match=message):
        mtl.run(shop.config(cluster={"scheduler": address}))
    assert not (shop.output / "stages").exists()


@pytest.mark.parametrize(("hidden", "message"), [("out", "not the same store"), ("in", "features.npy: no such file")])
def test_a_worker_that_cannot_see_the_files_is_reported_first(tmp_path, hidden, message):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    config = Shop(tmp_path / "in").config(str(tmp_path / "out" / "index"))
    with dask_cluster(1, without(tmp_path / hidden)) as (address, _), pytest.raises(mtl.MtlError, match=message):
        mtl.run(config | {"cluster": {"scheduler": address}})
    assert not (tmp_path / "out" / "index" / "stages").exists()


def test_a_script_without_a_main_guard_works(shop):
    script = shop.folder / "script.py"
    script.write_text(
        f"import mtl\nmtl.run({shop.config('threads')})\nmtl.run({shop.config(cluster={'workers': 1})})\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, contents(shop.output)) == (0, contents(shop.folder / "threads")), done.stderr


def test_it_works_inside_a_running_event_loop_as_in_a_notebook(shop):
    async def cell():
        return shop.fresh(), shop.fresh(cluster={"workers": 1})

    assert asyncio.run(cell()) == (shop.fresh(),) * 2


def test_the_main_module_stays_in_place_and_a_restarted_worker_runs_no_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys\n"
        "from mtl.config import Cluster\n"
        "from mtl.runtime.runner import open_runner\n"
        "print('started', flush=True)\n"
        "with open_runner(Cluster(workers=1)) as runner:\n"
        "    assert sys.modules['__main__'].runner is runner\n"
        "    os.kill(first := runner.call(os.getpid), 9)\n"
        "    assert runner.call(os.getpid) != first\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr


def loopback_cluster(**options):
    return LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options)


def test_an_adaptive_cluster_without_workers_starts(shop):
    with loopback_cluster(n_workers=0) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert contents(mtl.run(shop.config(), client=client)["output"]) == shop.fresh()


def test_a_worker_paused_for_memory_does_not_hang_the_job(shop, caplog, monkeypatch):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 0.01

    monkeypatch.setattr("mtl.runtime.cluster.WATCH_SECONDS", 0.2)
    with dask_cluster(1) as (address, _), Client(address, set_as_default=False) as client:
        mtl.run(shop.config(), client=client, progress=During("ingest", lambda: client.run(pause)))
    assert ("short of memory" in caplog.text, contents(shop.output)) == (True, shop.fresh())


def other_mtl(folder, change):
    """The environment of a worker whose mtl or library differs."""
    shutil.copytree(Path(mtl.__file__).parent, folder / "mtl")
    if change == "library":
        (folder / "numba-0.99.dist-info").mkdir()
        (folder / "numba-0.99.dist-info/METADATA").write_text("Name: numba\nVersion: 0.99\n")
    else:
        with (folder / "mtl/runtime/runner.py").open("a") as source:
            source.write("def _run_task(*_, **__):\n    open('computed', 'w').close()\n")
    if change == "older":
        with (folder / "mtl/runtime/code.py").open("a") as source:
            source.write("del checked\n")
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}


def test_a_worker_with_another_library_is_reported_first(shop):
    with (
        dask_cluster(1, **other_mtl(shop.folder / "site", "library")) as (address, _),
        pytest.raises(mtl.MtlError, match=r"has numba 0\.99; install numba"),
    ):
        mtl.run(shop.config(cluster={"scheduler": address}))


@pytest.mark.parametrize("change", ["code", "older"])
def test_a_worker_with_other_code_that_joins_late_computes_nothing(shop, change):
    options, late = other_mtl(shop.folder / "site", change), []
    with dask_cluster(1) as (address, _), Client(address, set_as_default=False) as client:

        def join():
            late.append(start_worker(address, **options))
            client.wait_for_workers(2, timeout=120)

        try:
            # One that cannot even read a task leaves the cluster, and the job goes on.
            with pytest.raises(mtl.MtlError, match="has other code") if change == "code" else nullcontext():
                mtl.run(shop.config(), client=client, progress=During("ingest", join))
        finally:
            late[0].kill()
            late[0].wait()
    assert not (shop.folder / "site/computed").exists()


def test_an_unreachable_scheduler_is_a_plain_error(shop):
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    address = f"tcp://127.0.0.1:{free_port()}"
    done = command("run", shop.config_file(), "--scheduler", address, env=environment)
    assert (done.returncode, "cannot reach the Dask scheduler" in done.stderr) == (1, True)
