"""Searches that pass the length of the stored lists, on the simulated shop."""

import numpy as np
import pytest

from tests.job.days import COUNT, FEATURES, ITEMS, ROWS, Days, orders, pairs

INPUTS = {
    "content": {"items": None},
    "pins": {"items": None, "pins": orders().assign(item=lambda pins: pins["item"].str[1:])},
    "featured": {"items": ITEMS[["id"]], "featured": pairs((0, 1))},
    "rules": {"items": ITEMS.assign(eligible=ROWS % 10 > 0, group=ROWS // 2), "pins": orders()},
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_short_search_starts_a_long_one(tmp_path, name):
    days = Days(tmp_path)
    days.run({"rerank": {}}, **INPUTS[name])
    new = FEATURES[:12] + 0.1
    neighbors, scores = days.index.search(new, top=COUNT)
    most = COUNT // 2 if name == "rules" else COUNT
    assert [len(set(row[row >= 0])) for row in neighbors] == [most] * len(new)
    assert (np.diff(scores[:, :most]) <= 0).all()
    for top in 5, 24, 25, 40, 49, 110:
        short = days.index.search(new, top=top)
        np.testing.assert_array_equal(short[0], neighbors[:, :top])
        np.testing.assert_array_equal(short[1], scores[:, :top])
