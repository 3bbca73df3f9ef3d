"""Against emulators: `.ci/with-emulators make test` starts them. Neither client raises OSError for a refusal."""

import json
import os
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

import mtl
from mtl.errors import IndexBusyError
from mtl.job import upkeep
from mtl.storage import lock
from mtl.storage.folder import Folder
from tests.job.faulty_store import faulty_store
from tests.job.shop import Shop, command, contents

BUCKET = os.environ.get("MTL_TEST_EMULATED_BUCKET")
AZURE = "AZURE_STORAGE_CONNECTION_STRING"
pytestmark = pytest.mark.skipif(not BUCKET, reason="needs the Azure and GCS emulators")


@pytest.fixture(scope="module", params=["az", "gs"])
def protocol(request):
    return request.param


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, 100)


@pytest.fixture
def remote(shop, protocol):
    """Sections of a small job that put the index and the export on the store."""
    root = f"{protocol}://{BUCKET}/{uuid.uuid4().hex}"
    inputs = {"features": str(shop.folder / "features.npy")}
    return {"output": f"{root}/index.zarr", "input": inputs, "embed": {}, "export": {"path": f"{root}/related"}}


@contextmanager
def credentials(protocol, *, may_write):
    """Yield the environment of a command that may not delete, and perhaps not write.

    Azurite enforces a real token. The GCS emulator knows no permissions, so a proxy refuses in its place.
    """
    if protocol == "az":
        from azure.storage.blob import generate_container_sas

        given = dict(part.split("=", 1) for part in os.environ[AZURE].split(";"))
        expiry = datetime.now(UTC) + timedelta(hours=1)
        permission = "racwl" if may_write else "rl"
        token = generate_container_sas(
            given["AccountName"], BUCKET, given["AccountKey"], permission=permission, expiry=expiry
        )
        yield os.environ | {AZURE: f"BlobEndpoint={given['BlobEndpoint']};SharedAccessSignature={token}"}
        return

    def answer(request, forward):
        if request.command in ("GET", "HEAD") or (may_write and request.command != "DELETE"):
            return forward()
        return gcs_refusal()

    with faulty_store(answer, "STORAGE_EMULATOR_HOST") as environment:
        yield environment


def gcs_refusal():
    """GCS answers an anonymous caller with 401, for which gcsfs raises an error of its own."""
    return 401, {}, json.dumps({"error": {"code": 401, "message": "The caller is not authorized."}}).encode()


def assert_plain_refusal(done, place):
    *_, message = done.stderr.splitlines()
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    assert message.startswith(f"Error: {place}"), done.stderr
    assert "not authorized" in message
    assert "sig=" not in done.stderr


def test_a_refused_deletion_stops_no_run_and_a_later_one_catches_up(shop, protocol, remote):
    sections = remote | {"retention": {"versions": 1, "hours": 0}}
    output = remote["output"]
    mtl.run(shop.config(**sections, rerank={"method": "none"}))
    with credentials(protocol, may_write=True) as environment:
        done = command("run", shop.config_file(**sections), "--json", env=environment)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    result = json.loads(done.stdout)
    assert result["version"] == 2
    assert all("not authorized" in failure for failure in result["not_removed"])
    assert {"versions", "stages", "related"} <= set("/".join(result["not_removed"]).split("/"))

    before = upkeep.status(output)["bytes"]
    assert mtl.run(shop.config(**sections))["not_removed"] == []
    assert upkeep.status(output)["bytes"] < before
    assert upkeep.verify(output) == []
    assert contents(output) == shop.fresh(input=remote["input"], embed={})


def test_a_read_only_token_reads_and_gets_a_plain_error_for_each_write(shop, protocol, remote):
    output = remote["output"]
    mtl.run(shop.config(**remote, rerank={"method": "none"}))
    table = f"{remote['export']['path']}.csv"
    with credentials(protocol, may_write=False) as environment:
        assert command("query", output, "1", env=environment).returncode == 0
        assert_plain_refusal(command("run", shop.config_file(**remote), env=environment), output)
        assert_plain_refusal(command("export", output, table, env=environment), table)


def test_a_file_is_replaced_without_the_right_to_delete(shop, protocol, remote):
    mtl.run(shop.config(rerank={"method": "none"}))
    folder = Folder.at(remote["export"]["path"])
    folder.write("lists.csv", "old")
    with credentials(protocol, may_write=True) as environment:
        done = command("export", shop.output, f"{folder}/lists.csv", "--force", env=environment)
    assert (done.returncode, folder.names()) == (0, ["lists.csv"]), done.stderr
    fs, path = folder.locate("lists.csv")
    assert fs.cat_file(path).startswith(b"item,")


@pytest.mark.parametrize("protocol", ["gs"], indirect=True)
def test_a_chunk_that_is_refused_on_a_worker_is_a_plain_error(shop, remote):
    def refuse_chunks(request, forward):
        return gcs_refusal() if request.command == "POST" and b"/c.0" in request.body else forward()

    with faulty_store(refuse_chunks, "STORAGE_EMULATOR_HOST") as environment:
        done = command("run", shop.config_file(**remote), "--workers", 1, env=environment)
    assert_plain_refusal(done, "")


def test_a_second_writer_is_refused_until_the_first_lets_go(remote):
    root = Folder.at(remote["output"])
    with lock.writing(root), pytest.raises(IndexBusyError), lock.writing(root):
        pass
    with lock.writing(root):
        assert (root / "leases").names() == ["2"]
