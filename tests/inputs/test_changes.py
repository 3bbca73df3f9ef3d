"""Inputs that change, and stores that fail. The S3 tests need a server: `.ci/with-s3 pytest` starts one."""

import http.client
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import mtl
from mtl.config import load
from mtl.errors import MtlError
from mtl.inputs import ingest
from mtl.inputs.collection import load_collection
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore

X = np.random.default_rng(0).normal(size=(2048, 4)).astype("f4")
needs_s3 = pytest.mark.skipif("MTL_TEST_BUCKET" not in os.environ, reason="needs an S3 server")


def load_with(before, **given):
    """Calls `before(name)` as each stage begins."""
    with thread_runner() as runner:

        def run_stage(name, *arguments):
            before(name)
            return in_memory(runner)(name, *arguments)

        return load_collection(load({"output": "index", "input": given}), run_stage)


def test_a_feed_may_go_on_while_other_inputs_are_read(write):
    write("days/1.csv", "item,board\na,1\n")

    def feed(stage):
        if stage == "ingest":
            write("days/2.csv", "item,board\nb,2\n")
            write("i.csv", "id\nreplaced\n")

    collection = load_with(feed, features=write("x.csv", "1\n2\n"), items=write("i.csv", "id\na\nb\n"), pins="days")
    assert (collection.catalogue.ids.tolist(), collection.pins.boards) == (["a", "b"], 2)
    assert collection.describe()["pins"][0]["files"] == 2


@pytest.mark.parametrize(
    "change", [lambda write: write("p.csv", 'item,board\n0,"cut'), lambda write: os.remove("p.csv")]
)
def test_a_file_that_changes_while_it_is_read_is_not_blamed(change, write):
    given = {"features": write("x.csv", "1\n2\n"), "pins": write("p.csv", "item,board\n0,a\n")}
    with pytest.raises(MtlError, match=r"p\.csv: changed while") as raised:
        load_with(lambda stage: stage == "pins" and change(write), **given)
    assert raised.value.exit_status == 1


def test_a_resumed_ingest_holds_no_block_of_other_content(folder, monkeypatch):
    array, read = zarr.create_array("x.zarr", data=X, chunks=(128, 4)), ingest._read_block
    config, lock = load({"output": "index", "input": {"features": "x.zarr"}}), threading.Lock()

    def overwriting(reader, check, rows):
        with lock:
            if rows.start:
                array[:] = -X
            return read(reader, check, rows)

    with thread_runner() as runner:
        with monkeypatch.context() as patch, pytest.raises(MtlError, match="changed while"):
            patch.setattr(ingest, "_read_block", overwriting)
            load_collection(config, StageStore(runner, Folder.at("index")))
        array[:] = X
        values = load_collection(config, StageStore(runner, Folder.at("index"))).spaces[0].values
        np.testing.assert_array_equal(values[:], X)


class FaultyProxy(BaseHTTPRequestHandler):
    """Passes requests on to the S3 server. Once `allowed` of those that name `target` have passed, the rest fail."""

    def do_GET(self):
        server = self.server
        if server.fault and server.target in self.path:
            server.allowed -= 1
            if server.allowed < 0:
                if server.fault != "lost connection":
                    status, code = server.fault
                    body = f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
                    self.answer(status, [("Content-Length", str(len(body)))], body)
                return
        upstream = http.client.HTTPConnection(server.upstream)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        response = upstream.getresponse()
        headers = [pair for pair in response.getheaders() if pair[0].lower() != "transfer-encoding"]
        self.answer(response.status, headers, response.read())
        upstream.close()

    do_HEAD = do_GET

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def bucket(folder):
    """An S3 folder, and the file system that writes to it without the proxy."""
    fs = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    if not fs.exists(name := os.environ["MTL_TEST_BUCKET"]):
        fs.mkdir(name)
    return f"s3://{name}/{uuid.uuid4().hex}", fs


@pytest.fixture
def proxy(bucket, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyProxy) as server:
        server.upstream, server.fault = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc, None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        once = {"retries": {"total_max_attempts": 1}}
        options = {"endpoint_url": f"http://127.0.0.1:{server.server_port}", "config_kwargs": once}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        monkeypatch.setattr(type(bucket[1]), "retries", 1)
        yield server
        server.shutdown()


def upload(bucket, name):
    if name.endswith(".zarr"):
        zarr.create_array(name, data=X, chunks=(1024, 4))
    elif name.endswith(".npz"):
        np.savez(name, X)
    else:
        os.mkdir(name)
        pq.write_table(pa.table({"v": X.tolist()}), f"{name}/1.parquet")
    bucket[1].put(name, f"{bucket[0]}/{name}", recursive=True)
    return f"{bucket[0]}/{name}"


@needs_s3
@pytest.mark.parametrize("name", ["x.zarr", "x.npz", "parts"])
def test_a_store_that_fails_at_any_request_is_never_blamed_on_the_input(name, bucket, proxy, collect):
    url, faults = (
        upload(bucket, name),
        [(503, "SlowDown"), (400, "ExpiredToken"), "lost connection", (403, "ExpiredToken")],
    )
    proxy.target, proxy.fault, proxy.allowed = "", faults[0], 10**6
    np.testing.assert_array_equal(collect(features=url).spaces[0].values, X)
    for number, allowed in enumerate(np.unique(np.linspace(0, 10**6 - proxy.allowed - 1, 24, dtype=int))):
        proxy.fault, proxy.allowed = faults[number % 4], allowed
        with pytest.raises(MtlError, match="the store failed") as raised:
            collect(features=url)
        assert raised.value.exit_status == 1


@needs_s3
def test_a_run_resumes_after_the_store_failed(bucket, proxy):
    bucket[1].pipe(pins := f"{bucket[0]}/pins.csv", b"item,board\n0,a\n1,a\n")
    config = {
        "output": "index",
        "input": {"features": upload(bucket, "x.npz"), "pins": pins},
        "rerank": {"method": "none"},
    }
    read = ingest._fill

    def then_fail(*arguments, **columns):
        proxy.target, proxy.fault, proxy.allowed = "pins.csv", (503, "SlowDown"), 0
        return read(*arguments, **columns)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(MtlError, match="the store failed"):
        patch.setattr(ingest, "_fill", then_fail)
        mtl.run(config)
    proxy.fault = None
    assert next(stage["reused"] for stage in mtl.run(config)["stages"] if stage["name"] == "ingest")


@needs_s3
def test_a_second_run_sees_a_zarr_input_that_was_rewritten(bucket, collect):
    (root, fs), group = bucket, zarr.open_group("x.zarr")
    group.create_array("old", data=X[:100], chunks=(100, 4))
    fs.put("x.zarr", f"{root}/x.zarr", recursive=True)
    assert len(collect(features=f"{root}/x.zarr").catalogue.ids) == 100
    zarr.open_group("x.zarr", mode="w").create_array("new", data=X, chunks=(1000, 4))
    fs.rm(f"{root}/x.zarr", recursive=True)
    fs.put("x.zarr/", f"{root}/x.zarr/", recursive=True)
    np.testing.assert_array_equal(collect(features=f"{root}/x.zarr").spaces[0].values, X)
