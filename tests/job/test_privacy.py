"""An index leads from no name to a pin, and an erasure leaves nothing of a person. The shop is simulated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

import mtl
from mtl.kernels.lots import mixed
from mtl.model import Texts, lots_of
from mtl.storage import exchange, records
from tests.job.shop import Shop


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
    """Return the files and arrays that hold a name, its hash, or that hash mixed with the seed or an item's."""
    names = sorted({*pins.user, *pins.board})
    hashes = lots_of(Texts.of(names))
    derived = np.r_[hashes, mixed(hashes, 0), mixed(lots_of(Texts.of(ids))[:, None], hashes).ravel()]
    spelled = [name.encode() for name in names]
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


def test_the_search_finds_the_hashes_of_format_2(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "format" / "format-2.zip", tmp_path)
    pins, ids = pd.read_csv(tmp_path / "pins.csv"), pd.read_csv(tmp_path / "items.csv").id
    assert "owner_lots" in names_found(tmp_path / "index.zarr", pins, ids)
