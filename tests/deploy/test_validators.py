"""Each deployment file passes its own tool's check."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.deploy.files import DEPLOY, PYTHON_VALIDATORS, ROOT, read_yaml, tool


def check(name, *arguments, **environment):
    result = subprocess.run([tool(name), *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def closed(schema):
    """The schema with unknown keys refused, as `kubectl apply` refuses them."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


def test_dockerfile():
    check("hadolint", DEPLOY / "Dockerfile")


def test_shell_scripts():
    check("shellcheck", DEPLOY / "slurm.sbatch", DEPLOY / "make-tls", ROOT / ".ci/install-validators")


def test_compose_file_publishes_no_port(tmp_path):
    result = check("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json", MTL_DATA=str(tmp_path))
    project = json.loads(result.stdout)
    assert project["networks"]["default"]["internal"]
    assert not any({"ports", "network_mode"} & set(service) for service in project["services"].values())
    assert project["configs"]["job"]["file"] == str(ROOT / "configs/scheduled.toml")


def test_systemd_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/mtl", sys.prefix))
    # An unknown key is only a warning.
    assert str(tmp_path) not in check("systemd-analyze", "verify", *tmp_path.iterdir()).stderr


def test_kustomize_sets_every_image():
    lines = check("kubectl", "kustomize", DEPLOY / "kubernetes").stdout.splitlines()
    assert [line.split()[-1].split(":")[0] for line in lines if "image:" in line] == ["registry.example.com/mtl"] * 3


def test_built_in_kubernetes_resources():
    names = ["cronjob.yaml", "network-policy.yaml", "volume.yaml"]
    result = check("kubernetes-validate", "--strict", *(DEPLOY / "kubernetes" / name for name in names))
    assert result.stdout.count("passed for resource") == len(names)


def test_dask_cluster_fits_the_operators_definition(tmp_path):
    definition = next(PYTHON_VALIDATORS.glob("lib/*/site-packages/dask_kubernetes/**/crds/daskcluster.yaml"), None)
    if definition is None:
        pytest.skip("dask-kubernetes is not installed; see .ci/install-validators")
    (version,) = yaml.load(definition.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    cluster = read_yaml("kubernetes/cluster.yaml")
    assert cluster["apiVersion"] == f"kubernetes.dask.org/{version['name']}"
    (tmp_path / "schema.json").write_text(
        json.dumps(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    )
    (tmp_path / "spec.json").write_text(json.dumps(cluster["spec"]))
    check("check-jsonschema", "--schemafile", tmp_path / "schema.json", tmp_path / "spec.json")
