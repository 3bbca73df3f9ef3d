"""Each kind of accident gives a finding, and honest days give none. The shop is simulated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import mtl
from mtl.config import load
from mtl.inputs.collection import load_collection
from mtl.job.checks import ALLOW_CHANGE, ALLOW_SHRINK, check_inputs, pairs
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory

COUNT, KINDS, DAY = 600, 15, 86400
ROWS = np.arange(COUNT)
RANDOM = np.random.default_rng(0)
KIND = RANDOM.permutation(COUNT) % KINDS
IDS = np.char.add("s", ROWS.astype(str))
X = (2 * RANDOM.normal(size=(KINDS, 16))[KIND] + RANDOM.normal(size=(COUNT, 16))).astype("f4")
OTHER_MODEL = np.tanh(X @ RANDOM.normal(size=(16, 16)) / 8).astype("f4")
WORDS = {"group": ROWS // 2, "aisle": KIND % 5, "label": KIND, "kind": KIND, "title": ROWS, "brand": ROWS % 7}
ITEMS = pd.DataFrame({"id": IDS, "eligible": np.where(ROWS % 5 < 3, "true", "false")}).assign(
    **{name: np.char.add("w", values.astype(str)) for name, values in WORDS.items()}
)
COLUMNS = {"scope": "aisle", "category": "kind", "attributes": ["brand"], "weight": "quantity"}
QUICK = {"embed": {"method": "none"}, "rerank": {"method": "none"}, "neighbors": {"size": 12}}


def orders(day, boards=60):
    """Return one day's boards, each of four items of a kind."""
    rng = np.random.default_rng(day)
    board = np.repeat(np.arange(boards), 4)
    members = np.argsort(KIND).reshape(KINDS, -1)
    items = members[rng.integers(KINDS, size=boards)[board], rng.integers(COUNT // KINDS, size=len(board))]
    columns = {"item": IDS[items], "board": day * 10_000 + board, "user": rng.integers(300, size=boards)[board]}
    seconds = (19_000 + day) * DAY + board
    return pd.DataFrame(columns).astype(str).assign(time=seconds, quantity=rng.integers(1, 4, len(board)))


def days(first, stop, boards=60):
    return pd.concat([orders(day, boards) for day in range(first, stop)], ignore_index=True)


PINS = days(0, 20)


def part(count, share):
    return np.arange(count) >= count * (1 - share)


def slipped(values, share):
    values = np.array(values)
    rows = part(len(values), share)
    values[rows] = np.roll(values[rows], 1, axis=0)
    return values


def scrambled(table, column, share):
    values = table[column].to_numpy().copy()
    rows = part(len(values), share)
    values[rows] = np.random.default_rng(1).permutation(values[rows])
    return table.assign(**{column: values})


def overwritten(table, column, share, value=""):
    return table.assign(**{column: table[column].mask(part(len(table), share), value)})


def only(rows):
    return {"features": X[rows], "items": ITEMS.iloc[rows]}


class Schedule:
    """Runs into one index. Inputs that are not given are those of its first day."""

    def __init__(self, output, **inputs):
        self.output = output
        self.inputs = {"features": X, "items": ITEMS} | inputs
        self.run()

    def config(self, **inputs):
        given = {key: value for key, value in (self.inputs | inputs).items() if value is not None}
        return load({"output": self.output, "input": given, **QUICK})

    def run(self, **inputs):
        return mtl.run(self.config(**inputs))

    def findings(self, **inputs):
        return findings(mtl.open_index(self.output), self.config(**inputs))


def findings(live, config):
    with thread_runner() as runner:
        return check_inputs(live, load_collection(config, in_memory(runner), runner), config, runner)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    return Schedule(tmp_path_factory.mktemp("live") / "index", pins=PINS, columns=COLUMNS)


BAD_FEATURES = {
    "a tenth slips": slipped(X, 0.1),
    "all slip": slipped(X, 1),
    "half a new model": np.where(part(COUNT, 0.5)[:, None], OTHER_MODEL, X),
    "two new models": np.where(part(COUNT, 0.5)[:, None], OTHER_MODEL, -X),
    "half on another scale": np.where(part(COUNT, 0.5)[:, None], 50 * X, X),
    "a third is zeros": X * ~part(COUNT, 1 / 3)[:, None],
    "a new model that slips": slipped(OTHER_MODEL, 0.5),
    "a slip beside a new descriptor": [slipped(X, 0.5), RANDOM.normal(size=(COUNT, 4))],
}


@pytest.mark.parametrize("name", BAD_FEATURES)
def test_features_that_lose_their_neighbours_are_found_under_any_setting(live, name):
    [finding] = live.findings(features=BAD_FEATURES[name], max_invalid_rows=5, window_days=10)[:1]
    assert (finding.input, finding.flag, finding.doubts_rules) == ("features", ALLOW_CHANGE, False)
    assert "such as 's" in finding.message


def test_a_slip_among_similar_items_is_found_and_its_ids_are_named(tmp_path):
    by_kind = X[np.argsort(KIND)]
    [finding] = Schedule(tmp_path / "index", features=by_kind).findings(features=slipped(by_kind, 1 / 3))
    named = finding.message.split("such as ")[1].replace("'", "").split(", ")
    assert set(named) <= set(IDS[part(COUNT, 1 / 3)])


def test_placeholders_may_gain_content(tmp_path):
    lacking = np.where(part(COUNT, 0.4)[:, None], X[0], X)
    assert not Schedule(tmp_path / "index", features=lacking).findings(features=X)


@pytest.mark.parametrize("kind", ["distances", "lists"])
def test_matrices_and_lists_are_judged_too(tmp_path, kind):
    def descriptor(features):
        distances = cdist(features, features)
        return {kind: distances if kind == "distances" else np.argsort(distances, axis=1)[:, :100]}

    schedule = Schedule(tmp_path / "index", features=None, **descriptor(X))
    assert not schedule.findings(**descriptor(OTHER_MODEL))
    assert [finding.input for finding in schedule.findings(**descriptor(slipped(X, 0.5)))] == [kind]


@pytest.mark.parametrize("column", ["aisle", "group", "label", "kind", "title", "brand"])
@pytest.mark.parametrize(("share", "value"), [(1, ""), (1 / 3, ""), (1, "NULL"), (1 / 2, "NULL")])
def test_a_column_that_goes_blank_or_constant_is_found(live, column, share, value):
    share = max(share, 0.8) if column == "label" else share
    finding = next(
        one for one in live.findings(items=overwritten(ITEMS, column, share, value)) if column in one.message
    )
    assert (finding.input, finding.flag) == ("items", ALLOW_SHRINK)
    assert finding.doubts_rules == (column in ("aisle", "group"))


BAD_RULES = {
    "gone blank": {"items": overwritten(ITEMS, "eligible", 1 / 4)},
    "gone blank, which": {"items": ITEMS.assign(eligible=["false"] + [""] * (COUNT - 1))},
    "is gone": {"items": None, "columns": {"weight": "quantity"}, "features": pd.DataFrame({"id": IDS, "x": list(X)})},
    "the opposite": {"items": ITEMS.assign(eligible=ITEMS.eligible == "false")},
    "no longer goes with its ids": {"items": ITEMS.assign(aisle=slipped(ITEMS.aisle, 0.5))},
    "another value for nearly every item": {"items": ITEMS.assign(aisle=IDS)},
    "is cut short": only(ROWS[:540]),
    "gives 300 items": only(ROWS[::2]),
}


@pytest.mark.parametrize("cause", BAD_RULES)
def test_broken_rules_are_doubted(live, cause):
    assert any(cause in finding.message and finding.doubts_rules for finding in live.findings(**BAD_RULES[cause]))


BAD_PINS = {
    "no better than chance": [
        scrambled(PINS, "item", 1),
        scrambled(PINS, "item", 1 / 3),
        scrambled(PINS.sample(frac=1, random_state=0), "item", 1 / 3),
        PINS.assign(item=PINS["item"].map(dict(zip(IDS, np.roll(IDS, 1), strict=True)))),
        pd.concat([PINS, scrambled(days(20, 22), "item", 1)]),
    ],
    "lacks|down from": [PINS[:3200], PINS[1600:], PINS.sample(frac=0.7, random_state=0), days(12, 21), PINS[:0]],
    "ends on": [days(0, 18)],
    "'user'": [
        PINS.drop(columns="user"),
        overwritten(PINS, "user", 0.1),
        overwritten(PINS, "user", 1 / 2, "NULL"),
        PINS.assign(user=PINS.board),
        pd.concat([PINS, days(20, 25).assign(user="")]),
    ],
    "'board'": [PINS.drop(columns="board"), overwritten(PINS, "board", 1 / 3), PINS.assign(board=PINS.index)],
    "'time'": [PINS.drop(columns="time"), overwritten(PINS.astype(str), "time", 0.1), PINS.assign(time=20_000 * DAY)],
    "'quantity'": [PINS.assign(quantity=1)],
    "known items": [overwritten(PINS, "item", 1 / 3, "unknown")],
}


@pytest.mark.parametrize(("cause", "pins"), [(cause, pins) for cause, some in BAD_PINS.items() for pins in some])
def test_broken_pins_are_found(live, cause, pins):
    found = live.findings(pins=pins)
    assert {(finding.input, finding.doubts_rules) for finding in found} == {("pins", False)}
    assert any(words in finding.message for finding in found for words in cause.split("|"))


def test_a_window_does_not_hide_a_loss_before_it(live):
    assert live.findings(pins=days(10, 21), window_days=5)


def test_pairs_are_judged_on_a_sample_that_several_tasks_read(live, monkeypatch):
    monkeypatch.setattr(pairs, "TASK_PINS", 1000)
    monkeypatch.setattr(pairs, "ANCHOR_PINS", 2000)
    monkeypatch.setattr(pairs, "MOST_PAIRS", 5000)
    assert not live.findings(pins=days(10, 30))
    assert live.findings(pins=scrambled(PINS, "item", 1))


HONEST = {
    "a whole new model": {"features": OTHER_MODEL},
    "a model of another width": {"features": X[:, :10]},
    "a few items are described anew": {"features": np.where(part(COUNT, 0.05)[:, None], -X, X)},
    "a descriptor is added": {"features": [RANDOM.normal(size=(COUNT, 4)), X]},
    "rows in another order": only(ROWS[::-1]) | {"pins": PINS[::-1]},
    "a fifth retires": only(ROWS[ROWS % 5 > 0]),
    "half of the labels are held back": {"items": overwritten(ITEMS, "label", 0.5)},
    "a restock": {"items": ITEMS.assign(eligible=True)},
    "stock turns over": {"items": ITEMS.assign(eligible=RANDOM.random(COUNT) < 0.6)},
    "aisles are renamed and split": {"items": ITEMS.assign(aisle=KIND)},
    "columns are dropped on purpose": {"columns": {}},
    "a first window": {"window_days": 2, "half_life_days": 1},
    "more pins": {"pins": days(0, 40)},
    "a rolling export in a quiet season": {"pins": pd.concat([days(15, 20), days(20, 35, boards=15)])},
    "boards are renamed": {"pins": PINS.assign(board="x" + PINS.board)},
    "a user is erased": {"pins": PINS[PINS.user != "7"]},
    "no pins, on purpose": {"pins": None},
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_day_gives_no_finding(live, name):
    assert live.findings(**HONEST[name]) == []


def test_growth_and_new_columns_pass_unless_a_rule_leaves_nothing(tmp_path):
    schedule = Schedule(tmp_path / "index", features=X[:100], items=ITEMS[["id"]][:100])
    assert not schedule.findings(features=X, items=ITEMS.assign(eligible=ROWS < 60), pins=PINS, columns=COLUMNS)
    for column in {"group": "one"}, {"aisle": IDS}, {"eligible": False}:
        assert schedule.findings(features=X, items=ITEMS.assign(**column), columns={"scope": "aisle"})


def test_aimless_pins_prove_nothing(tmp_path):
    schedule = Schedule(tmp_path / "index", pins=scrambled(PINS, "item", 1))
    for first in 20, 40, 60:
        assert not schedule.findings(pins=scrambled(days(first, first + 20), "item", 1))


def test_boards_that_all_have_twins_are_judged(tmp_path):
    board = np.repeat(np.arange(1200), 2)
    pins = pd.DataFrame({"board": board, "item": np.tile(IDS, 4)})
    assert Schedule(tmp_path / "index", pins=pins).findings(pins=scrambled(pins, "item", 1))


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_a_rolling_export_may_dwindle_but_a_slow_loss_adds_up(tmp_path, dropped):
    schedule = Schedule(tmp_path / "index", pins=days(0, 7, boards=80).drop(columns=dropped))
    for week, boards in enumerate([55, 40, 25], start=1):
        pins = days(7 * week, 7 * week + 7, boards).drop(columns=dropped).sample(frac=1, random_state=0)
        schedule.run(pins=pins)
    for share in 0.88, 0.78, 0.69:
        schedule.run(pins=pins[: round(share * len(pins))])
    with pytest.raises(mtl.InputError, match="gives 434 pins, down from"):
        schedule.run(pins=pins[: round(0.62 * len(pins))])


def test_a_rolling_export_may_run_on_while_the_shop_is_shut(tmp_path):
    schedule = Schedule(tmp_path / "index", pins=days(0, 14))
    schedule.run(pins=days(5, 19))
    assert not schedule.findings(pins=days(10, 19))


@pytest.mark.parametrize(
    ("cells", "eligible"), [(["yes", "", "no"], [True, False, False]), (["", "", "no"], [True, True, False])]
)
def test_a_blank_means_yes_only_in_a_list_of_exceptions(tmp_path, cells, eligible):
    schedule = Schedule(tmp_path / "index", items=ITEMS.assign(eligible=cells * 200))
    assert mtl.open_index(schedule.output).catalogue.eligible[:].tolist() == eligible * 200
    assert not schedule.findings(items=ITEMS.assign(eligible=[cells[0]] * (COUNT - 1) + ["no"]))


@pytest.mark.parametrize("number", [1, 2])
def test_live_versions_of_older_formats_are_judged(tmp_path, number):
    shutil.unpack_archive(Path(__file__).parents[1] / "format" / f"format-{number}.zip", tmp_path)
    live = mtl.open_index(tmp_path / "index.zarr")
    config = load(tmp_path / "config.toml")
    assert findings(live, config) == []
    np.save(tmp_path / "a.npy", slipped(np.load(tmp_path / "a.npy"), 1))
    pd.read_csv(tmp_path / "pins.csv")[:50].to_csv(tmp_path / "pins.csv", index=False)
    assert {finding.input for finding in findings(live, config)} == {"features", "pins"}
