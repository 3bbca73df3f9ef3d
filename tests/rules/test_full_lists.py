import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import mtl
from mtl.rules.filters import Rules
from mtl.rules.merging import continued
from tests.job.shop import redone

ROWS = np.arange(700)
RULES = {
    "few eligible": {"eligible": ROWS % 20 == 0},
    "nearly all eligible": {"eligible": ROWS % 20 > 0},
    "none eligible": {"eligible": ROWS < 0},
    "scopes": {"shelf": np.where(ROWS % 29, np.sqrt(ROWS).astype(int).astype(str), "")},
    "large groups": {"group": np.where(ROWS < 680, (ROWS % 3).astype(str), "")},
    "all": {"eligible": ROWS % 3 > 0, "shelf": ROWS % 5, "group": ROWS // 7, "blocked": True},
}


def build(shop, rules, name="index.zarr", inputs=(), **sections):
    rules, config = dict(rules), shop.config(name, **sections)
    if rules.pop("blocked", False):
        pairs = [(shop.ids[row], shop.ids[other]) for row in range(0, 700, 7) for other in range(row % 5, 400, 5)]
        config["input"]["blocked"] = pd.DataFrame(pairs, columns=["item", "neighbor"])
    shop.write_items(**rules)
    config["input"] |= {"columns": {"scope": "shelf"} if "shelf" in rules else {}, **dict(inputs)}
    config["input"] = {key: value for key, value in config["input"].items() if value is not None}
    result = mtl.run(config, allow_shrink=True, allow_change=True)
    return mtl.open_index(result["output"]), result


def check_lists(index, rules, top, empty=0):
    """The first `empty` items must have empty lists."""
    eligible, scopes = rules.get("eligible", ROWS >= 0), rules.get("shelf", 0 * ROWS)
    groups = np.array([f"g{group}" if group != "" else str(row) for row, group in enumerate(rules.get("group", ROWS))])
    neighbors, scores = index.shown(slice(None), top)
    for row, (found, values) in enumerate(zip(neighbors, scores, strict=True)):
        allowed = eligible & (scopes == scopes[row]) & (groups != groups[row])
        if "blocked" in rules and row % 7 == 0:
            allowed[row % 5 : 400 : 5] = False
        count = min(top, len(set(groups[allowed]))) if row >= empty else 0
        assert (found >= 0).tolist() == np.isfinite(values).tolist() == [place < count for place in range(top)]
        assert allowed[found[:count]].all()
        assert len(set(groups[found[:count]])) == count
        assert (np.diff(values[:count]) <= 0).all()
    return neighbors


@pytest.mark.parametrize("name", RULES)
def test_lists_are_as_full_as_the_rules_allow_at_any_length(shop, name):
    index = build(shop, RULES[name])[0]
    lists = [check_lists(index, RULES[name], top) for top in (3, 25, 39)]
    for shorter in lists[:2]:
        np.testing.assert_array_equal(shorter, lists[2][:, : shorter.shape[1]])
    assert [item for item, _ in index.query(shop.ids[5], 39)] == [shop.ids[row] for row in lists[2][5] if row >= 0]


@pytest.mark.parametrize("kind", ["approximate", "fused", "matrix", "placeholders", "graph", "similar"])
def test_every_kind_of_index_gives_full_lists_of_related_items(shop, kind):
    rules, features = {"eligible": ROWS % 10 == 0}, str(shop.folder / "features.npy")
    np.save(matrix := shop.folder / "matrix.npy", cdist(shop.features, shop.features))
    if kind == "placeholders":
        shop.features[:30] = 0
    options = {
        "approximate": {"neighbors": {"size": 40, "search": "approximate"}},
        "fused": {"inputs": {"features": [features, features]}},
        "matrix": {"inputs": {"features": None, "distances": str(matrix)}},
        "placeholders": {"inputs": {"pins": None}},
        "graph": {"rerank": {"method": "correlation-graph"}},
        "similar": {"rerank": {"shelf": "similar"}},
    }
    empty = 30 if kind == "placeholders" else 0
    found = check_lists(build(shop, rules, embed={"method": "none"}, **options[kind])[0], rules, 30, empty)
    assert (shop.labels[found[empty:, :3]] == shop.labels[empty:, None]).mean() > 0.6


def test_ranked_lists_are_read_to_their_end(shop):
    np.save(path := shop.folder / "lists.npy", lists := np.argsort(cdist(shop.features, shop.features))[:, :100])
    inputs = {"features": None, "pins": None, "lists": str(path)}
    index = build(shop, RULES["few eligible"], inputs=inputs, embed={"method": "none"})[0]
    for row, found in enumerate(index.shown(slice(None), 20)[0]):
        given = {other for other in lists[row, 1:] if other % 20 == 0}
        assert given <= set(found) <= {-1, *given, *index.neighbors[row]}


def test_a_far_mate_is_found_if_enough_users_vouch_for_it(shop):
    """Item 1 has over a hundred stronger mates, none of them eligible."""
    shop.features[[0, 20]] += [[50], [-50]]
    crowd = [row for row in range(1, 130) if row % 20]
    pins = [(f"u{user}", row) for user in range(40) for row in crowd]
    pins += [(f"u{user}", 0) for user in range(25)] + [("w", 1), ("w", 20)]
    pins += [(f"x{pin // 10}", row) for pin, row in enumerate(np.random.default_rng(0).integers(200, 700, 20_000))]
    table = pd.DataFrame([(user, shop.ids[row]) for user, row in pins], columns=["user", "item"])
    index = build(shop, RULES["few eligible"], inputs={"pins": table}, embed={"method": "none"})[0]
    found = index.shown(np.array([1]), 20)[0]
    assert (0 in index.neighbors[1], 0 in found, 20 in found) == (False, True, False)


def test_an_item_among_many_variants_gets_its_closest_other_items(shop):
    shop.features[480:] = shop.features[600] + 0.01 * np.random.default_rng(0).normal(size=(220, 12))
    pins = pd.read_csv(shop.folder / "pins.csv")
    inputs = {"pins": pins[pins["item"].isin(shop.ids[:480])]}
    index = build(shop, {"group": np.where(ROWS < 480, "", "g")}, inputs=inputs, embed={"method": "none"})[0]
    closest = np.argsort(np.linalg.norm(shop.features[:480] - shop.features[600], axis=1))[:60]
    assert np.isin(index.shown(np.array([600]), 10)[0], closest).sum() >= 7


def test_a_change_of_stock_repeats_no_search_or_training(shop):
    build(shop, RULES["nearly all eligible"])
    assert redone(build(shop, RULES["few eligible"])[1]) == {"items", "rules", "publish"}
    assert redone(build(shop, RULES["few eligible"] | {"title": ROWS})[1]) == {"items", "publish"}


def test_a_change_of_stock_keeps_the_lists_within_scopes_and_leaves_no_trace(shop):
    scopes = {"shelf": ROWS % 4}
    before = build(shop, scopes | {"eligible": ROWS % 50 > 0})[0]
    rules = scopes | {"eligible": ROWS % 3 == 0}
    after = build(shop, rules)[0]
    assert before.data["refilled"] == after.data["refilled"][-1:]
    fresh = build(shop, rules, "other.zarr")[0]
    np.testing.assert_array_equal(check_lists(after, rules, 25), fresh.shown(slice(None), 25)[0])


def test_a_variant_stands_in_for_a_sold_out_one_within_a_scope(shop):
    rules = {"shelf": ROWS // 2 % 25, "group": ROWS // 2, "eligible": ROWS % 2 == 0}
    check_lists(build(shop, rules, inputs={"pins": None}, embed={"method": "none"})[0], rules, 20)


def test_a_short_list_keeps_its_allowed_entries_and_borrows_related_items(shop):
    rules = {"eligible": np.random.default_rng(0).random(700) < 0.25}
    index = build(shop, rules, inputs={"pins": None}, embed={"method": "none"})[0]
    found = check_lists(index, rules, 20)
    for row, stored in enumerate(index.neighbors[:, 1:]):
        allowed = stored[rules["eligible"][stored]][:20]
        assert found[row, : len(allowed)].tolist() == allowed.tolist()
    distances = cdist(shop.features, shop.features[rules["eligible"]])
    reach = np.sort(distances)[:, 40, None]
    assert (np.linalg.norm(shop.features[found] - shop.features[:, None], axis=2) <= reach).mean() > 0.85


def test_lists_do_not_depend_on_how_rows_are_batched(shop, monkeypatch):
    whole = build(shop, RULES["all"])[0].shown(slice(None), 39)
    monkeypatch.setattr("mtl.runtime.workspace.MAX_BLOCK_ROWS", 100)
    monkeypatch.setattr("mtl.pipeline.rule_stages.COPY_SHARE", np.inf)
    np.testing.assert_array_equal(build(shop, RULES["all"], "other.zarr")[0].shown(slice(None), 39), whole)


def test_worker_processes_make_and_export_the_same_lists(shop):
    whole = build(shop, RULES["all"])[0].to_arrow(30)
    export = {"path": str(shop.folder / "out"), "top": 30}
    assert build(shop, RULES["all"], "other.zarr", cluster={"workers": 2}, export=export)[0].to_arrow(30).equals(whole)
    exported = pq.read_table(sorted(map(str, (shop.folder / "out").rglob("*.parquet"))))
    order = [("item", "ascending"), ("rank", "ascending")]
    assert exported.select(whole.column_names).sort_by(order).equals(whole.sort_by(order))


def test_new_items_get_full_lists_in_a_scope_or_in_all(shop):
    rules = {"eligible": ROWS % 7 == 0, "shelf": ROWS % 2}
    index, new = build(shop, rules)[0], shop.features[:30] + 0.01
    anywhere, inside = index.search(new, 30)[0], index.search(new, 30, scope="1")[0]
    assert (anywhere % 7 == 0).all() and set(anywhere.ravel() % 2) == {0, 1}
    assert (inside % 14 == 7).all() and (np.diff(np.sort(inside)) > 0).all()
    assert (shop.labels[anywhere[:, :3]] == shop.labels[:30, None]).mean() > 0.6
    with pytest.raises(mtl.InputError, match="has no scope 'toys'"):
        index.search(new, scope="toys")


def test_ids_of_a_short_list_name_no_padding(shop):
    index = build(shop, {"eligible": ROWS < 3})[0]
    assert (index.search(shop.features[:1])[0][0, 3:] == -1).all()
    assert {item for item, _ in index.search(shop.features[:1], ids=True)[0]} == set(shop.ids[:3])
    with pytest.raises(mtl.InputError, match="has no scopes"):
        index.search(shop.features[:1], scope="1")


@given(st.integers(0, 2**32 - 1))
def test_joined_lists_under_rules_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    blocked = np.unique(rng.integers(12, size=20) << 32 | rng.integers(12, size=20))
    rules = Rules(rng.random(12) < 0.8, rng.integers(-1, 1, 12), rng.integers(-1, 6, 12), blocked)
    head, tail = ((rng.integers(12, size=(12, 6)), -np.sort(-rng.random((12, 6)))) for _ in range(2))
    found, scores = rules.first(np.arange(12), continued(head, tail, 12), 4)
    for row in range(12):
        expected = [row]
        for other in [*head[0][row], *tail[0][row]]:
            repeats = any(one == other or rules.groups[one] == rules.groups[other] >= 0 for one in expected)
            fits = rules.eligible[other] and rules.scopes[other] == rules.scopes[row]
            expected += [other] * bool(fits and not repeats and row << 32 | other not in blocked)
        assert found[row].tolist() == [*expected[1:], *[-1] * 4][:4]
    assert not (np.diff(scores) > 0).any()


def test_lists_under_rules_do_not_depend_on_the_order_of_rows(shop):
    features = shop.features * (ROWS % 10 > 0)[:, None]
    items = pd.DataFrame({"id": shop.ids, "eligible": ROWS % 13 == 0})
    tables = []
    for name, rows in ("forward", ROWS), ("backward", ROWS[::-1]):
        inputs = {"features": features[rows], "items": items.iloc[rows], "pins": shop.folder / "pins.csv"}
        mtl.run({"output": shop.folder / name, "input": inputs, "neighbors": {"size": 40}})
        tables.append(mtl.open_index(shop.folder / name).to_arrow(20).sort_by([("item", "ascending")]))
    assert tables[0].equals(tables[1])
