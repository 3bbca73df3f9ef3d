"""Several shelves in one index, on the simulated shop."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.config import Export, load
from mtl.exports.hand_off import hand_off
from mtl.job import upkeep
from mtl.job.plan import dry_run
from mtl.runtime.memory import PROCESS_BYTES, Budget
from mtl.runtime.progress import Progress
from mtl.runtime.runner import Runner
from mtl.storage import chunk_cache
from tests.job.shop import Shop, redone

SHELVES = ["similar", "related", "together"]


def config_of(shop, shelf=SHELVES, output="index.zarr", **sections):
    return shop.config(output, embed={}, rerank={"shelf": shelf}, **sections)


def call(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def noisy_shop(folder):
    """Noise in further columns, so that `related` gains from a projection."""
    shop = Shop(folder)
    shop.features = np.hstack([shop.features, 3 * np.random.default_rng(2).normal(size=(700, 12))])
    shop.write_items(eligible=np.arange(700) % 4 > 0)
    shop.write_pins(boards=600)
    return shop


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = noisy_shop(tmp_path_factory.mktemp("shelves"))
    result = mtl.run(config_of(shop, export={"path": str(shop.folder / "served"), "top": 5}))
    return shop, mtl.open_index(shop.output), result


@pytest.mark.parametrize("shelf", SHELVES)
def test_a_shelf_answers_as_an_index_of_it_alone(built, shelf, tmp_path):
    shop, index, result = built
    result_alone = mtl.run(config_of(shop, shelf, shelf))
    alone = mtl.open_index(result_alone["output"])
    item, basket, new = shop.ids[1], shop.ids[:3], shop.features[:3] + 0.1
    assert index.query(item, shelf=shelf) == alone.query(item)
    assert index.query(basket, shelf=shelf) == alone.query(basket)
    assert index.search(new, ids=True, shelf=shelf) == alone.search(new, ids=True)
    assert index.to_arrow(10, shelf=shelf).equals(alone.to_arrow(10))
    assert index.on_shelf(shelf).to_arrow(10).equals(alone.to_arrow(10))
    assert result["shelves"][shelf] == result_alone["shelves"][shelf]
    for command, *arguments in ("query", item, "--json"), ("explain", item, alone.query(item)[3][0]):
        assert call(command, shop.output, *arguments, "--shelf", shelf) == call(command, alone.store.root, *arguments)
    for ending in "csv", "parquet", "npy", "txt":
        call("export", shop.output, tmp_path / f"one.{ending}", "--shelf", shelf)
        call("export", alone.store.root, tmp_path / f"alone.{ending}")
        assert (tmp_path / f"one.{ending}").read_bytes() == (tmp_path / f"alone.{ending}").read_bytes()


def test_the_first_shelf_is_the_default_and_an_unknown_one_is_refused(built):
    shop, index, _ = built
    lists = [index.query(shop.ids[0], shelf=shelf) for shelf in (None, *SHELVES)]
    assert lists[0] == lists[1] != lists[2] != lists[3]
    with pytest.raises(mtl.InputError, match="has no shelf 'other', only similar, related, together"):
        index.to_arrow(shelf="other")
    with pytest.raises(mtl.InputError, match="takes one shelf"):
        mtl.rerank(shop.features, shelf=SHELVES)


def test_every_export_holds_all_shelves(built, tmp_path):
    shop, index, _ = built
    frames = [index.to_arrow(5, shelf=shelf).to_pandas().assign(shelf=shelf) for shelf in SHELVES]
    expected = pd.concat(frames, ignore_index=True)
    for ending in ["csv", "parquet", "npy", "txt"] * 2:  # the second time, it must know the file as its own
        call("export", shop.output, tmp_path / f"all.{ending}", "--top", 5)
    tables = index.to_arrow(5).to_pandas(), pd.read_parquet(tmp_path / "all.parquet"), pd.read_csv(tmp_path / "all.csv")
    for table in tables:
        pd.testing.assert_frame_equal(table, expected, check_dtype=False)
    numbers = np.load(tmp_path / "all.npy")
    np.testing.assert_array_equal(numbers[:, :, 1:], [one.shown(slice(None), 5)[0] for one in index.each_shelf()])
    lines = np.loadtxt(tmp_path / "all.txt", str)
    assert lines[:, 0].tolist() == np.repeat(SHELVES, 700).tolist()
    np.testing.assert_array_equal(lines[:, 1:].astype(int), np.vstack(numbers))


def test_the_hand_off_has_parts_for_each_shelf(built, tmp_path, monkeypatch):
    shop, index, _ = built
    # Again in small parts, whose ids are too many for the cache and so are sorted by part.
    monkeypatch.setattr("mtl.exports.hand_off.PART_ENTRIES", 1000)
    hand_off(index, Export(path=tmp_path, top=5), Runner(Budget(PROCESS_BYTES + 20_000, 1), Progress()))
    for folder in shop.folder / "served", tmp_path:
        parts = json.loads((folder / "manifest.json").read_text())["parts"]
        for shelf in SHELVES:
            table = pq.read_table([folder / part["path"] for part in parts if part["shelf"] == shelf])
            assert set(table["shelf"].to_pylist()) == {shelf}
            assert table.drop_columns("shelf").sort_by("item").equals(index.to_arrow(5, shelf=shelf).sort_by("item"))


def test_status_and_the_plan_know_every_shelf(built):
    shop, _, result = built
    assert [line.split()[-3:] for line in call("status", shop.output).splitlines()[2:]] == [["7,000", "0", "0"]] * 3
    assert list(result["shelves"]) == SHELVES
    planned = dry_run(load(config_of(shop)))["disk"]
    assert planned == pytest.approx(upkeep.status(result["output"])["bytes"], rel=0.3)


def test_upkeep_covers_a_shelf_that_is_not_the_first(tmp_path):
    shop = noisy_shop(tmp_path)
    mtl.run(config_of(shop, ["similar"]))
    mtl.run(config := config_of(shop, ["similar", "related"]))
    learned = mtl.open_index(shop.output).on_shelf("related").built.projections
    assert learned[0].components is not None

    upkeep.rollback(config["output"])
    with pytest.raises(mtl.InputError, match="rolled back"):
        mtl.run(config)
    mtl.run(config, allow_change=True)

    shop.write_pins(boards=610)
    assert "fit" not in redone(mtl.run(config, refresh=True))
    upkeep.prune(config["output"], keep=1)
    assert upkeep.verify(config["output"]) == []
    next((shop.output / mtl.open_index(shop.output).on_shelf("related").lists.scores.path).glob("c*")).unlink()
    chunk_cache.clear()
    assert len(upkeep.verify(config["output"])) == 1


def test_without_pins_the_shelves_are_alike(shop):
    config = config_of(shop)
    del config["input"]["pins"]
    assert dry_run(load(config))["disk"] == dry_run(load(config | {"rerank": {}}))["disk"]
    index = mtl.open_index(mtl.run(config)["output"])
    assert index.query(shop.ids[0], shelf="together") == index.query(shop.ids[0])
    assert len(index.to_arrow(2)) == 3 * 2 * 700


def test_a_shelf_may_be_dropped_but_lost_content_is_refused(shop):
    config = config_of(shop)
    del config["input"]["pins"]
    mtl.run(config)
    assert mtl.run(config | {"rerank": {"shelf": ["together", "related"]}})["published"]
    shop.features[:140] = 0
    shop.write_items()
    with pytest.raises(mtl.InputError, match="nearest neighbours are now far apart"):
        mtl.run(config | {"rerank": {"shelf": ["together", "related"]}})
