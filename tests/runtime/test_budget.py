import subprocess
import sys

import pytest

from mtl.config import Cluster
from mtl.runtime import budget
from mtl.runtime.runner import open_runner

LIMIT = 900 * 10**6
# Simulated cgroup trees: what /proc/self/cgroup says, and the files under /sys/fs/cgroup.
CGROUPS = {
    "container": ("0::/", {"memory.max": "max", "memory.high": LIMIT}),
    "systemd": ("0::/system.slice/mtl.service", {"system.slice/mtl.service/memory.max": LIMIT}),
    "slurm": ("0::/job/step/task", {"job/memory.max": LIMIT, "job/step/task/memory.max": "max", "x/memory.max": 1}),
    "version 1": (
        "5:cpu,cpuacct:/x\n4:memory:/job/step\n0::/",
        {"memory/job/memory.limit_in_bytes": LIMIT, "memory/x/memory.limit_in_bytes": 1},
    ),
    "the host's path in a container": ("4:memory:/docker/a:b", {"memory/memory.limit_in_bytes": LIMIT}),
}


@pytest.mark.parametrize("kind", CGROUPS)
def test_a_cgroups_limit_bounds_the_budget_of_a_run_and_a_dry_run(tmp_path, monkeypatch, kind):
    own, files = CGROUPS[kind]
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(budget, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(budget, "CGROUP_ROOT", tmp_path)
    with open_runner() as runner:
        assert runner.budget == budget.worker_budget(Cluster())
        assert runner.budget.memory == LIMIT


def test_slurms_resource_limit_counts_without_importing_distributed():
    script = (
        "import resource, sys\n"
        f"resource.setrlimit(resource.RLIMIT_RSS, ({LIMIT}, {LIMIT}))\n"
        "from mtl.runtime.budget import thread_budget\n"
        "print(thread_budget().memory, 'distributed' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{LIMIT} False\n"
