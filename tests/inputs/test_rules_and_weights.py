"""Titles, scopes, blocked pairs, and the weights and times of pins."""

import numpy as np
import pytest

from mtl.errors import InputError
from mtl.model import Texts, lots_of

MARCH_2 = 1772409600


@pytest.fixture
def pins(write, collect):
    features = write("x.csv", "id,x\na,1\nb,2\nc,3\n")
    return lambda text, **given: collect(features=features, pins=write("p.csv", text), **given).pins


def test_titles_scopes_and_blocked_pairs_follow_the_features_order(write, collect):
    given = {
        "features": write("x.csv", "id,x\na,1\nb,2\nc,3\n"),
        "items": write("i.csv", "id,Title,scope\nc,Cup,home\na,Axe,yard\nb,,\n"),
        "blocked": write("b.csv", "item,neighbor\nc,a\na,b\nc,a\na,gone\n"),
    }
    collection = collect(**given, columns={"scope": "scope"})
    catalogue = collection.catalogue
    assert catalogue.titles.tolist() == ["Axe", "", "Cup"]
    assert (catalogue.scopes.tolist(), catalogue.scope_names.tolist()) == ([0, -1, 1], ["yard", "home"])
    assert catalogue.blocked.tolist() == [1, 2 << 32]
    assert catalogue.lots.tolist() == lots_of(Texts.of("abc")).tolist()
    assert "blocked" in collection.describe()
    assert collect(**given).catalogue.scopes is None
    assert collect(features=write("y.csv", "1\n2\n")).catalogue.lots is None


def test_weights_add_up_and_fade(pins):
    text = "item,user,weight,time\na,v,2,2026-03-02\na,v,4,2026-02-20\nb,v,0,2026-04-01\nc,u,-1,\nc,v,1,2026-02-10\n"
    found = pins(text, columns={"weight": "weight"}, half_life_days=10)
    assert (found.item.tolist(), found.weight.tolist()) == ([0, 2], [4, 0.25])
    assert found.time.tolist() == [MARCH_2, MARCH_2 - 20 * 86400]
    assert found.users == 1
    plain = pins(text)
    assert (len(plain.item), plain.weight, plain.time) == (4, None, None)
    with pytest.raises(InputError, match="line 2: the weight 'many'"):
        pins("item,user,n\na,u,many\n", columns={"weight": "n"})


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-02 09:30:05 UTC",
        "2026-03-02 10:30:05.123+01",
        "2026/03/02 09:30:05",
        "2 Mar 2026 9:30:05 AM",
        "02-Mar-2026 09:30:05",
        "Mon, 02 Mar 2026 09:30:05 GMT",
        "Mon Mar 02 2026 10:30:05 GMT+0100 (Central European Standard Time)",
        "Mon Mar 02 09:30:05 +0000 2026",
        "1772443805000000",
    ],
)
def test_a_time_with_one_meaning_is_read(written, pins):
    assert pins(f'item,user,time\na,u,"{written}"\n').time.tolist() == [MARCH_2 + 9.5 * 3600 + 5]


def test_other_rows_show_which_number_is_the_day(pins):
    for text in "02.03.2026\nb,u,13.03.2026", "3/2/2026\nb,u,3/13/2026", "20260302\nb,u,20260313":
        assert pins(f"item,user,time\na,u,{text}\n").time.tolist() == [MARCH_2, MARCH_2 + 11 * 86400]


@pytest.mark.parametrize("written", ["02/03/2026", "March 2026", "2026", "26-03-02", "2026-03-02 09:30 CST", "46083"])
def test_a_time_in_doubt_fails_only_a_run_that_needs_it(written, pins):
    assert pins(f"item,user,time\na,u,{written}\n").time is None
    with pytest.raises(InputError, match="line 2: the time"):
        pins(f"item,user,time\na,u,{written}\n", half_life_days=9)


@pytest.mark.parametrize("late", ["2099-01-01", "2026-12-31"])
def test_a_pin_from_a_wrong_clock_ages_no_other(late, pins):
    text = f"item,user,time\na,u,{late}\nc,old,2020-01-01\n" + "".join(f"b,{n},2026-03-02\n" for n in range(200))
    found = pins(text, window_days=90, half_life_days=30)
    np.testing.assert_array_equal(found.weight, np.ones(201))


PADDED = "id,x\n" + "".join(f"{row:03},{row / 7}\n" for row in range(95, 125))


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("blocked", "item,neighbor\n100,101\n100,97\n", "unknown id '97', where the collection has '097'"),
        ("items", "id,eligible\n100,no\n101,no\n97,no\n", "unknown id '97', where the collection has '097'"),
        ("blocked", "item,neighbor\n" + "".join(f"s{row},s{row + 1}\n" for row in range(95, 120)), "only 0 of"),
    ],
)
def test_a_rule_is_not_lost_to_ids_that_are_written_differently(write, collect, key, text, message):
    with pytest.raises(InputError, match=message):
        collect(features=write("x.csv", PADDED), **{key: write("rule.csv", text)})


def test_rules_may_name_items_that_have_gone(write, collect):
    rules = {"blocked": write("b.csv", "item,neighbor\n1,2\n"), "items": write("i.csv", "id,eligible\n100,no\n1,no\n")}
    catalogue = collect(features=write("x.csv", PADDED), **rules).catalogue
    assert (catalogue.blocked, catalogue.eligible.sum()) == (None, 29)
