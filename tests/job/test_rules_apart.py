"""Sound rules go live whatever happens to the lists. The shop is simulated."""

import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mtl
from mtl.job import upkeep
from tests.job.days import COUNT, FEATURES, IDS, ITEMS, KIND, ROTATED, ROWS, SLIPPED, Days, orders, pairs, sold_out
from tests.job.shop import command, die, in_process, redone

BROKEN_PINS = pd.DataFrame({"nonsense": [1]})


@pytest.fixture
def days(tmp_path):
    return Days(tmp_path)


def keyed(features, rows=ROWS):
    """Features that carry their own ids."""
    return pd.DataFrame({"id": IDS[rows], "embedding": list(features[rows])})


@pytest.mark.parametrize(
    "fault",
    [
        {"features": SLIPPED},
        {"features": FEATURES * np.nan},
        {"features": FEATURES[:100]},
        {"features": keyed(FEATURES, ROWS[:100])},
        {"features": "no-such-file.npy"},
        {"pins": BROKEN_PINS},
    ],
    ids=["refused", "not numbers", "cut short", "cut short with ids", "missing", "bad pins"],
)
def test_stock_goes_live_when_the_build_cannot(days, fault):
    days.run()
    message = days.fail(items=sold_out(5), **fault)
    assert "today's rules (eligible) are live as version 2, with the lists of version 1" in message
    assert "stays live" not in message
    assert days.hidden() == [5]
    assert "are live" not in days.fail(items=sold_out(5), **fault)
    assert (days.index.version, days.index.build, upkeep.verify(days.output)) == (2, 1, [])
    assert mtl.open_index(days.output, 1).rules.eligible[:].all()
    assert days.run(items=sold_out(6))["version"] == 3
    assert days.hidden() == [6]


@pytest.mark.parametrize("event", ["refusal", "rollback"])
def test_every_rule_is_matched_by_id_and_lists_are_those_of_a_build_under_it(days, tmp_path, event):
    days.settings |= {"rerank": {"shelf": ["related", "together"]}}
    items = ITEMS.assign(eligible=ROWS % 4 > 0, group=ROWS // 3, aisle=np.array(["x", "y"])[KIND // 4])
    rules = {"blocked": pairs((0, 9), (1, 17)), "featured": pairs((2, 33), (2, 11)), "columns": {"scope": "aisle"}}
    fresh = Days(tmp_path / "fresh")
    fresh.settings = days.settings
    fresh.run(items=items, pins=orders(), **rules)

    days.run(pins=orders())
    newcomers = pd.DataFrame({"id": ["new", "newer"], "eligible": True, "group": [0, 500], "aisle": "z"})
    today = {"items": pd.concat([newcomers, items[::-1]]), "features": np.r_[FEATURES[:2], FEATURES[::-1]], **rules}
    if event == "refusal":
        days.fail(pins=BROKEN_PINS, **today)
    else:
        days.run(pins=orders(), **today)
        assert days.rollback() == 3
    pd.testing.assert_frame_equal(days.shown(), fresh.shown())
    assert days.index.search(FEATURES[:3], scope="y", ids=True) == fresh.index.search(FEATURES[:3], scope="y", ids=True)
    assert (days.shown().query("shelf == 'related'").groupby("item").size() == 10).all()
    upkeep.prune(days.output, keep=1)
    assert upkeep.verify(days.output) == []


@pytest.mark.parametrize("event", ["refusal", "unreadable features", "rollback"])
def test_an_item_that_left_the_catalogue_is_not_shown_until_it_returns(days, event):
    items, columns = ITEMS[["id"]].assign(aisle=ROWS % 2), {"scope": "aisle"}
    days.run(items=items, columns=columns)
    if event == "rollback":
        days.run(features=ROTATED[3:], items=items[3:], columns=columns)
        days.rollback()
    else:
        days.fail(features=SLIPPED[3:] if event == "refusal" else "gone.npy", items=items[3:], columns=columns)
    assert days.hidden() == [0, 1, 2]
    assert (days.shown().groupby("item").size() == 10).sum() == COUNT
    assert upkeep.status(days.output)["versions"][-1]["served"]["eligible"] == COUNT - 3
    days.fail(features=SLIPPED, items=items, columns=columns)
    assert days.hidden() == []
    assert days.run(items=items, columns=columns)["published"]


def test_a_list_of_exceptions_withdraws_nothing_else(days):
    days.run(features=keyed(FEATURES), items=pd.DataFrame({"id": IDS[:2], "eligible": False}))
    days.fail(features="gone.npy", items=pd.DataFrame({"id": IDS[1:4], "eligible": False}))
    assert days.hidden() == [1, 2, 3]


@pytest.mark.parametrize(
    "items",
    [
        sold_out(5).assign(eligible=["true"] + [""] * (COUNT - 1)),
        sold_out(5).drop(columns="eligible"),
        sold_out(5).assign(eligible="perhaps"),
        sold_out(5).assign(id=np.char.upper(IDS)),
        sold_out(5)[:100],
        None,
    ],
    ids=["blank", "no column", "unreadable", "other ids", "cut short", "forgotten"],
)
def test_items_in_doubt_change_nothing_and_sound_pairs_still_go_live(days, items):
    days.run(items=sold_out(7), blocked=pairs((0, 1)))
    assert "today's rules (blocked)" in days.fail(features=SLIPPED, items=items, blocked=pairs((0, 8)))
    assert days.hidden() == [7]
    assert days.index.explain("s0", "s8").hidden_by == ["blocked"]


@pytest.mark.parametrize("blocked", [pairs((0, 8)), BROKEN_PINS, None], ids=["cut short", "unreadable", "forgotten"])
def test_pairs_in_doubt_change_nothing_and_sound_stock_still_goes_live(days, blocked):
    days.run(blocked=pairs(*((row, row + 8) for row in range(100))))
    days.fail(features=SLIPPED[::-1], items=sold_out(5)[::-1], blocked=blocked)
    assert days.hidden() == [5]
    assert (len(days.index.catalogue.blocked), days.index.explain("s99", "s107").hidden_by) == (100, ["blocked"])


def test_what_pads_given_lists_stays_blocked_under_new_rules(days):
    lists = np.c_[ROWS, ROWS ^ 1, np.full((COUNT, 10), -1)]
    lists[:12] = (ROWS[:12, None] + ROWS[:12]) % 12
    days.settings = {"export": {}}
    days.run(features=None, lists=lists, blocked=pairs((0, 1)))
    days.fail(features=None, lists=lists, blocked=pairs((0, 2)), pins=BROKEN_PINS)
    padding = set(IDS[days.index.spaces[0].values[100:101][0, 2:]])
    assert (len(padding), padding & dict(days.index.query("s100")).keys()) == (10, set())
    assert [days.index.explain("s0", other).hidden_by for other in ("s1", "s2")] == [[], ["blocked"]]


def test_a_rollback_passes_over_changes_of_stock_which_retention_does_not_count(days):
    days.settings |= {"retention": {"versions": 2, "hours": 0}}
    days.run()
    good = days.index.neighbors[:]
    days.run(features=SLIPPED, allow=True)
    days.run(features=SLIPPED, items=sold_out(1))
    days.fail(features="gone.npy", items=sold_out(2))
    days.run(features=SLIPPED, items=sold_out(3))
    assert (days.rollback(), days.hidden()) == (6, [3])
    np.testing.assert_array_equal(days.index.neighbors[:], good)
    versions = [(one["version"], one["build"], one["rejected"]) for one in upkeep.status(days.output)["versions"]]
    assert versions == [(1, 1, False), (5, 2, True), (6, 1, False)]
    assert "6 (live) (lists of 1)" in command("status", days.output).stdout
    assert (days.rollback(5), days.hidden()) == (5, [3])
    assert days.rollback() == 6


def test_undoing_a_rollback_shows_the_items_that_were_new(days):
    days.run(features=FEATURES[:220], items=ITEMS[:220])
    days.run(features=ROTATED)
    assert (days.rollback(), days.rollback(2), days.rollback()) == (1, 2, 1)
    days.fail(features=ROTATED, items=sold_out(5, 230))
    days.rollback(2)
    assert (len(days.index), days.hidden()) == (COUNT, [5, 230])


def test_with_rules_undoes_a_bad_feed_and_it_stays_undone(days):
    days.run(items=sold_out(1))
    bad = sold_out(*range(50))
    days.run(items=bad)
    with pytest.raises(mtl.InputError, match="pass --with-rules"):
        days.rollback()
    assert command("rollback", days.output, "--with-rules").stdout == "version 1 is live\n"
    assert "the stock of version 2, which was rolled back" in days.fail(items=sold_out(*range(51)))
    assert days.hidden() == [1]
    days.run(items=sold_out(2))
    assert days.hidden() == [2]


def test_a_rollback_that_could_show_nothing_is_refused(days):
    days.run()
    days.run(items=ITEMS.assign(id=np.char.upper(IDS)), allow=True)
    with pytest.raises(mtl.InputError, match=r"nothing could be shown.*--with-rules"):
        days.rollback()
    assert (days.rollback(with_rules=True), days.hidden()) == (1, [])


@pytest.mark.parametrize("lost", ["versions/2.json", "the stock"])
def test_a_damaged_live_version_can_be_rolled_back(days, lost):
    days.run()
    days.run(features=ROTATED, items=sold_out(5))
    if lost == "the stock":
        shutil.rmtree(Path(days.output, days.index.catalogue.eligible.path))
    else:
        Path(days.output, lost).unlink()
    assert command("rollback", days.output).stdout == "version 1 is live\n"


def test_weeks_of_refusals_keep_the_disk_bounded_and_the_work_for_a_flag(days):
    days.settings |= {"retention": {"versions": 2, "hours": 0}}
    days.run()
    stages = []
    for day in range(8):
        days.fail(features=SLIPPED, items=sold_out(day))
        stages.append(len(list(Path(days.output).glob("stages/*"))))
    assert (stages[-1], len(list(days.export.glob("v*"))), upkeep.verify(days.output)) == (stages[-3], 2, [])
    assert "ingest" not in redone(days.run(features=SLIPPED, allow=True))


def die_at(moment, act, *arguments):
    def watch(event, given):
        if event == "os.rename" and str(given[1]).endswith(moment):
            die()

    sys.addaudithook(watch)
    act(*arguments)


@pytest.mark.parametrize("event", ["refusal", "rollback"])
def test_a_kill_leaves_the_old_rules_or_the_new_and_the_next_run_finishes(days, event):
    days.run()
    today = {"features": SLIPPED, "items": sold_out(5)}
    step = mtl.run, days.config(**today)
    if event == "rollback":
        days.run(**today, allow=True)
        step = upkeep.rollback, days.output
    before = days.shown()
    for moment in f"versions/{days.index.version + 1}.json", "current.json":
        assert in_process(die_at, moment, *step) == -signal.SIGKILL
        pd.testing.assert_frame_equal(days.shown(), before)
    assert in_process(die_at, "export/manifest.json", *step) == -signal.SIGKILL
    assert (days.index.build, upkeep.verify(days.output)) == (1, [])
    days.fail(**today)
    assert days.hidden() == [5]


@pytest.mark.parametrize("stored_format", [1, 2])
def test_rules_go_live_over_the_lists_of_an_earlier_format(tmp_path, stored_format):
    shutil.unpack_archive(Path(__file__).parents[1] / "format" / f"format-{stored_format}.zip", tmp_path)
    location = str(tmp_path / "index.zarr")
    old = mtl.open_index(location)
    items = pd.read_csv(tmp_path / "items.csv")
    gone = old.query(old.ids[5])[0][0]
    items.assign(eligible=items.eligible & (items.id != gone)).to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "b.npy").unlink()
    with pytest.raises(mtl.InputError, match=r"today's rules \(eligible\) are live as version 3"):
        mtl.run(tmp_path / "config.toml")
    assert upkeep.rollback(location) == 4
    for version, lists in (3, 2), (4, 1):
        index = mtl.open_index(location, version)
        np.testing.assert_array_equal(index.neighbors[:], mtl.open_index(location, lists).neighbors[:])
        table = index.to_arrow(10).to_pandas()
        assert (gone in set(table.neighbor), len(table)) == (False, 10 * len(index))
        assert len(index.query(index.ids[:2])) == 10
    upkeep.prune(location, keep=1)
    assert upkeep.verify(location) == []
