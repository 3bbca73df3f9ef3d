"""Each shelf's own measures, against their definitions and through the command. All data is simulated."""

import json
from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import mtl
from mtl.cli import main
from mtl.evaluation import by_labels
from mtl.evaluation.baselines import Baselines
from mtl.evaluation.exam import Exam
from mtl.evaluation.holdout import item_lots, splits
from mtl.evaluation.kinds import kinds_of
from mtl.evaluation.measures import Hits
from mtl.evaluation.shelf_measures import HeldOutMeasures, MakeUpMeasures
from mtl.evaluation.switches import draw_switches
from mtl.evaluation.trials import Trial
from mtl.evaluation.variant import Variant, build_variant, scratch_stages
from mtl.model import Pins
from mtl.rules.filters import Rules
from tests.evaluation.simulated import blobs, build, lots, pins_of, themed_boards, view, write_csv

COUNT = 60
SHELVES = ["related", "together", "similar"]
FEATURES, LABELS = blobs()


def random_shop(seed):
    """Kinds, pins and lists of ten, some of which end early or are empty."""
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(np.repeat([0, 1, 2, 3, -1], [25, 10, 10, 10, 5])).astype(np.int32)
    known = pins_of(*(rng.choice(rng.integers(10, COUNT), 8, replace=False) for _ in range(30)))
    lists = np.argsort(rng.random((COUNT, COUNT)) + np.eye(COUNT), axis=1)[:, :10]
    lists[np.arange(10) >= rng.integers(0, 20, (COUNT, 1))] = -1
    return kinds, known, lists


@given(st.integers(0, 999))
def test_held_out_measures_agree_with_their_definitions(seed):
    kinds, known, lists = random_shop(seed)
    rng = np.random.default_rng(seed)
    boards = [rng.choice(COUNT, rng.integers(2, 16), replace=False) for _ in range(rng.integers(2, 9))]
    trials = [Trial(board, board[: rng.integers(1, 4)]) for board in boards]

    def found(board, query, listed):
        mates = set(board) - {query}
        other_kinds = {kinds[item] for item in listed if item >= 0} & set(kinds[list(mates)]) - {kinds[query], -1}
        return np.array([len(mates & set(listed)) / min(10, len(mates)), len(other_kinds)])

    expected = {"own": [], "rare": [], "complements": []}
    for number, trial in enumerate(trials):
        others = (trials[number + 1 :] + trials[:number])[:5]
        gains = []
        for place, query in enumerate(trial.queries):
            controls = [found(trial.members, query, lists[one.queries[place % len(one.queries)]]) for one in others]
            gains.append(100 * (found(trial.members, query, lists[query]) - np.mean(controls, axis=0)))
        own, complements = np.transpose(gains)
        is_rare = [np.sum(known.item == query) <= 5 for query in trial.queries]
        expected["own"].append(own.mean())
        expected["complements"].append(complements.mean())
        expected["rare"] += [own[is_rare].mean()] if any(is_rare) else []

    measures = HeldOutMeasures(Exam("given", "", trials, known, np.zeros(COUNT, bool)), kinds, lots(COUNT), 0)
    values = measures.of(lists.__getitem__)
    for name, by_board in expected.items():
        assert list(values.get(name, [])) == pytest.approx(by_board)
    staples = measures.of(lambda rows: np.tile(np.arange(10), (len(rows), 1)))
    assert staples["own"] == pytest.approx(0)
    assert staples["complements"] == pytest.approx(0)


@given(st.integers(0, 999))
def test_make_up_measures_agree_with_their_definitions(seed):
    kinds, known, lists = random_shop(seed)
    counts = Counter(known.item.tolist())
    best_sellers = sorted(range(COUNT), key=lambda item: (-counts[item], lots(COUNT)[item]))[: COUNT // 10]
    entries = Counter(lists[lists >= 0].tolist())
    of_large_kind = [item >= 0 and kinds[item] == 0 for item in lists[kinds == 0].ravel()]
    measures = MakeUpMeasures(known, kinds, lots(COUNT), 0)
    means = {name: values.mean() for name, values in measures.of(lists.__getitem__).items()}
    assert means["commonest"] == pytest.approx(100 * max(entries.values()) / COUNT)
    assert means["dead"] == pytest.approx(100 * np.mean([counts[item] <= 3 for item in lists[best_sellers].ravel()]))
    assert means["same_kind"] == pytest.approx(100 * np.mean(of_large_kind))
    rows, shares = measures.commonest_entries(lists.__getitem__, 3)
    assert [entries[row] for row in rows] == [times for _, times in entries.most_common(3)]
    assert shares == pytest.approx([100 * entries[row] / COUNT for row in rows])


def timed_pins(*rows):
    """From rows of user, item and time. Each set of pins numbers its own users."""
    users, items, times = np.array(rows).T
    names, users = np.unique(users, return_inverse=True)
    return Pins(items, users, users, len(names), len(names), time=times.astype(float), owner_lots=lots(9)[names])


def test_a_switch_goes_from_the_last_item_of_a_kind_to_a_different_next_one():
    kinds = np.array([0, 0, 0, 1, 1, 1, -1, -1], np.int32)
    known = timed_pins((0, 0, 1), (1, 1, 2), (1, 0, 1), (1, 3, 1), (2, 3, 3), (2, 6, 3), (3, 4, 3))
    switched = [(1, 0, 6), (1, 2, 5), (2, 3, 3), (2, 4, 5)]  # the third is a known pin, given again
    loyal = [(1, 3, 5), (1, 4, 6)]
    not_counted = [(2, 7, 5), (2, 0, 5), (4, 1, 5), (3, 5, 5)]  # no kind, a new kind, a new user, an item made new
    exam = Exam("latest", "", [], known, np.arange(8) == 5, timed_pins(*switched, *loyal, *not_counted))
    switches = draw_switches(exam, kinds, lots(8), 0)
    assert sorted(zip(switches.last, switches.following, strict=True)) == [(1, 2), (3, 4)]

    # Given pins share no lots with the index's, and are followed within their own file.
    given = timed_pins((7, 0, 1), (7, 2, 5), (1, 2, 5))
    switches = draw_switches(Exam("given", "", [], known, np.zeros(8, bool), given), kinds, lots(8), 0)
    assert (switches.last.tolist(), switches.following.tolist()) == ([0], [2])


def test_baselines_obey_the_rules_and_stay_full():
    kinds, known, _ = random_shop(0)
    rows = np.arange(COUNT)
    content = np.argsort(np.random.default_rng(0).random((COUNT, COUNT)) - np.eye(COUNT), axis=1)
    rules = Rules(eligible=rows % 3 > 0, scopes=(rows % 2).astype(np.int32), groups=None, blocked=None)
    found = Baselines(view(content), None, rules, lots(COUNT), 10).lists(rows, known, kinds)
    by_popularity = sorted(rows, key=lambda item: (-np.sum(known.item == item), lots(COUNT)[item]))
    for row in rows:
        allowed = {item for item in rows if item % 3 and item % 2 == row % 2 and item != row}
        popular = [item for item in by_popularity if item in allowed]
        of_kind = [item for item in popular if kinds[item] == kinds[row]]
        assert found["popular"](row).tolist() == popular[:10]
        assert found["kind_best"](row).tolist() == [*of_kind, *[-1] * 10][:10]
        assert found["content"](row).tolist() == [item for item in content[row] if item in allowed][:10]
        assert set(found["co_pins"](row)) <= allowed


def test_an_empty_place_is_a_miss_by_labels():
    lists = np.array([[0, 1, 2, -1]])
    assert Hits.of(lists, np.array([0, 1, 0, 0])).found.tolist() == [[True, False, True, False]]
    absent = np.array([False, True, False, True, True])
    assert by_labels._without(lists, absent, np.array([2, 0, 0])).tolist() == [[0, 2, -1]]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Three shelves over 200 orders, one a day. Only every fourth item is eligible, so lists need refilling."""
    folder = tmp_path_factory.mktemp("shelves")
    rows = [(row, f"Thing\t{row}", row % 4 == 0, label) for row, label in enumerate(LABELS)]
    items = write_csv(folder / "items.csv", "id,title,eligible,type", rows)
    orders = [
        (*pin, row // 6 % 20, np.datetime64("2026-01-01") + row // 6) for row, pin in enumerate(themed_boards(LABELS))
    ]
    settings = {"columns": {"category": "type"}, "rerank": {"shelf": SHELVES}, "neighbors": {"size": 21}}
    return mtl.open_index(build(folder, FEATURES, pins=orders, items=items, header="board,item,user,time", **settings))


def test_each_shelf_has_its_own_measures_and_names_its_commonest_entries(index):
    shelves = mtl.evaluate(index).shelves
    assert list(shelves) == SHELVES
    for name, shelf in shelves.items():
        assert shelf.kinds == "category"
        assert list(shelf.systems) == ["popular", "content", "co_pins", "kind_best", "after"]
        assert None not in [shelf.systems["after"][measure] for measure in shelf.measures]
        entries = Counter(index.to_arrow(shelf=name)["neighbor"].to_pylist())
        assert [entries[one.id] for one in shelf.commonest] == [times for _, times in entries.most_common(5)]
        for one in shelf.commonest:
            assert (one.title, one.share) == (index.title(one.id), pytest.approx(100 * entries[one.id] / 240))
    assert shelves["similar"].systems["kind_best"]["same_kind"].mean > 90
    assert shelves["related"].systems["after"]["own"].mean > 1 > shelves["related"].systems["popular"]["own"].mean


def test_the_command_narrows_to_one_shelf(index):
    def run(*options):
        return CliRunner().invoke(main, ["evaluate", str(index.store.root), "--shelf", *options])

    printed = json.loads(run("similar", "--json").stdout)
    assert printed["shelves"] == {"similar": asdict(mtl.evaluate(index).shelves["similar"])}
    assert printed["pins"]["systems"]["after"]["recall"] == printed["shelves"]["similar"]["systems"]["after"]["recall"]
    text = run("similar").stdout
    assert ("same kind" in text, "Shelf related" in text) == (True, False)
    assert f"Thing\\t{printed['shelves']['similar']['commonest'][0]['id']}" in text
    unknown = run("cheap")
    assert (unknown.exit_code, "has no shelf 'cheap'" in unknown.stderr) == (2, True)


def test_a_variant_shows_its_own_lists_through_the_rules(index):
    rows = np.arange(len(index))
    kept = next(splits(index.pins, item_lots(index.catalogue), 0)).kept
    with scratch_stages(index) as stages:

        def shown(pins):
            built = build_variant(index, stages, ["related"], None, pins)["related"]
            return Variant(index, stages, built, pins).shown(rows, 10)[0]

        assert np.array_equal(shown(index.pins), index.shown(rows, 10)[0])
        lists = shown(kept)
    assert (lists % 4 == 0).all()
    assert not np.array_equal(lists, index.shown(rows, 10)[0])


def test_later_pins_score_the_lists_as_shown(index, tmp_path):
    tomorrow = themed_boards(LABELS, 30, seed=1)
    shelves = mtl.evaluate(index, pins=write_csv(tmp_path / "later.csv", "board,item", tomorrow)).shelves
    boards = np.array([item for _, item in tomorrow]).reshape(30, 6)
    for name, shelf in shelves.items():
        lists = index.on_shelf(name).shown(np.arange(len(index)), 10)[0]
        expected = np.mean([len(set(lists[item]) & set(board)) / 5 for board in boards for item in board])
        assert shelf.systems["after"]["recall"].mean == pytest.approx(100 * expected)


def test_without_a_category_the_derived_kinds_are_used_and_the_output_says_so(tmp_path):
    features, labels = blobs(spread=0.1)
    index = mtl.open_index(build(tmp_path, features, pins=themed_boards(labels), rerank={"shelf": "together"}))
    source, kinds = kinds_of([index])
    assert source == "content"
    assert len(set(zip(kinds, labels, strict=True))) == len(set(kinds))  # no kind spans two far-apart blobs
    assert mtl.evaluate(index).shelves["together"].systems["after"]["complements"] is not None
    assert "derived from the content" in CliRunner().invoke(main, ["evaluate", str(index.store.root)]).stdout


def test_without_kinds_the_output_says_what_to_name(tmp_path):
    with_no_ranker = {"rerank": {"shelf": "together", "pins": False}, "embed": {"method": "none"}}
    index = build(tmp_path, FEATURES, pins=themed_boards(LABELS), **with_no_ranker)
    assert mtl.evaluate(index).shelves["together"].systems["after"]["complements"] is None
    assert "input.columns.category" in CliRunner().invoke(main, ["evaluate", index]).stdout
