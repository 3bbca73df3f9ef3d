import csv
import hashlib
import os
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mtl
from mtl import config
from mtl.cli.describe import describe as command
from mtl.descriptors import collection
from mtl.descriptors.images import open_image
from mtl.descriptors.registry import BUILT_IN
from mtl.errors import InputError
from mtl.runtime.runner import open_runner


@pytest.fixture
def photos(tmp_path):
    """Image number i is filled with quantised colour i."""
    for number in range(40):
        path = tmp_path / "photos" / ("even", "odd")[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(64 * int(level) for level in np.unravel_index(number, (4, 4, 4)))).save(path)
    return tmp_path / "photos"


def describe(source, name, output, **cluster):
    with open_runner(config.Cluster(**cluster)) as runner:
        return collection.describe_collection(source, name, output, runner)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("zipped", [False, True])
def test_rows_stay_aligned_around_unreadable_files(tmp_path, photos, zipped, monkeypatch, caplog):
    monkeypatch.setattr(collection, "IMAGES_IN_MEMORY", 18)
    for name in ("even/0.png", "odd/21.png"):
        (photos / name).write_bytes(b"damaged")
    if zipped:
        photos = tmp_path / shutil.make_archive(tmp_path / "all", "zip", tmp_path, "photos")
    result = describe(photos, "gch", tmp_path / "out")
    items, features = rows(tmp_path / "out/items.csv"), np.load(tmp_path / "out/features.npy")
    assert (result.images, len(result.skipped), features.shape) == (38, 2, (38, 64))
    for item, colour in zip(items, features.argmax(axis=1), strict=True):
        assert item["label"] == ("even", "odd")[colour % 2]
        assert item["id"].endswith(f"/{colour}.png")
        assert BUILT_IN["gch"].compute(open_image(item["image"])).argmax() == colour
    assert [row["id"].removeprefix("photos/") for row in rows(tmp_path / "out/skipped.csv")] == [
        "even/0.png",
        "odd/21.png",
    ]
    assert "odd/21.png': not an image" in caplog.text


def test_worker_processes_write_the_same_bytes_as_threads(tmp_path, photos):
    Image.effect_mandelbrot((90, 70), (-2, -1, 1, 1), 50).save(photos / "odd/1.png")
    describe(photos, "gist", tmp_path / "threads")
    describe(photos, "gist", tmp_path / "processes", workers=1)
    assert contents(tmp_path / "threads") == contents(tmp_path / "processes")


def test_a_failure_leaves_earlier_outputs_as_they_were(tmp_path, photos):
    describe(photos, "gch", tmp_path / "out")
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match="none of its 40 images"):
        describe(photos, "shape", tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_the_config_follows_the_descriptor_until_it_is_edited(tmp_path, photos, caplog):
    path = tmp_path / "out/config.toml"
    for name, metric in (("bic", "manhattan"), ("gist", "euclidean")):
        describe(photos / "odd", name, path.parent)
        assert config.load(path).neighbors.metric == (metric,)
    path.write_text("# mine")
    describe(photos / "odd", "bic", path.parent)
    assert path.read_text() == "# mine"
    assert 'should be "manhattan"' in caplog.text
    assert list(rows(path.parent / "items.csv")[0]) == ["id", "image"]


def test_awkward_names_stay_text(tmp_path, photos):
    (photos / "even").rename(photos / "=1+1")
    (photos / "odd/1.png").rename(photos / 'odd/a,"é".png')
    (photos / "odd/3.png").rename(photos / os.fsdecode(b"odd/\xff.png"))
    result = describe(photos, "gch", tmp_path / "out")
    labels = {item["id"]: item["label"] for item in rows(tmp_path / "out/items.csv")}
    assert (labels["./=1+1/0.png"], labels['odd/a,"é".png']) == ("./=1+1", "odd")
    assert list(result.skipped.values()) == ["its name is not UTF-8"]


def test_an_unknown_descriptor_lists_the_known(tmp_path, photos):
    with pytest.raises(InputError, match="unknown descriptor 'gits': use gist, gch"):
        describe(photos, "gits", tmp_path / "out")


def test_the_command_reports_its_work_and_its_config_builds_an_index(tmp_path, photos):
    (photos / "odd/1.png").write_bytes(b"")
    shutil.copy(photos / "even/8.png", photos / "odd/copy.png")
    result = CliRunner().invoke(command, [str(photos), "--descriptor", "bic", "--output", str(tmp_path / "out")])
    for line in ("40 images, 128 values each", "1 skipped", "metric: manhattan"):
        assert line in result.stdout
    mtl.run(tmp_path / "out/config.toml")
    assert mtl.open_index(tmp_path / "out/index.zarr").query("odd/copy.png", top=1)[0][0] == "even/8.png"


def test_a_description_by_the_first_release_is_replaced_and_files_keep_their_mode(tmp_path, photos):
    describe(photos, "gch", out := tmp_path / "out")
    (out / ".described").write_text(hashlib.sha256((out / "items.csv").read_bytes()).hexdigest())
    (out / "descriptor.json").unlink()  # that release wrote none
    for path in out.glob("[!.]*"):
        path.chmod(0o640)
    assert describe(photos, "bic", out).dimensions == np.load(out / "features.npy").shape[1] == 128
    assert {path.stat().st_mode & 0o777 for path in out.glob("[!.]*") if path.suffix != ".json"} == {0o640}


def test_users_own_or_edited_files_are_never_replaced(tmp_path, photos):
    describe(photos / "odd", "bic", tmp_path / "edited")
    describe(photos / "odd", "bic", tmp_path / "replaced")
    for path in (tmp_path / "edited/items.csv", tmp_path / "replaced/features.npy", tmp_path / "own/features.npy"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        with pytest.raises(InputError, match=f"{path.name}: is not as `mtl describe` wrote it"):
            describe(photos / "odd", "bic", path.parent)
        assert path.read_text() == "mine"
