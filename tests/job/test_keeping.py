"""No command destroys a user's file or finished work."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.job import upkeep
from tests.job.shop import During, redone

NONE = {"embed": {"method": "none"}, "rerank": {"method": "none"}}


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_an_export_never_replaces_an_input_however_it_is_named(shop):
    (shop.folder / "pins").mkdir()
    shutil.copy(shop.folder / "pins.csv", shop.folder / "pins" / "1.csv")
    mtl.run(config := shop.config(**NONE))
    config["input"]["pins"] = str(shop.folder / "pins")
    mtl.run(config)
    (shop.folder / "link.npy").symlink_to("features.npy")
    for name in ("features.npy", "pins/../items.csv", "link.npy", "pins/1.csv", "pins/2.csv", "pins.csv"):
        done = call("export", shop.output, shop.folder / name, "--force")
        assert (done.exit_code, "the input" in done.stderr) == (2, True), name
    for sections in ({"output": str(shop.folder / "pins/index")}, {"export": {"path": str(shop.folder / "pins")}}):
        with pytest.raises(mtl.InputError, match="the input"):
            mtl.run(config | sections)
    assert [path.name for path in (shop.folder / "pins").iterdir()] == ["1.csv"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npy", "a.txt", "a.html"])
def test_only_an_earlier_output_is_replaced_and_it_keeps_its_mode_and_link(shop, name):
    mtl.run(shop.config(**NONE))
    file, link = shop.folder / name, shop.folder / f"link-{name}"
    link.symlink_to(name)
    arguments = ("report", shop.output, "--output", link) if "html" in name else ("export", shop.output, link)
    file.write_text("mine")
    file.chmod(0o640)
    assert (call(*arguments).exit_code, file.read_text()) == (2, "mine")
    assert (call(*arguments, "--force").exit_code, call(*arguments).exit_code) == (0, 0)
    assert (file.stat().st_mode & 0o777, file.stat().st_size > 1000, link.is_symlink()) == (0o640, True, True)


def test_pruning_leaves_what_mtl_did_not_write(shop):
    sections = NONE | {"export": {"path": str(shop.folder / "related")}, "retention": {"versions": 1, "hours": 0}}
    mtl.run(shop.config(**sections))
    (first,) = shop.folder.glob("related/v1-*")
    mine = [first / "notes.txt", shop.folder / "related/.mtl-notes", *(shop.output / n for n in ("stages/a", ".mtl-a"))]
    for path in mine:
        path.write_text("mine")
    (shop.folder / "related/manifest.json").chmod(0o604)
    mtl.run(shop.config(**sections, seed=1))
    assert all(map(Path.exists, mine)) and list(first.iterdir()) == mine[:1]
    assert (shop.folder / "related/manifest.json").stat().st_mode & 0o777 == 0o604


def test_bad_input_keeps_the_work_of_this_run_and_of_an_interrupted_one(shop):
    def fail():
        raise OSError("the network is down")

    with pytest.raises(OSError, match="network"):
        mtl.run(shop.config(), progress=During("rerank", fail))
    for wrong in range(5):
        (shop.folder / "pins.csv").write_text(f"nonsense\n{wrong}\n")
        with pytest.raises(mtl.InputError):
            mtl.run(shop.config())
    shop.write_pins()
    assert not {"ingest", "fit", "neighbors"} & redone(mtl.run(shop.config()))


def test_a_schedule_that_keeps_failing_does_not_fill_the_disk(shop):
    mtl.run(shop.config(**NONE))
    for day in range(6):
        np.save(shop.folder / "features.npy", np.roll(shop.features, day + 1, axis=0))
        with pytest.raises(mtl.InputError, match="--allow-change"):
            mtl.run(shop.config(**NONE))
    assert (len(list(shop.output.glob("stages/ingest-*"))), upkeep.verify(str(shop.output))) == (1 + 3, [])


@pytest.mark.parametrize("place", ["filecache::memory://out", "simplecache::memory://out"])
def test_a_store_without_atomic_writes_is_refused(shop, place):
    for sections in ({"output": place}, {"export": {"path": place}}):
        with pytest.raises(mtl.InputError, match="atomic writes"):
            mtl.run(shop.config() | sections)
    assert not shop.output.exists()
