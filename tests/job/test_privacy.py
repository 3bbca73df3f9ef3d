"""An index leads from no name to a pin, and an erasure leaves nothing of a person. The shop is simulated."""

import errno
import os
import shutil
import signal
import sys
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.job import upkeep
from mtl.kernels.lots import mixed
from mtl.model import Texts, lots_of
from mtl.storage import exchange, records
from mtl.storage.folder import Folder
from mtl.storage.versions import IndexStore
from tests.job.shop import Shop, die, in_process

PERSON = "person-u7"
KEEP_ALL = {"versions": 9, "hours": 1000}
on_s3 = pytest.mark.skipif("MTL_TEST_BUCKET" not in os.environ, reason="needs an S3 server")


@pytest.fixture
def shop(tmp_path):
    """A shop with rules and long names, so that every table of users is stored and no name turns up by chance."""
    shop = Shop(tmp_path, 200)
    shop.write_items(eligible=np.arange(200) % 4 > 0)
    pins = read_pins(shop)
    write_pins(shop, pins.assign(user="person-" + pins.user, board="basket-" + pins.board))
    return shop


def read_pins(shop):
    return pd.read_csv(shop.folder / "pins.csv")


def write_pins(shop, pins):
    pins.to_csv(shop.folder / "pins.csv", index=False)


def names_found(folder, pins, ids):
    return hashes_found(folder, pins, ids, words=[name.encode() for name in {*pins.user, *pins.board}])


def hashes_found(folder, pins, ids, words=()):
    """Return the files and arrays that hold one of `words`, a name's hash, or that mixed with the seed or an item's."""
    names = sorted({*pins.user, *pins.board})
    hashes = lots_of(Texts.of(names))
    derived = np.r_[hashes, mixed(hashes, 0), mixed(lots_of(Texts.of(ids))[:, None], hashes).ravel()]
    spelled = list(words)
    spelled += [form for one in hashes for form in (one.tobytes(), b"%d" % one, b"%016x" % one)]
    found = []
    for path in filter(Path.is_file, folder.rglob("*")):
        content = path.read_bytes()
        if path.name == "zarr.json" and b'"array"' in content:
            values = zarr.open_array(path.parent, mode="r")[:]
            content = values.tobytes()
            if values.itemsize == 8 and np.isin(values.view(np.uint64), derived).any():
                found.append(path.parent.name)
        if any(form in content for form in spelled):
            found.append(path.parent.name)
    return found


def test_no_name_or_hash_of_one_is_stored_and_other_names_give_the_same_arrays(shop):
    pins = read_pins(shop)
    first = mtl.open_index(mtl.run(shop.config())["output"])
    assert first.manifest["data"]["counter"] and first.manifest["data"]["pin_sample"]
    assert names_found(shop.output, pins, shop.ids) == []

    write_pins(shop, pins.assign(user=pins.user.str[::-1], board=pins.board.str[::-1]))
    second = mtl.open_index(mtl.run(shop.config("other.zarr"))["output"])
    one, other = (list(records.tables_in(index.manifest["data"], index.store.root)) for index in (first, second))
    assert records.fingerprint(one) == records.fingerprint(other)


def test_a_failed_reading_leaves_no_names(shop, monkeypatch):
    mtl.run(shop.config(embed={"method": "none"}, rerank={"method": "none"}))
    pins = read_pins(shop)
    write_pins(shop, pd.concat([pins, pins[:1].assign(user="someone-else")]))
    monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", 2**13)  # so that the rows are written to the scratch
    with pytest.raises(mtl.InputError, match="appears under the users"):
        mtl.run(shop.config())
    assert names_found(shop.output, pins, shop.ids) == []


def remove_person(shop):
    pins = read_pins(shop)
    write_pins(shop, pins[pins.user != PERSON])


def data_under(*locations):
    """Return the content of every file but the JSON, which holds no rows, and the lock."""
    found = set()
    for location in locations:
        fs, path = Folder.at(str(location)).locate()
        names = (
            name for name in fs.find(path) if not name.endswith((".json", "/lock", "/")) and "/leases/" not in name
        )
        found |= {fs.cat_file(name) for name in names}
    return found


def stages_in(store):
    """Those with any bytes, since an object store may go on listing an emptied folder for a while."""
    stages = store.root / "stages"
    return [name for name in stages.names() if (stages / name).size()]


def assert_like_a_first_build(shop, output, exports):
    """Nothing is left that an index which never met the person would not hold."""
    clean = shop.config(f"clean-{uuid.uuid4().hex}", export={"path": str(shop.folder / uuid.uuid4().hex)})
    mtl.run(clean)
    assert data_under(output) == data_under(clean["output"])
    for export in exports:
        assert data_under(export) == data_under(clean["export"]["path"])
    store, clean_store = IndexStore.open(output), IndexStore.open(clean["output"])
    assert len((store.root / "versions").names()) == 1
    assert stages_in(store) == stages_in(clean_store)
    assert (store.root / "attachments").names() == ["rejected.json"]
    assert not any(store.attachment("rejected").values())
    assert upkeep.verify(output) == []


@pytest.mark.parametrize("store", ["disk", pytest.param("s3", marks=on_s3)])
def test_an_erasure_leaves_only_what_a_first_build_would_hold(shop, store):
    root = str(shop.folder)
    if store == "s3":
        fsspec.filesystem("s3").mkdirs(os.environ["MTL_TEST_BUCKET"], exist_ok=True)
        root = f"s3://{os.environ['MTL_TEST_BUCKET']}/{uuid.uuid4().hex}"
    output, exports = f"{root}/index.zarr", [f"{root}/former", f"{root}/related"]
    former, config = (shop.config(output, retention=KEEP_ALL, export={"path": path}) for path in exports)
    pins = read_pins(shop)

    # A version that is exported elsewhere, one that is rolled back for its pins, and a refresh without the person.
    write_pins(shop, pins[:-20])
    mtl.run(former)
    write_pins(shop, pins)
    mtl.run(config, refresh=True)
    upkeep.rollback(output)
    assert any(IndexStore.open(output).attachment("rejected").values())
    write_pins(shop, pins[:-20])
    remove_person(shop)
    mtl.run(config, refresh=True)
    IndexStore.open(output).attach("compare", {"result": "learned from the pins"})

    mtl.run(config, refresh=True, erase=True)
    assert_like_a_first_build(shop, output, exports)


def test_a_refused_erasure_raises_and_a_repeat_removes_its_attempt(shop):
    mtl.run(shop.config(retention=KEEP_ALL))
    pins = read_pins(shop)
    write_pins(shop, pins[pins.user == PERSON])
    with pytest.raises(mtl.InputError, match="allow-shrink"):
        mtl.run(shop.config(), erase=True)
    write_pins(shop, pins[pins.user != PERSON])
    mtl.run(shop.config(retention=KEEP_ALL), erase=True)
    assert_like_a_first_build(shop, str(shop.output), [])


def erase_and_die(config):
    """Die on the first removal of an old stage, when the old version is already forgotten."""

    def watch(event, arguments):
        if event == "shutil.rmtree" and Path(arguments[0]).parent.name == "stages":
            die()

    sys.addaudithook(watch)
    mtl.run(config, erase=True)


def test_an_erasure_that_is_killed_or_cannot_remove_a_stage_is_finished_by_a_repeat(shop, monkeypatch):
    export = str(shop.folder / "related")
    config = shop.config(retention=KEEP_ALL, export={"path": export})
    mtl.run(config)
    remove_person(shop)
    assert in_process(erase_and_die, config) == -signal.SIGKILL

    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patched:
        patched.setattr(shutil, "rmtree", refuse)
        with pytest.raises(mtl.MtlError, match=r"erasure is incomplete: could not remove .*Permission denied"):
            mtl.run(config, erase=True)
    mtl.run(config, erase=True)
    assert_like_a_first_build(shop, str(shop.output), [export])


@pytest.mark.parametrize("number", [1, 2])
def test_the_command_erases_versions_of_earlier_formats(tmp_path, number):
    shutil.unpack_archive(Path(__file__).parents[1] / "format" / f"format-{number}.zip", tmp_path)
    pins, ids = pd.read_csv(tmp_path / "pins.csv"), pd.read_csv(tmp_path / "items.csv").id
    pins[pins.user != "u7"].to_csv(tmp_path / "pins.csv", index=False)
    stages = tmp_path / "index.zarr" / "stages"
    old_stages = set(stages.glob("*-*"))
    assert bool(hashes_found(tmp_path / "index.zarr", pins, ids)) == (number == 2)

    done = CliRunner().invoke(main, ["run", str(tmp_path / "config.toml"), "--erase", "--refresh"])
    assert done.exit_code == 0, done.output
    assert os.listdir(tmp_path / "index.zarr" / "versions") == ["3.json"]
    assert not old_stages & set(stages.iterdir())
    assert hashes_found(tmp_path / "index.zarr", pins, ids) == []
