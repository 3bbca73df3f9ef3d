"""Where the deployment files and their validators are."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PYTHON_VALIDATORS = ROOT / ".tools/python-validators"


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def tool(name):
    folders = [ROOT / ".tools/validators/bin", PYTHON_VALIDATORS / "bin", os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return found or pytest.skip(f"{name} is not installed; see .ci/install-validators")
