import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.spatial.distance import cdist

import mtl
from mtl.evaluation.measures import mean_average_precision
from tests.evaluation.simulated import blobs, write_csv

ROOT = Path(__file__).parents[2]
FEATURES, LABELS = blobs(80)


def job(name, config, *arguments):
    main = runpy.run_path(str(ROOT / "jobs" / f"{name}.py"))["main"]
    result = CliRunner().invoke(main, list(map(str, [ROOT / "configs" / config, *arguments])), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(output, name):
    return [line.strip("| ").split(" | ")[1:] for line in output.splitlines() if line.startswith(f"| {name} ")]


def expected_map(method="correlation-graph", **settings):
    return (
        f"{mean_average_precision(mtl.rerank(FEATURES, metric='manhattan', method=method, **settings)[0], LABELS):.2f}"
    )


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "blobs").mkdir()
    np.save(folder / "points.npy", FEATURES)
    np.save(folder / "distances.npy", cdist(FEATURES, FEATURES, "cityblock"))
    write_csv(folder / "items.csv", "id,label", enumerate(LABELS))
    return tmp_path


def test_tables(data):
    output = job("reranking_tables", "reranking-paper.toml", "--data", data)
    for name in ("blobs/points", "blobs/distances"):
        assert rows(output, name)[0][:3] == ["80", expected_map("none"), expected_map()]


def test_settings(data):
    output = job("reranking_settings", "reranking-paper.toml", "--data", data, "--output", data / "curves.png")
    by_k, by_start = rows(output, "blobs/points")
    assert (by_k[0], by_start[-1]) == (expected_map(k=5), expected_map(start=0.95))
    assert Image.open(data / "curves.png").width > 1000


def test_reranked_neighbours_stay_on_their_moon(tmp_path):
    before, after = map(float, re.findall(r"([\d.]+)%", job("moons", "moons.toml", "--output", tmp_path / "m.png")))
    assert before < 70
    assert after > 99
    assert Image.open(tmp_path / "m.png").width > 1000
