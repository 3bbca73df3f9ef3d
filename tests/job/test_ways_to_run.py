import asyncio
import json
import os
import subprocess
import sys
import threading
import time

import dask
import numpy as np
import psutil
import pytest
from distributed import Client

import mtl
from mtl.config import Cluster
from mtl.runtime import memory
from mtl.runtime.runner import open_runner
from tests.job.shop import Shop, command, contents, dask_cluster, free_port, without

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


def test_an_unreachable_scheduler_is_a_plain_error(shop):
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    address = f"tcp://127.0.0.1:{free_port()}"
    done = command("run", shop.config_file(), "--scheduler", address, env=environment)
    assert (done.returncode, "cannot reach the Dask scheduler" in done.stderr) == (1, True)
