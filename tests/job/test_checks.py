"""Accidents upstream leave the live version in place, and ordinary days pass."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import mtl
from mtl.cli import main
from mtl.job import upkeep
from tests.job.shop import contents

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
    assert mtl.run(config, **{flag: True})["published"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (RULES | {"eligible": ROWS < 0}, "0 eligible items, down from 525"),
        (RULES | {"group": ROWS % 3}, "one value in 33%"),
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
    refused(plain(shop), "allow_change", "other ids")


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
