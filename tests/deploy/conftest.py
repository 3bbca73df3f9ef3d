"""A stand-in for a deployment's machines: its folders are under one temporary folder, and its hosts are loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import mtl
from tests.deploy.files import ROOT

ITEMS = 60


class Site:
    def __init__(self, root):
        self.root, self.processes = root, []
        self.environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.ports = {"8786": str(first.getsockname()[1]), "8787": str(second.getsockname()[1])}

    def local(self, text):
        text = re.sub(r"(?<=//)[\w-]*scheduler|0\.0\.0\.0|(?<=--host )scheduler", "127.0.0.1", text)
        text = re.sub(r"\b878[67]\b", lambda port: self.ports[port[0]], text)
        return re.sub(r"/(srv|etc)/mtl", lambda folder: f"{self.root}{folder[0]}", text).replace("/opt/mtl", sys.prefix)

    def start(self, command, stdout=None, **environment):
        process = subprocess.Popen(
            self.local(" ".join(command)).split(),
            env=self.environment | {name: self.local(value) for name, value in environment.items()},
            cwd=self.root,
            stdout=stdout,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def build(self, command, **environment):
        """Run a job, and check the index that it publishes."""
        job = self.start(command, subprocess.PIPE, **environment)
        output = job.communicate(timeout=300)[0]
        assert job.returncode == 0
        assert "neighbors" in [stage["name"] for stage in json.loads(output)["stages"]]
        index = mtl.open_index(self.local("/srv/mtl/index.zarr"))
        assert (index.neighbors[:][:, :5] % 3 == np.arange(ITEMS)[:, None] % 3).all()


@pytest.fixture
def site(tmp_path):
    """Three far-apart groups of simulated items, each pinned to boards of its own."""
    site, inputs = Site(tmp_path), tmp_path / "srv/mtl/input"
    inputs.mkdir(parents=True)
    noise = np.random.default_rng(0).normal(size=(ITEMS, 3))
    np.save(inputs / "features.npy", noise + 50 * np.eye(3)[np.arange(ITEMS) % 3])
    (inputs / "items.csv").write_text("id\n" + "".join(f"item{row}\n" for row in range(ITEMS)))
    (inputs / "pins.csv").write_text("item,board\n" + "".join(f"item{row},b{row % 6}\n" for row in range(ITEMS)))
    # Fitting and re-ranking are tested elsewhere, and would take most of each job's time.
    config = site.local((ROOT / "configs/scheduled.toml").read_text())
    config += '[embed]\nmethod = "none"\n[rerank]\nmethod = "none"\n'
    for folder in (tmp_path / "etc/mtl", tmp_path / "configs"):
        folder.mkdir(parents=True)
        (folder / "scheduled.toml").write_text(config)
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    yield site
    for process in site.processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
