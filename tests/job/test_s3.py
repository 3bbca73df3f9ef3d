"""Against a real S3-compatible server: `.ci/with-s3 make test` starts one."""

import json
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

import mtl
from mtl.errors import IndexBusyError
from mtl.job import upkeep
from mtl.storage import lock
from mtl.storage.folder import Folder
from tests.job.faulty_store import error, faulty_store
from tests.job.shop import During, command, contents, dask_cluster, in_process, redone, run_and_die, stored, without

pytestmark = pytest.mark.skipif("MTL_TEST_BUCKET" not in os.environ, reason="needs an S3 server")


@pytest.fixture(scope="module")
def s3():
    fs = fsspec.filesystem("s3", use_listings_cache=False)
    if not fs.exists(os.environ["MTL_TEST_BUCKET"]):
        fs.mkdir(os.environ["MTL_TEST_BUCKET"])
    return fs


@pytest.fixture
def remote(shop, s3):
    """Sections that put the inputs, the index and the export on S3."""
    root = f"s3://{os.environ['MTL_TEST_BUCKET']}/{uuid.uuid4().hex}"
    files = {"features": "features.npy", "items": "items.csv", "pins": "pins.csv"}
    for name in files.values():
        s3.put_file(shop.folder / name, f"{root}/{name}")
    inputs = {key: f"{root}/{name}" for key, name in files.items()}
    return {"output": f"{root}/index.zarr", "input": inputs, "export": {"path": f"{root}/related"}}


def test_a_cluster_that_shares_no_disk_and_leaks_no_credentials(shop, s3, remote):
    with dask_cluster(2, without(shop.folder)) as (address, _):
        done = command("run", shop.config_file(**remote), "--scheduler", address)
    assert done.returncode == 0, done.stderr
    assert contents(remote["output"]) == shop.fresh()
    assert json.loads(s3.cat_file(f"{remote['export']['path']}/manifest.json"))["version"] == 1
    written = b"".join(s3.cat(remote["output"], recursive=True, on_error="omit").values()) + done.stderr.encode()
    assert b"mtl_format" in written
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert os.environ[name].encode() not in written


def test_reindexing_repair_rollback_and_prune(shop, s3, remote):
    output, first = remote["output"], shop.fresh()
    mtl.run(shop.config(**remote))
    assert redone(mtl.run(shop.config(**remote))) == set()
    s3.rm_file(f"{output}/{mtl.open_index(output).lists.scores.path}/c.0.0")
    assert len(upkeep.verify(output)) == 1
    mtl.run(shop.config(**remote))
    assert upkeep.verify(output) == []
    mtl.run(shop.config(**remote, rerank={"method": "none"}))
    both = upkeep.status(output)["bytes"]
    assert (upkeep.rollback(output), upkeep.prune(output, keep=1), stored(output)) == (1, [2], first)
    assert upkeep.status(output)["bytes"] < both
    assert json.loads(s3.cat_file(f"{remote['export']['path']}/manifest.json"))["version"] == 1


def test_other_objects_are_never_overwritten(shop, remote):
    for output in (remote["input"]["pins"], remote["output"].rpartition("/")[0]):
        with pytest.raises(mtl.InputError, match="not an mtl index"):
            mtl.run(shop.config(output))


def test_a_second_run_exits_75(shop, remote):
    seen = []
    intrude = During("neighbors", lambda: seen.append(command("run", shop.config_file(**remote)).returncode))
    mtl.run(shop.config(**remote), progress=intrude)
    assert (seen, contents(remote["output"])) == ([75], shop.fresh())


def test_of_many_simultaneous_writers_one_gets_the_lease(remote):
    def attempt(_):
        try:
            with lock.writing(Folder.at(remote["output"])):
                time.sleep(3)
        except IndexBusyError:
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(8))) == 1


def test_a_dead_runs_lease_expires_and_its_work_is_kept(shop, remote, monkeypatch):
    assert in_process(run_and_die, shop.config(**remote), "neighbors") == -signal.SIGKILL
    with pytest.raises(IndexBusyError):
        mtl.run(shop.config(**remote))
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + lock.LEASE_SECONDS)
    result = mtl.run(shop.config(**remote))
    assert "fit" not in redone(result)
    assert contents(remote["output"]) == shop.fresh()


def test_a_run_that_lost_its_lease_does_not_publish(shop, remote):
    def take_over():
        (Folder.at(remote["output"]) / "leases").write("9", {"expires": 0})

    with pytest.raises(IndexBusyError):
        mtl.run(shop.config(**remote), progress=During("neighbors", take_over))
    assert upkeep.status(remote["output"])["version"] is None


def test_wrong_credentials_are_a_plain_error_without_them(shop, remote):
    done = command(
        "run", shop.config_file(output=remote["output"]), env=os.environ | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    )
    assert (done.returncode, "hunter2" in done.stderr, "Traceback" in done.stderr) == (1, False, False)


def test_a_lease_write_whose_answer_is_lost_does_not_lock_its_own_run_out(shop, remote):
    answers = []

    def lose_the_first_answer(request, forward):
        answer = forward()
        if request.command == "PUT" and "If-None-Match" in request.headers:
            answers.append(answer[0])
            return error(503, "SlowDown") if len(answers) == 1 else answer
        return answer

    with faulty_store(lose_the_first_answer) as environment:
        done = command("run", shop.config_file(output=remote["output"]), env=environment)
    assert (done.returncode, answers) == (0, [200, 412]), done.stderr


@pytest.mark.parametrize("status", [200, 403])
def test_prune_reports_what_the_store_would_not_delete(shop, remote, status):
    def refuse_deletions(request, forward):
        if request.command != "DELETE" and "delete" not in request.path.partition("?")[2]:
            return forward()
        _, _, denied = error(403, "AccessDenied")
        return status, {}, b"<DeleteResult>%s</DeleteResult>" % denied if status == 200 else denied

    for method in ("none", "auto"):
        mtl.run(shop.config(**remote, rerank={"method": method}))
    with faulty_store(refuse_deletions) as environment:
        done = command("prune", remote["output"], "--keep", 1, env=environment)
        assert (done.returncode, "could not remove" in done.stderr, done.stdout) == (1, True, "")
        assert json.loads(command("run", shop.config_file(**remote), "--json", env=environment).stdout)["not_removed"]
    before = upkeep.status(remote["output"])["bytes"]
    upkeep.prune(remote["output"])
    assert (upkeep.status(remote["output"])["bytes"] < before, upkeep.verify(remote["output"])) == (True, [])


@pytest.mark.parametrize(
    ("spoiled", "fault"),
    [("pins.csv", (400, "ExpiredToken")), ("pins.csv", (503, "ServiceUnavailable")), ("/rerank-", (500, "Internal"))],
)
def test_a_failing_store_exits_1_and_the_next_run_resumes(shop, remote, spoiled, fault):
    failing = []

    def fail_after_the_ingest(request, forward):
        if request.command == "PUT" and "/ingest-" in request.path:
            failing.append(True)
        return error(*fault) if failing and spoiled in request.path else forward()

    with faulty_store(fail_after_the_ingest) as environment:
        done = command("run", shop.config_file(**remote), env=environment)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "ingest" not in redone(mtl.run(shop.config(**remote)))
    assert contents(remote["output"]) == shop.fresh()
