"""Featured pairs, on simulated items of which the last few have no content."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import mtl
from mtl.exports.files import export_file
from tests.job.shop import redone

COUNT, REAL = 90, 85
ROWS = np.arange(COUNT)
_rng = np.random.default_rng(0)
FEATURES = _rng.normal(size=(COUNT, 12)) * (ROWS < REAL)[:, None]
ITEMS = pd.DataFrame({"id": ROWS, "eligible": ROWS % 5 > 0, "group": ROWS // 4, "aisle": ROWS % 2})
BLOCKED = pd.DataFrame({"item": [1, 3], "neighbor": [33, 47]})
CHOSEN = [(1, 71), (3, 61), (1, 33), (1, 15), (1, 22), (1, 47), (1, 69), (1, 1), (1, 3), (1, 71), (1, 9), (89, 11)]
FEATURED = pd.DataFrame([*CHOSEN, *_rng.integers([10, 0], [60, COUNT], (200, 2))], columns=["item", "neighbor"])


def run(folder, has_rules, **inputs):
    rules = {"items": ITEMS, "blocked": BLOCKED, "columns": {"scope": "aisle"}} if has_rules else {}
    sections = {"rerank": {"shelf": ["related", "similar"]}, "export": {"path": folder / "export", "top": 5}}
    return mtl.run({"output": folder / "index", "input": {"features": FEATURES, **rules, **inputs}, **sections})


def rows_of(found):
    return [int(item) for item, _ in found]


@pytest.fixture(scope="module", params=[False, True], ids=["no rules", "rules"])
def versions(request, tmp_path_factory):
    """The same index without featured pairs and with them."""
    folder = tmp_path_factory.mktemp("featured")
    run(folder, request.param)
    result = run(folder, request.param, featured=FEATURED)
    assert redone(result) == {"items", "publish"}
    return mtl.open_index(result["output"], 1), mtl.open_index(result["output"])


@pytest.mark.parametrize("shelf", ["related", "similar"])
def test_allowed_pairs_lead_in_the_order_of_the_file_and_the_list_follows(versions, shelf):
    plain, index = versions
    groups = ITEMS.group if index.rules else ROWS
    for row in ROWS:
        chosen = FEATURED.neighbor[FEATURED["item"] == row].to_numpy()
        allowed = chosen[plain.rules.allows(np.array([row]), chosen[None])[0]]
        expected = {}
        for other in [*allowed, *rows_of(plain.query(row, 60, shelf=shelf))]:
            expected.setdefault(groups[other], other)
        found = index.query(row, 60, shelf=shelf)
        assert rows_of(found) == list(expected.values())[:60]
        assert (np.diff([score for _, score in found]) <= 0).all()
        assert index.query(row, 2, shelf=shelf) == found[:2]
    leading = [71, 47, 9] if index.rules else [71, 33, 15, 22, 47, 69, 3, 9]
    assert rows_of(index.query(1, len(leading), shelf=shelf)) == leading
    assert (plain.query(89), index.query(89)) == ([], [("11", 1.0)])


def test_among_hides_a_featured_item_and_lets_the_next_of_its_group_lead(versions):
    found = versions[1].query(1, among=[69, 9, 41, 51])
    assert (rows_of(found)[:2], len(found)) == ([69, 9], 4)


def test_a_basket_is_led_by_the_pairs_of_all_its_items(versions):
    index = versions[1]
    found = index.query([3, 9, 1], 15)
    leading = [71, 61] if index.rules else [71, 61, 33, 15, 22, 47, 69]
    assert rows_of(found)[: len(leading)] == leading
    assert not {1, 3, 9, 47 if index.rules else 1} & set(rows_of(found))
    assert len(dict(found)) == 15
    assert (np.diff([score for _, score in found]) <= 0).all()
    assert index.query([3, 9, 1], 3) == found[:3]
    assert rows_of(index.query([88, 89]))[0] == 11


def test_an_explanation_says_so(versions):
    index = versions[1]
    why = index.explain(1, 71)
    assert (why.rank, why.featured, why.reason) == (1, True, "featured")
    assert "because it is featured" in str(why)
    assert not index.explain(71, 1).featured
    if index.rules:
        assert "the pair is blocked, although it is featured" in str(index.explain(1, 33))


def test_tables_and_exports_hold_what_queries_give(versions, tmp_path):
    index = versions[1]
    table = index.to_arrow(5)
    queried = [pair for shelf in index.shelf_names for item in index.ids for pair in index.query(item, 5, shelf=shelf)]
    assert list(zip(table["neighbor"].to_pylist(), table["score"].to_pylist(), strict=True)) == queried
    export_file(index, str(tmp_path / "lists.parquet"), 5)
    assert pq.read_table(tmp_path / "lists.parquet").equals(table)
    order = [("shelf", "ascending"), ("item", "ascending"), ("rank", "ascending")]
    (folder,) = Path(index.config.export.path).glob("v2-*")
    assert pq.read_table(folder).sort_by(order).equals(table.sort_by(order))


def test_new_items_get_the_lists_that_they_got_without(versions):
    plain, index = versions
    assert index.search(FEATURES[:5] + 0.1, 30, ids=True) == plain.search(FEATURES[:5] + 0.1, 30, ids=True)
