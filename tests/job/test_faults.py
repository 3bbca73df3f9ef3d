"""After each fault, a reader finds a whole old or a whole new version, and the next run equals a clean one."""

import os
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import dask
import numpy as np
import pytest

import mtl
from mtl.errors import DamagedIndexError
from mtl.job import upkeep
from tests.job.shop import (
    During,
    command,
    contents,
    dask_cluster,
    in_process,
    processes,
    redone,
    run_and_die,
    start_worker,
    stored,
)

SOAK_KILLS = int(os.environ.get("MTL_SOAK_KILLS", "20"))


@pytest.fixture
def old(shop):
    """A published version, with every input changed since."""
    shop.write_items(slice(650))
    published = contents(mtl.run(shop.config(rerank={"method": "none"}))["output"])
    shop.write_items()
    shop.write_pins(160)
    return published


@pytest.mark.parametrize("method", ["correlation-graph", "auto"])
def test_a_client_killed_in_every_stage(shop, old, method):
    config = shop.config(rerank={"method": method})
    clean = mtl.run(config | {"output": shop.folder / "clean"})
    for moment in [*(stage["name"] for stage in clean["stages"][:-1]), "versions/2.json", "current.json"]:
        assert in_process(run_and_die, config, moment) == -signal.SIGKILL, moment
        assert stored(shop.output) == old
    assert redone(mtl.run(config)) == {"publish"}
    assert stored(shop.output) == contents(clean["output"])


def test_a_client_killed_while_pruning(shop, old):
    mtl.run(shop.config("index.zarr"))
    config = shop.config(retention={"versions": 1, "hours": 0})
    assert in_process(run_and_die, config, "shutil.rmtree") == -signal.SIGKILL
    assert stored(shop.output) == shop.fresh()
    assert upkeep.verify(str(shop.output)) == []


def test_a_killed_first_run_shows_nothing_and_resumes_at_its_blocks(shop):
    assert in_process(run_and_die, shop.config(), "neighbors") == -signal.SIGKILL
    with pytest.raises(mtl.InputError, match="no run has finished"):
        mtl.open_index(shop.output)
    (search,) = (stage for stage in mtl.run(shop.config())["stages"] if stage["name"] == "neighbors")
    assert search["resumed_blocks"] >= 2
    assert stored(shop.output) == shop.fresh()


def test_a_killed_worker_then_a_killed_scheduler(shop, old, caplog):
    with dask_cluster() as (address, (scheduler, worker, _)):
        cluster = {"scheduler": address}
        mtl.run(shop.config(cluster=cluster), progress=During("neighbors", worker.kill))
        assert (worker.wait(), new := stored(shop.output)) == (-signal.SIGKILL, shop.fresh())
        assert "lost 1 of the workers" in caplog.text
        graph = {"method": "correlation-graph"}
        patience = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
        with patience, pytest.raises(mtl.MtlError, match="lost the Dask scheduler"):
            mtl.run(shop.config(cluster=cluster, rerank=graph), progress=During("graph", scheduler.kill))
    assert stored(shop.output) == new
    mtl.run(shop.config(rerank=graph))
    assert stored(shop.output) == shop.fresh(rerank=graph)


def test_losing_every_worker_ends_the_run_and_a_restart_does_not(shop, monkeypatch):
    monkeypatch.setattr("mtl.runtime.cluster.WATCH_SECONDS", 0.2)
    with dask_cluster(1) as (address, running):
        config = shop.config(cluster={"scheduler": address})
        patience = dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"})
        with patience, pytest.raises(mtl.MtlError, match="no worker for 1 s") as raised:
            mtl.run(config, progress=During("fit", running[-1].kill))
        assert raised.value.exit_status == 1

        def restart():
            running[-1].kill()
            running.append(start_worker(address))

        running.append(start_worker(address))
        resumed = mtl.run(config, progress=During("neighbors", restart))
        assert [process.poll() for process in running[1:]] == [-signal.SIGKILL, -signal.SIGKILL, None]
    assert "ingest" not in redone(resumed)
    assert stored(shop.output) == shop.fresh()


def test_a_full_disk(shop):
    disk = shop.folder / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")

    def fill():
        with pytest.raises(OSError, match="No space"):
            (disk / "ballast").write_bytes(bytes(41 * 2**20))

    try:
        before = contents(mtl.run(shop.config("disk/index", rerank={"method": "none"}))["output"])
        with pytest.raises(OSError, match="No space"):
            mtl.run(shop.config("disk/index"), progress=During("neighbors", fill))
        assert stored(disk / "index") == before
        (disk / "ballast").unlink()
        mtl.run(shop.config("disk/index"))
        assert stored(disk / "index") == shop.fresh()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_write_that_fails_is_a_plain_error(shop, old):
    done = command(
        "run", shop.config_file(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000,) * 2)
    )
    assert (done.returncode, "File too large" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert stored(shop.output) == old


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_byte])
def test_damage_is_never_read_as_data_and_the_next_run_repairs_it(shop, harm):
    expected = contents(mtl.run(shop.config())["output"])
    served = shop.output / mtl.open_index(shop.output).lists.neighbors.path / "c.1.0"
    chunks = sorted(shop.output.glob("stages/*/*/c.*"))
    for chunk in [served, *np.random.default_rng(0).choice(chunks, 6)]:
        harm(chunk)
        if chunk == served:
            with pytest.raises(DamagedIndexError, match="chunk 1"):
                stored(shop.output)
        assert any(chunk.parent.name in fault for fault in upkeep.verify(str(shop.output))), chunk
        mtl.run(shop.config())
        assert (stored(shop.output), upkeep.verify(str(shop.output))) == (expected, [])


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_byte])
@pytest.mark.parametrize("name", ["current.json", "versions/1.json"])
def test_a_damaged_pointer_or_manifest_is_repaired(shop, harm, name):
    expected = contents(mtl.run(shop.config())["output"])
    harm(shop.output / name)
    with pytest.raises(mtl.MtlError):
        mtl.open_index(shop.output)
    assert redone(mtl.run(shop.config())) == {"publish"}
    assert (stored(shop.output), upkeep.verify(str(shop.output))) == (expected, [])


def test_a_second_run_exits_75_and_disturbs_nothing(shop, old):
    seen = []

    def intrude():
        seen.extend([command("run", shop.config_file(rerank={"method": "none"})), command("prune", shop.output)])
        assert stored(shop.output) == old

    mtl.run(shop.config(), progress=During("neighbors", intrude))
    assert [done.returncode for done in seen] == [75, 75]
    assert stored(shop.output) == shop.fresh()


def test_data_is_flushed_before_the_pointer_moves(shop, monkeypatch):
    flushed, fsync, pointer = set(), os.fsync, shop.output / "current.json"

    def record(descriptor):
        if not pointer.exists():
            flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    mtl.run(shop.config())
    written = [shop.output, *(path for path in shop.output.rglob("*") if path.name != "lock")]
    assert [path for path in written if path.stat().st_ino not in flushed] == []


def test_soak_of_random_kills_with_a_reader_polling(shop):
    configs = [shop.config(rerank=rerank, retention={"versions": 2, "hours": 0}) for rerank in ({}, {"k": 9}, {"k": 5})]
    whole = [shop.fresh(rerank=config["rerank"]) for config in configs]
    started = time.monotonic()
    assert in_process(mtl.run, configs[0]) == 0
    longest, reads, stop = time.monotonic() - started, [], threading.Event()

    def poll():
        while not stop.wait(0.02):
            try:
                reads.append(whole.index(stored(shop.output)))
            except Exception as error:
                reads.append(error)

    reader, rng, kills = threading.Thread(target=poll), np.random.default_rng(0), 0
    reader.start()
    try:
        while kills < SOAK_KILLS:
            process = processes.Process(target=mtl.run, args=[configs[mtl.open_index(shop.output).version % 3]])
            process.start()
            process.join(rng.uniform(0, longest))
            process.kill()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            kills += process.exitcode != 0
        mtl.run(configs[1])
        time.sleep(0.2)
    finally:
        stop.set()
        reader.join()
    assert {0, 1} <= set(reads) <= {0, 1, 2}
    assert stored(shop.output) == whole[1]
