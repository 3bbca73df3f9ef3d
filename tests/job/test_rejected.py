"""A build that was rolled back stays rejected until what made it bad is put right. The shop is simulated."""

import numpy as np
import pandas as pd
import pytest

from mtl.job import upkeep
from tests.job.days import FEATURES, IDS, ITEMS, KIND, ROTATED, ROWS, SLIPPED, Days, orders, sold_out

LABELLED = ITEMS.assign(label=KIND)
SPAM = orders(20, "spam", ROWS // 30)
FEW_SWAPPED = np.r_[FEATURES[:8][::-1], FEATURES[8:]]
# Each passes the check, so that only the rollback speaks against it.
ACCIDENTS = {
    "values": {"features": ROTATED},
    "values, few": {"features": FEW_SWAPPED},
    "pins": {"pins": pd.concat([orders(), SPAM])},
    "pins, lost": {"pins": orders()[120:]},
    "labels": {"items": LABELLED.assign(label=KIND // 2)},
    "setting neighbors.metric": {"settings": {"neighbors": {"size": 24, "metric": "cosine"}}},
}


@pytest.fixture
def days(tmp_path):
    return Days(tmp_path)


def day(**changes):
    return {"features": FEATURES, "items": LABELLED, "pins": orders()} | changes


def edited(inputs):
    """The next day: titles, stock, a setting, a few pins, the order of rows and the last bits of each vector."""
    items = inputs["items"].assign(title=np.char.add(IDS, " new"), eligible=ROWS != 5)
    features = np.nextafter(inputs["features"], np.float32(np.inf))
    pins = pd.concat([inputs["pins"], orders(3, "more")])
    settings = inputs.get("settings", {}) | {"seed": 1}
    return {"items": items[::-1], "features": features[::-1], "pins": pins, "settings": settings}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_only_putting_the_input_right_or_a_flag_lets_a_run_through(days, accident):
    bad = day(**ACCIDENTS[accident])
    days.run(**day())
    days.run(**bad)
    assert days.rollback() == 1
    upkeep.prune(days.output, keep=1)
    words = f"the {accident.partition(',')[0]} of version 2, which was rolled back"
    assert words in days.fail(**edited(bad))
    assert days.hidden() == [5]

    assert days.run(**edited(day()))["published"]
    assert words in days.fail(**bad)
    assert days.run(**bad, allow=True)["published"]
    assert days.run(**edited(bad))["published"]


def test_what_an_ordinary_day_changed_beside_the_accident_is_not_blamed(days):
    days.run(**day(features=FEATURES[:235], items=LABELLED[:235]))
    ordinary = {"pins": orders(320), "items": LABELLED.assign(title="a new title " + ITEMS.title)}
    days.run(**day(features=ROTATED, **ordinary))
    days.rollback()
    assert days.run(**day(**ordinary))["published"]


def test_an_input_that_the_check_doubted_takes_all_the_blame(days):
    days.run()
    also = {"pins": orders(), "settings": {"seed": 3}}
    days.run(features=SLIPPED, **also, allow=True)
    days.run(features=SLIPPED, **also, items=sold_out(1))
    days.rollback()
    assert "the values of version 2" in days.fail(features=SLIPPED)
    assert days.run(**also)["published"]


def test_titles_are_blamed_where_nothing_else_changed(days):
    days.run()
    days.run(items=ITEMS.assign(title=IDS[::-1]))
    days.rollback()
    assert days.index.title("s0") == "s0"
    assert "the titles of version 2" in days.fail(items=ITEMS.assign(title=IDS[::-1]), features=ROTATED)


def test_a_version_that_is_chosen_again_is_rejected_no_longer(days):
    days.run()
    days.run(features=ROTATED)
    days.rollback()
    days.fail(features=ROTATED, items=sold_out(5))
    assert days.rollback(2) == 4
    days.run()
    assert days.run(features=ROTATED)["published"]
