"""Compiling, on a copy of the package whose cache is cold."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mtl
from tests.job.shop import mounted

KERNEL = "import numpy; from mtl.kernels.renumber import _by_bits as k; print(k(numpy.array([4, 2], 'i4'), 5)[0])"
COMPILATIONS = "; print(sum(k.stats.cache_misses.values()))"


@pytest.fixture
def start(tmp_path):
    shutil.copytree(Path(mtl.__file__).parent, tmp_path / "mtl", ignore=shutil.ignore_patterns("__pycache__"))
    environment = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}

    def start(*prefix):
        arguments = [*prefix, sys.executable, "-P", "-c", KERNEL + COMPILATIONS]
        return subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def test_racing_workers_compile_once_and_say_so(start, tmp_path):
    outputs = sorted(process.communicate()[0] for process in [start() for _ in range(3)])
    assert outputs[:2] == ["[2 4]\n0\n"] * 2
    assert outputs[2].startswith("compiling kernels")
    assert outputs[2].endswith("[2 4]\n1\n")
    with (tmp_path / "mtl" / "kernels" / "select.py").open("a") as other_kernels:
        other_kernels.write("# changed\n")
    assert start().communicate()[0].endswith("[2 4]\n1\n")


def test_a_read_only_install_and_home_work_and_say_what_to_do(start, tmp_path):
    output = start(*mounted(tmp_path, '--bind -o ro "$0"')).communicate()[0]
    assert ("set NUMBA_CACHE_DIR" in output, output.endswith("[2 4]\n1\n")) == (True, True), output
