import hashlib
import json
import time

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.job import upkeep
from mtl.storage.schema import FORMAT
from tests.job.shop import During, contents, redone


def test_nothing_changed_means_nothing_redone(shop):
    mtl.run(shop.config())
    shop.write_items()
    again = mtl.run(shop.config())
    assert (redone(again), again["version"]) == (set(), 1)


def test_an_index_records_its_settings_and_inputs(shop):
    mtl.run(shop.config())
    found = upkeep.status(str(shop.output))
    (version,) = found["versions"]
    assert (found["format"], version["settings"]["neighbors"]["size"]) == (FORMAT, 40)
    assert version["inputs"]["pins"][0]["sha256"] == hashlib.sha256((shop.folder / "pins.csv").read_bytes()).hexdigest()


def test_new_pins_skip_feature_ingest_and_equal_a_fresh_build(shop):
    mtl.run(shop.config())
    shop.write_pins(boards=170)
    result = mtl.run(shop.config())
    assert {"pins", "fit", "neighbors"} <= redone(result)
    assert "ingest" not in redone(result)
    assert contents(shop.output) == shop.fresh()
    assert upkeep.status(str(shop.output))["versions"][-1]["changed"] == ["input.pins"]


def test_pins_in_another_order_redo_only_their_reading(shop):
    before = contents(mtl.run(shop.config())["output"])
    shop.write_pins(shuffle=5)
    result = mtl.run(shop.config())
    assert (redone(result), contents(shop.output), result["top_ten_change"]) == ({"pins", "publish"}, before, 0)


def test_a_rerank_setting_skips_everything_up_to_the_neighbours(shop):
    mtl.run(shop.config(rerank={"method": "none"}))
    result = mtl.run(shop.config(rerank={"method": "correlation-graph", "k": 9}))
    assert redone(result) == {"graph", "components", "rerank", "publish"}
    assert result["top_ten_change"] > 0


def test_items_may_be_added_removed_and_reordered(shop):
    shop.write_items(slice(0, 600))
    mtl.run(shop.config())
    rows = np.random.default_rng(0).permutation(np.arange(50, 700))
    shop.write_items(rows)
    mtl.run(shop.config())
    assert contents(shop.output) == shop.fresh()
    assert mtl.open_index(shop.output).ids == [shop.ids[row] for row in rows]


def test_refresh_keeps_the_projection_and_applies_new_pins_and_items(shop):
    def components():
        return mtl.open_index(shop.output).built.projections[0].components[:].tobytes()

    shop.write_items(slice(0, 690))
    mtl.run(shop.config(retention={"versions": 1, "hours": 0}))
    learned = components()
    shop.write_pins(boards=155)
    result = mtl.run(shop.config(retention={"versions": 1, "hours": 0}), refresh=True)
    assert redone(result) == {"pins", "check-fit", "blend", "baskets", "publish"}
    assert result["top_ten_change"] > 0
    shop.write_items()
    mtl.run(shop.config(), refresh=True)
    assert (components(), len(mtl.open_index(shop.output).query(shop.ids[-1]))) == (learned, 10)
    mtl.run(shop.config())
    assert contents(shop.output) == shop.fresh()


def test_refresh_drops_a_projection_learned_under_another_min_users(shop):
    mtl.run(shop.config())
    result = mtl.run(shop.config(rerank={"min_users": 3}), refresh=True)
    assert "check-fit" not in {stage["name"] for stage in result["stages"]}


def test_refresh_refits_once_the_projection_is_clearly_stale(shop):
    mtl.run(shop.config(embed={"method": "lfda-side", "dimensions": 2}))
    shop.features = np.ascontiguousarray(shop.features[:, ::-1])
    shop.write_items()
    config = shop.config(embed={"method": "lfda-side", "dimensions": 2})
    assert "fit" in redone(mtl.run(config, refresh=True, allow_change=True))


@pytest.mark.parametrize(
    "collapse",
    [
        lambda shop: shop.write_pins(boards=0),
        lambda shop: shop.write_pins(boards=75),
        lambda shop: shop.write_items(slice(300)),
    ],
)
def test_collapsed_input_leaves_the_live_version(shop, collapse):
    config = shop.config(embed={"method": "none"})
    before = contents(mtl.run(config)["output"])
    collapse(shop)
    with pytest.raises(mtl.InputError, match="--allow-shrink"):
        mtl.run(config)
    assert contents(shop.output) == before
    assert mtl.run(config, allow_shrink=True)["version"] == 2


def test_pins_that_arrive_during_a_run_wait_for_the_next(shop):
    expected = shop.fresh()
    mtl.run(shop.config(), progress=During("neighbors", lambda: shop.write_pins(boards=160)))
    assert contents(shop.output) == expected
    assert mtl.run(shop.config())["published"]


def test_a_reader_keeps_its_version_through_many_runs(shop):
    mtl.run(shop.config())
    reader, expected = mtl.open_index(shop.output), shop.fresh()
    for boards in range(151, 156):
        shop.write_pins(boards)
        mtl.run(shop.config())
    assert (reader.version, contents(reader)) == (1, expected)


def test_disk_use_is_bounded_over_months(shop, monkeypatch):
    sizes, now = [], time.time()
    for week in range(8):
        monkeypatch.setattr(time, "time", lambda week=week: now + week * 7 * 86400)
        shop.write_pins(150 + week)
        mtl.run(shop.config())
        sizes.append(upkeep.status(str(shop.output))["bytes"])
    assert [one["version"] for one in upkeep.status(str(shop.output))["versions"]] == [6, 7, 8]
    assert max(sizes) < 3.1 * sizes[0]


def test_status_rollback_prune_and_verify(shop):
    def call(*arguments):
        return CliRunner().invoke(main, [arguments[0], str(shop.output), *arguments[1:]])

    first = contents(mtl.run(shop.config())["output"])
    assert call("rollback").exit_code == 2
    mtl.run(shop.config(rerank={"method": "none"}))
    assert "rerank.method" in call("status").stdout
    assert call("rollback").exit_code == 0
    assert contents(shop.output) == first
    assert call("prune").stdout == "no version to remove\n"
    assert call("prune", "--keep", "1").stdout == "removed versions 2\n"
    assert json.loads(call("verify", "--json").stdout) == {"ok": True, "faults": []}
    assert contents(shop.output) == first
    assert mtl.run(shop.config(rerank={"method": "none"}), allow_change=True)["version"] == 3


def test_a_half_copied_items_file_is_noticed_where_features_carry_ids(shop):
    np.savez(shop.folder / "features.npz", features=shop.features, ids=shop.ids)
    config = shop.config(embed={"method": "none"})
    config["input"]["features"] = str(shop.folder / "features.npz")
    mtl.run(config)
    shop.write_items(slice(100))
    with pytest.raises(mtl.InputError, match=r"items\.csv: gives 100 items with a label"):
        mtl.run(config)


def test_a_lost_pointer_keeps_the_guard_and_the_history(shop):
    for method in ("none", "auto"):
        mtl.run(shop.config(rerank={"method": method}))
    (shop.output / "current.json").unlink()
    shop.write_pins(boards=20)
    with pytest.raises(mtl.InputError, match="--allow-shrink"):
        mtl.run(shop.config())
    shop.write_pins()
    mtl.run(shop.config())
    assert [one["version"] for one in upkeep.status(str(shop.output))["versions"]] == [1, 2, 3]


def test_a_trial_run_cannot_replace_what_another_index_serves(shop):
    export = {"path": str(shop.folder / "related")}
    mtl.run(shop.config(export=export))
    served = (shop.folder / "related" / "manifest.json").read_text()
    with pytest.raises(mtl.InputError, match="serves the index"):
        mtl.run(shop.config("trial.zarr", export=export, rerank={"method": "none"}))
    assert (shop.folder / "related" / "manifest.json").read_text() == served
