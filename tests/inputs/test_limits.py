"""Input past a limit is refused by a process that has too little memory and processor time to read it."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import zarr

from mtl.inputs import limits

SCRIPT = """
import json, os, resource, sys, time
import psutil, pyarrow.compute, pyarrow.csv, zarr
from mtl.inputs.collection import load_collection
from mtl.config import load
from mtl.errors import InputError
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory

resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 15,) * 2)
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**31,) * 2)
with thread_runner() as runner:
    for given in json.loads(sys.argv[1]):
        try:
            load_collection(load({"output": "index", "input": given}), in_memory(runner))
        except InputError as error:
            print(error)
"""


def write_header(stream, shape):
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits and sparse files")
def test_input_past_each_limit_is_refused_at_once(folder, write):
    with open("wide.npy", "wb") as stream:
        write_header(stream, (25_000, limits.MAX_DIMENSIONS + 1))
        stream.truncate(stream.tell() + 25_000 * 4 * (limits.MAX_DIMENSIONS + 1))  # 100 GB that take no disk
    with zipfile.ZipFile("tall.npz", "w") as archive, archive.open("x.npy", "w") as stream:
        write_header(stream, (limits.MAX_ITEMS + 1, 8))
    zarr.create_array("wide.zarr", shape=(10**6, 10**9), dtype="f4")
    endless = gzip.compress(b"1" * 2**24) * 256  # a line of 4 GB
    np.save("x.npy", np.eye(2))
    cases = {
        "wide.npy: has 1,000,001 values in a row": {"features": "wide.npy"},
        "tall.npz: has 2,147,483,648 rows": {"features": "tall.npz"},
        "wide.zarr: has 1,000,000,000 values in a row": {"features": "wide.zarr"},
        "wide.csv: has": {"features": write("wide.csv", "1," * 9 * limits.MAX_DIMENSIONS)},
        "wide.txt: has": {"distances": write("wide.txt", "1 " * 9 * limits.MAX_DIMENSIONS)},
        "x.csv.gz, line 1: is longer": {"features": write("x.csv.gz", endless)},
        "lists.txt.gz, line 100: is longer": {"lists": write("lists.txt.gz", gzip.compress(b"0\n" * 99) + endless)},
        "pins.csv.gz, line 101: is longer": {
            "features": "x.npy",
            "pins": write("pins.csv.gz", gzip.compress(b"item,user\n" + b"0,u\n" * 99) + endless),
        },
        "id.csv, line 2: the id is longer": {"features": write("id.csv", f"id,x\n{'a' * (limits.MAX_ID_BYTES + 1)},1")},
    }
    messages = subprocess.check_output([sys.executable, "-c", SCRIPT, json.dumps([*cases.values()])], text=True)
    for expected, message in zip(cases, messages.splitlines(), strict=True):
        assert expected in message and "limit" in message
