"""The commands inside each deployment file, taken from it and run on loopback."""

import configparser
import http.client
import json
import re
import shlex
import shutil
import subprocess

import pytest
from distributed import Client, Security

from mtl.storage.folder import Folder
from mtl.storage.lock import writing
from tests.deploy.files import DEPLOY, PYTHON_VALIDATORS, ROOT, read_yaml, tool


def tasks_run(address, security=None):
    with Client(address, security=security, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_dockerfile_copies_all_that_its_commands_need(site):
    pip = PYTHON_VALIDATORS / "bin/pip"
    if not pip.exists():
        pytest.skip("needs a pip; see .ci/install-validators")
    steps = re.findall(r"^(COPY|RUN|CMD) (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    source, installed = site.root / "source", site.root / "installed"
    source.mkdir()
    (site.root / "etc/mtl/scheduled.toml").unlink()
    for instruction, words in steps:
        if instruction == "COPY":
            *names, target = words.split()
            for name in names:
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, source / target)
                elif target.startswith("/"):
                    shutil.copy(site.root / name, site.local(target))
                else:
                    shutil.copy(ROOT / name, source / target)
        elif instruction == "RUN":
            # The dependencies come from the environment that runs the tests.
            command = [*shlex.split(words), "--no-deps", "--target", installed]
            subprocess.run(command, executable=pip, check=True, cwd=source)
    assert (installed / "bin/mtl").exists()
    site.build(json.loads(dict(steps)["CMD"]), PYTHONPATH=str(installed))


def test_compose(site):
    services = read_yaml("compose.yaml")["services"]
    site.start(services["scheduler"]["command"])
    site.start(services["worker"]["command"])
    site.build(services["job"]["command"])
    assert tasks_run(site.local("tcp://scheduler:8786")) > 0


def test_kubernetes(site):
    cluster = read_yaml("kubernetes/cluster.yaml")
    job = read_yaml("kubernetes/cronjob.yaml")["spec"]["jobTemplate"]["spec"]["template"]
    scheduler, worker, runner = (
        pod["spec"]["containers"][0] for pod in (cluster["spec"]["scheduler"], cluster["spec"]["worker"], job)
    )
    address = f"tcp://{cluster['metadata']['name']}-scheduler:8786"
    assert address in runner["args"]
    site.start(scheduler["args"])
    site.start([word.replace("$(DASK_WORKER_NAME)", "one") for word in worker["args"]], DASK_SCHEDULER_ADDRESS=address)
    site.build(runner["args"])
    assert tasks_run(site.local(address)) > 0
    probe = http.client.HTTPConnection("127.0.0.1", int(site.ports["8787"]))
    probe.request("GET", scheduler["readinessProbe"]["httpGet"]["path"])
    assert probe.getresponse().status == 200


def test_slurm_script_cleans_up_after_itself(site):
    """Slurm's part is played by its variables, and by an srun that starts one task here."""
    tool("openssl")
    srun = site.root / "srun"
    srun.write_text('#!/bin/sh\nshift\nexec "$@"\n')
    srun.chmod(0o755)
    site.environment["PATH"] = f"{site.root}:{site.environment['PATH']}"
    site.build(["deploy/slurm.sbatch"], SLURMD_NODENAME="127.0.0.1", SLURM_CPUS_PER_TASK="2", SLURM_MEM_PER_CPU="2048")
    assert not list(site.root.glob(".mtl-job.*"))


def test_systemd_service_exports_and_excuses_a_busy_index(site):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd/mtl.service")
    command = unit["Service"]["ExecStart"].split()
    site.build(command)
    assert list((site.root / "srv/mtl/related").rglob("*.parquet"))
    with writing(Folder(site.local("/srv/mtl/index.zarr"))):
        assert site.start(command).wait(timeout=60) == unit["Service"].getint("SuccessExitStatus")


def test_local_workers_run_under_our_tls_settings(site):
    tool("openssl")
    subprocess.run([DEPLOY / "make-tls", site.root / "tls"], check=True)
    site.build(
        ["mtl", "run", "/etc/mtl/scheduled.toml", "--workers", "1", "--json"], DASK_CONFIG=str(site.root / "tls")
    )


def test_a_tls_scheduler_serves_only_holders_of_its_key(site):
    tool("openssl")
    for folder in ("ours", "theirs"):
        subprocess.run([DEPLOY / "make-tls", site.root / folder], check=True)
    assert (site.root / "ours/key.pem").stat().st_mode & 0o077 == 0
    address, ours = "tls://scheduler:8786", str(site.root / "ours")
    no_http = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    site.start(["dask", "scheduler", "--host", address, *no_http], DASK_CONFIG=ours)
    site.start(["dask", "worker", address, *no_http], DASK_CONFIG=ours)
    site.build(["mtl", "run", "/etc/mtl/scheduled.toml", "--scheduler", address, "--json"], DASK_CONFIG=ours)

    def holding(folder):
        key, cert = (str(site.root / folder / name) for name in ("key.pem", "cert.pem"))
        return Security(tls_ca_file=f"{ours}/cert.pem", tls_client_key=key, tls_client_cert=cert)

    assert tasks_run(site.local(address), holding("ours")) > 0
    for target, security in ((address, holding("theirs")), (address.replace("tls", "tcp"), None)):
        with pytest.raises(OSError):
            Client(site.local(target), security=security, timeout=1, set_as_default=False)
