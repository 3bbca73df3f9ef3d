"""Matching the inputs to each other, and reusing stages."""

import hashlib
import os
import subprocess
import sys

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mtl.config import Cluster, load
from mtl.errors import InputError, redact
from mtl.inputs.collection import load_collection
from mtl.inputs.sources import hashed, locate
from mtl.runtime.runner import open_runner
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore


def test_descriptors_and_items_are_matched_by_id(write, collect, caplog):
    features = [write("one.csv", "id,x\na,1\nb,2\nc,3\n"), write("two.csv", "id,x\nc,30\na,10\nb,20\n")]
    collection = collect(features=features, items=write("items.csv", "id,label,eligible\nc,y,no\nz,w,1\na,x,1\nb,,\n"))
    assert [space.values.ravel().tolist() for space in collection.spaces] == [[1, 2, 3], [10, 20, 30]]
    assert (collection.catalogue.labels.tolist(), collection.catalogue.label_names.tolist()) == ([0, -1, 1], ["x", "y"])
    assert collection.catalogue.eligible.tolist() == [True, False, False]
    assert "left out 1 items" in caplog.text


def test_a_descriptor_without_ids_follows_the_items(write, collect):
    features = [write("one.csv", "id,x\na,1\nb,2\n"), write("two.csv", "20\n10\n")]
    collection = collect(features=features, items=write("items.csv", "id\nb\na\n"))
    assert [space.values.ravel().tolist() for space in collection.spaces] == [[2, 1], [20, 10]]


@pytest.mark.parametrize(
    ("second", "items", "message"),
    [
        ("id,x\na,1\nc,2\n", None, "two.csv: lacks the id 'b', which .*one.csv has"),
        ("id,x\na,1\nc,2\nb,3\n", None, "two.csv, row 1: has the id 'c'"),
        ("1\n2\n3\n", None, "two.csv: has 3 rows, but .*one.csv has 2"),
        ("id,x\na,1\nb,2\n", "id\nA\nB\n", "items.csv: only 0 of 2 .*'A'.*one.csv has ids such as 'a'"),
    ],
)
def test_inputs_that_disagree_are_refused(second, items, message, write, collect):
    features = [write("one.csv", "id,x\na,1\nb,2\n"), write("two.csv", second)]
    with pytest.raises(InputError, match=message):
        collect(features=features, items=items and write("items.csv", items))


def test_invalid_rows_are_skipped_in_every_input_up_to_the_limit(write, collect):
    features = [write("one.csv", "0\nnan\n2\n3\n"), write("two.csv", "0\n10\n20\ninf\n")]
    collection = collect(features=features, pins=write("p.csv", "item,board\n1,a\n2,a\n"), max_invalid_rows=2)
    assert [space.values.ravel().tolist() for space in collection.spaces] == [[0, 2], [0, 20]]
    assert collection.catalogue.ids.tolist() == ["0", "2"]
    assert (collection.pins.item.tolist(), collection.pins.unknown) == ([1], 1)
    assert [(os.path.basename(row["file"]), row["id"]) for row in collection.skipped] == [
        ("one.csv", "1"),
        ("two.csv", "3"),
    ]
    with pytest.raises(InputError, match=r"2 items have invalid features, and input\.max_invalid_rows is 1"):
        collect(features=features, max_invalid_rows=1)


@pytest.mark.parametrize("workers", [None, 1])
def test_stages_are_reused_by_content(workers, folder, write):
    values = np.random.default_rng(0).normal(size=(900, 3))
    pq.write_table(pa.table({"id": np.arange(900), "v": values.tolist()}), "x.parquet", row_group_size=400)
    given = {
        "features": "x.parquet",
        "items": write("i.csv", "id,label\n5,a\n"),
        "pins": write("p.csv", "item,user\n5,u\n"),
    }
    with open_runner(Cluster(workers=workers)) as runner:

        def redone(**changes):
            store = StageStore(runner, Folder.at("index"))
            collection = load_collection(load({"output": "index", "input": given | changes}), store)
            np.testing.assert_array_equal(collection.spaces[0].values[:], values)
            return {name for name, run in store.runs.items() if not run.reused}

        assert redone() == {"items", "ingest", "pins"}
        assert redone(features=write("copy.parquet", (folder / "x.parquet").read_bytes())) == set()
        assert redone(pins=write("p.csv", "item,user\n6,u\n")) == {"pins"}
        assert redone(items=write("i.csv", "id,label\n5,b\n")) == {"items"}


def test_a_url_is_read_and_hashed_but_its_secrets_are_never_shown(collect):
    url = "memory://me:hunter2@bucket/x.csv"
    with fsspec.open(url, "wb") as stream:
        stream.write(b"1\n2\n")
    collection = collect(features=url)
    assert collection.spaces[0].values.tolist() == [[1], [2]]
    assert collection.describe()["features"][0]["sha256"] == hashlib.sha256(b"1\n2\n").hexdigest()
    with pytest.raises(InputError) as raised:
        locate(url + ".old")
    assert str(raised.value) == "memory://bucket/x.csv.old: no such file"
    assert "hunter2" not in repr((collection.describe(), hashed(locate(url))))
    assert redact("https://a:b/c@host/x.npy?X-Amz-Signature=d") == "https://host/x.npy"
    assert redact("ftp://user:p@ssw0rd@host/x") == redact("ftp://token@host/x") == "ftp://host/x"
    assert redact("abfs://container@account/x") == "abfs://container@account/x"


def test_plain_arrays_do_not_load_arrow(folder):
    np.save("x.npy", np.eye(3))
    script = """
import sys
from mtl.inputs.collection import load_collection
from mtl.config import load
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
with thread_runner() as runner:
    collection = load_collection(load({"output": "index", "input": {"features": "x.npy"}}), in_memory(runner))
print(collection.catalogue.ids.tolist(), "pyarrow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['0', '1', '2'] False\n"


def test_tables_are_read_without_pandas_or_polars(folder, write):
    pq.write_table(
        pa.table({"id": ["a", "b"], "v": [[1.0], [2.0]], "at": pa.array([1, 2], pa.timestamp("ns"))}), "x.parquet"
    )
    write("p.csv", "item,user,time\na,u,2 Mar 2026\n")
    write("i.jsonl", '{"id": "a", "label": 1.0}\n')
    script = """
import sys
class Absent:
    def find_spec(name, *rest):
        if name in ("pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
from mtl.inputs.collection import load_collection
from mtl.config import load
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
given = {"features": "x.parquet", "items": "i.jsonl", "pins": "p.csv"}
with thread_runner() as runner:
    collection = load_collection(load({"output": "index", "input": given}), in_memory(runner))
print(collection.catalogue.label_names.tolist(), collection.pins.time.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['1'] [1772409600.0]\n"
