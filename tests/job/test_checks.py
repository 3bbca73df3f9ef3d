"""Accidents upstream leave the live version in place, and ordinary days pass."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.job import manifest, upkeep
from tests.job.shop import contents, redone

ROWS = np.arange(700)
RULES = {"eligible": ROWS % 4 > 0, "group": ROWS // 2}


def plain(shop, pins=False, **sections):
    config = shop.config(embed={"method": "none"}, **sections)
    if not pins:
        del config["input"]["pins"]
    return config


def refused(config, flag, match=""):
    before = contents(config["output"])
    with pytest.raises(mtl.InputError, match=f"{match}.*pass --{flag.replace('_', '-')}$"):
        mtl.run(config)
    assert contents(config["output"]) == before
    result = mtl.run(config, **{flag: True})
    assert (result["published"], redone(result)) == (True, {"publish"})


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (RULES | {"eligible": ROWS < 0}, "0 eligible items, down from 525"),
        (RULES | {"eligible": ~RULES["eligible"]}, "175 eligible items"),
        (RULES | {"group": ROWS % 3}, "rows in the top tens"),
        ({"group": RULES["group"]}, "'eligible' is gone"),
        (RULES | {"group": [""] * 700}, "'group' is gone or empty"),
    ],
)
def test_a_broken_feed_needs_allow_shrink(shop, columns, cause):
    shop.write_items(**RULES)
    mtl.run(plain(shop))
    shop.write_items(**columns)
    refused(plain(shop), "allow_shrink", cause)


def test_a_slow_decline_adds_up_until_it_is_allowed(shop):
    for count in (700, 600, 500):
        shop.write_items(eligible=count > ROWS)
        mtl.run(plain(shop))
    shop.write_items(eligible=ROWS < 450)
    refused(plain(shop), "allow_shrink", "450 eligible items, down from 700")
    shop.write_items(eligible=ROWS < 400)
    assert mtl.run(plain(shop))["published"]


@pytest.mark.parametrize("pins", [False, True])
def test_rows_shuffled_against_their_ids_need_allow_change(shop, pins):
    mtl.run(config := shop.config() if pins else plain(shop))
    np.save(shop.folder / "dated.npy", shop.features[::-1])
    config["input"]["features"] = str(shop.folder / "dated.npy")
    refused(config, "allow_change", r"dated\.npy: \d+% of")


def test_ids_in_another_form_need_allow_change(shop):
    mtl.run(plain(shop))
    shop.write_items(id=[name.upper() for name in shop.ids])
    refused(plain(shop), "allow_change", "100% of")


def test_growth_new_settings_first_pins_and_an_upgrade_pass(shop, monkeypatch):
    shop.write_items(slice(100))
    mtl.run(plain(shop))
    shop.write_items()
    assert mtl.run(plain(shop))["top_ten_change"] > 0.8
    config = plain(shop, neighbors={"size": 40, "metric": "cosine"})
    for change in ("settings", "pins", "mtl"):
        shop.features = np.roll(shop.features, 1, axis=0)
        shop.write_items()
        if change == "pins":
            config["input"]["pins"] = str(shop.folder / "pins.csv")
        if change == "mtl":
            monkeypatch.setattr(manifest, "shaping", lambda *_: {"mtl": "later"})
        assert mtl.run(config)["published"]


def test_more_pins_pass_however_the_lists_move_and_other_pins_do_not(shop, monkeypatch):
    monkeypatch.setattr("mtl.job.checks.MOST_REPLACED", 0)
    shop.write_items(slice(20, None))
    mtl.run(shop.config())
    shop.write_pins(boards=155)
    assert mtl.run(shop.config())["top_ten_change"] > 0
    shop.write_items()
    shop.write_pins(boards=160)
    assert mtl.run(shop.config())["top_ten_change"] > 0
    shop.ids = shop.ids[1:] + shop.ids[:1]
    shop.write_pins(boards=160)
    refused(shop.config(), "allow_change", r"pins\.csv")


def test_the_figures_are_those_of_queries(shop):
    shop.write_items(eligible=ROWS % 80 == 0)
    result, index = mtl.run(plain(shop)), mtl.open_index(shop.output)
    lengths = np.array([len(index.query(item)) for item in index.ids])
    short, empty = (lengths < 10).sum(), (lengths == 0).sum()
    expected = {"eligible": 9, "blocked": 0, "rows": lengths.sum(), "short_lists": short, "empty_lists": empty}
    status = json.loads(CliRunner().invoke(main, ["status", str(shop.output), "--json"]).stdout)
    assert result["served"] == status["versions"][0]["served"] == expected
    assert f"{lengths.sum():,}" in CliRunner().invoke(main, ["status", str(shop.output)]).stdout


def test_rollback_never_returns_to_a_rejected_version_nor_does_a_run(shop):
    output, keep = str(shop.output), {"retention": {"versions": 2, "hours": 0}}
    good = contents(mtl.run(plain(shop, **keep))["output"])
    for k in (8, 9):
        mtl.run(plain(shop, rerank={"k": k}, **keep))
        assert (upkeep.rollback(output), contents(output)) == (1, good)
    with pytest.raises(mtl.InputError, match="no version before"):
        upkeep.rollback(output)
    assert [one["rejected"] for one in upkeep.status(output)["versions"]] == [False, True]
    assert (upkeep.rollback(output, 3), upkeep.rollback(output)) == (3, 1)
    refused(plain(shop, rerank={"k": 8}, **keep), "allow_change", "version 2, which was rolled back")


def test_a_new_rule_excuses_what_it_hides_and_not_shuffled_rows(shop):
    mtl.run(plain(shop))
    shop.write_items(aisle=ROWS % 30)
    (shop.folder / "blocked.csv").write_text(f"item,neighbor\n{shop.ids[0]},{shop.ids[1]}\n")
    config = plain(shop)
    config["input"]["columns"] = {"scope": "aisle"}
    assert mtl.run(config)["top_ten_change"] > 0.8
    np.save(shop.folder / "features.npy", shop.features[::-1])
    config["input"]["blocked"] = str(shop.folder / "blocked.csv")
    refused(config, "allow_change", "rows no longer match")


def test_a_forgotten_column_name_does_not_show_sold_out_items(shop):
    shop.write_items(stocked=RULES["eligible"])
    config = plain(shop)
    config["input"]["columns"] = {"eligible": "stocked"}
    mtl.run(config)
    refused(plain(shop), "allow_shrink", "'eligible' is gone")
