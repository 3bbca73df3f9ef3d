"""The manual's commands run, and its references are complete."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from mtl import config
from mtl.cli import main
from tests.job.shop import command, free_port

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def shell(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{script}"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr


def test_the_tutorial(tmp_path):
    from tests.job.shop import contents

    shell("\n".join(blocks("docs/tutorial.md", "sh")).replace("8786", str(free_port())), tmp_path)
    threads, processes, cluster = (
        contents(tmp_path / "shop" / f"{name}.zarr") for name in ("index", "processes", "cluster")
    )
    assert threads == processes == cluster
    with closing(sqlite3.connect(tmp_path / "shop" / "site.db")) as database:
        query = "select neighbor from shelves where shelf = ? and item = ?"
        substitutes = {row[0] for row in database.execute(query, ("similar", "sku-0"))}
        assert database.execute(query, ("together", "sku-new")).fetchall()
    assert (len(substitutes), substitutes & {"sku-8", "sku-16"}) == (10, set())


def test_the_demo_shows_a_gain_and_the_examples_run_on_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = command("demo")
    before, after = (
        float(re.search(rf"^{row}.* ([\d.]+)%$", done.stdout, re.MULTILINE)[1]) for row in ("before", "after")
    )
    assert (after > before + 5, "simulated" in done.stdout) == (True, True)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    shell("\n".join(block for block in blocks("README.md", "sh") if block.startswith("mtl")), tmp_path)
    for page in ("README.md", "docs/python.md", "docs/format.md"):
        exec("\n".join(blocks(page, "python")), {})
    job = subprocess.run(
        [sys.executable, ROOT / "jobs/reindex.py", "demo/config.toml"], capture_output=True, check=True
    )
    assert json.loads(job.stdout)["items"] == 1797

    (tmp_path / "demo" / "pins.csv").write_text("mine")
    assert (command("demo").returncode, (tmp_path / "demo" / "pins.csv").read_text()) == (2, "mine")


def test_every_setting_and_option_is_documented():
    settings, commands = ((ROOT / "docs" / page).read_text() for page in ("configuration.md", "commands.md"))
    for name, field in config.Config.model_fields.items():
        keys = [f"{name}.{key}" for key in getattr(field.annotation, "model_fields", ())] or [name]
        assert [key for key in keys if f"`{key}`" not in settings] == []
    for name, one in main.commands.items():
        words = [f"mtl {name}", *(option for parameter in one.params for option in parameter.opts if option[0] == "-")]
        assert [word for word in words if word not in commands] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_help_loads_no_numerical_library():
    script = "import sys, mtl.cli; print([m for m in ('numpy', 'dask', 'zarr', 'pydantic') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_architecture_page_has_the_linters_layers():
    linted = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("##")[0]
    drawn = [re.findall(r"`(\w+)`", row.split("|")[2]) for row in section.splitlines() if row.startswith("|")][2:]
    assert drawn == [re.findall(r"\w+", layer) for layer in linted]
