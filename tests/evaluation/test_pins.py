"""Hold-outs, repeated pins, baselines and the measures by pins."""

from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mtl
from mtl.evaluation import baselines
from mtl.evaluation.by_pins import score_by_pins
from mtl.evaluation.exam import Exam
from mtl.evaluation.holdout import splits
from mtl.evaluation.lists import coverage
from mtl.evaluation.trials import draw_trials
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import locate
from mtl.model import Order, Texts
from mtl.rules.filters import Rules
from tests.evaluation.simulated import blobs, build, lots, pins_of, themed_boards, view, write_csv
from tests.inputs.grouping import grouping

FEATURES, LABELS = blobs()
IDS, LOTS = Texts.of(map(str, range(240))), lots(240)


def day(number):
    return str(np.datetime64("2026-01-01") + number)


@pytest.fixture
def read(tmp_path):
    def read(header, rows, **settings):
        return read_pins(locate(write_csv(tmp_path / "read.csv", header, rows)), IDS, **settings)

    return read


def orders(timed):
    """Rows of board, item, user and perhaps time: 200 orders by 50 users, one a day."""
    rows = [
        (board, item, f"u{row // 6 % 50}", day(row // 6)) for row, (board, item) in enumerate(themed_boards(LABELS))
    ]
    return ("board,item,user,time", rows) if timed else ("board,item,user", [row[:3] for row in rows])


def scored(exam, before, after):
    """`before` and `after` have a list for each item, which starts with that item. `before` is the content too."""
    count, top = len(before), len(before[0]) - 1
    rivals = baselines.Baselines(view(before), None, Rules(None, None, None, None), lots(count), top)
    ours = {"before": np.array(before)[:, 1:].__getitem__, "after": np.array(after)[:, 1:].__getitem__}
    covered = {name: coverage(lists, Order.of(np.arange(count))) for name, lists in ours.items()}
    return score_by_pins(exam, rivals.lists(np.arange(count), exam.known, None) | ours, covered, lots(count))


def test_recall_and_coverage_by_hand():
    before, after = [[row, (row + 1) % 5] for row in range(5)], [[0, 2], [1, 0], [2, 0], [3, 1], [4, -1]]
    trials, known = draw_trials(pins_of([0, 2], [1, 3, 4], [4]), lots(5), 0), pins_of([3, 4], [3, 4], [3])
    scores = scored(Exam("given", "", trials, known, np.zeros(5, bool)), before, after)
    assert (scores.boards, scores.queries) == (2, 5)
    assert (scores.recall.before, scores.recall.after, scores.recall.baseline) == pytest.approx((100 / 6, 400 / 6, 50))
    assert scores.coverage == {"before": 100, "after": 60, "baseline": 40}
    assert scores.systems["co_pins"].recall.mean == pytest.approx(100 / 3)
    assert (scores.systems["after"].new.mean, scores.systems["after"].spread) == (50, 60)


@given(st.integers(0, 999))
def test_measures_agree_with_their_definitions(seed):
    rng, count = np.random.default_rng(seed), 40
    lists, new = np.argsort(rng.random((count, count)) - np.eye(count), axis=1)[:, :11], np.arange(count) < 6
    known = pins_of(*(range(6, end) for end in range(7, count + 1)))  # item 6 has most pins, and each later one fewer
    head = {item for item in range(6, count) if np.sum(known.item <= item) <= len(known.item) / 3}
    boards = [[0, 20, 21], *(rng.choice(count, rng.integers(2, 16), replace=False) for _ in range(8))]
    trials, expected = draw_trials(pins_of(*boards), lots(count), seed), {"recall": [], "tail": [], "new": []}
    for trial in trials:
        values = {name: [] for name in expected}
        for query in trial.queries:
            mates, listed = set(trial.members) - {query}, set(lists[query, 1:])
            values["new" if new[query] else "recall"].append(len(mates & listed) / min(10, len(mates)))
            if not new[query] and (tail := mates - head):
                values["tail"].append(len(tail & listed) / min(10, len(tail)))
        for name, found in values.items():
            expected[name] += [np.mean(found)] if found else []
    ours = scored(Exam("boards", "", trials, known, new), lists, lists).systems["after"]
    for name, found in expected.items():
        assert getattr(ours, name).mean == pytest.approx(100 * np.mean(found))


@given(st.lists(st.sets(st.integers(0, 14), min_size=1), min_size=1, max_size=8), st.integers(0, 99))
def test_the_co_pin_baseline_goes_by_shared_boards_and_then_by_content(boards, seed):
    content = np.argsort(np.random.default_rng(seed).random((15, 15)) - np.eye(15), axis=1)[:, 1:]
    found = baselines.most_co_pinned(pins_of(*boards), lots(15), np.arange(15), content[:, :8], 5)
    for query, listed in enumerate(found.tolist()):
        order = [*content[query, :8], *sorted(content[query, 8:], key=lots(15).__getitem__, reverse=True)]
        assert listed == sorted(order, key=lambda item: -sum({query, item} <= board for board in boards))[:5]


def test_the_co_pin_baseline_samples_the_boards_of_a_very_popular_item(monkeypatch):
    monkeypatch.setattr(baselines, "MAX_PINS_COUNTED", 10)
    pins, content = pins_of(*([0, item] for item in range(1, 9))), np.array([[9, 10, 11, 12, 13]])
    assert sorted(baselines.most_co_pinned(pins, lots(14), np.array([0]), content, 5)[0]) == [1, 3, 5, 7, 9]


@pytest.mark.parametrize("timed", [False, True])
def test_the_kept_pins_are_those_of_a_file_without_the_others(read, timed):
    header, rows = orders(timed)
    settings = {"half_life_days": 30} if timed else {}
    split = next(splits(read(header, rows, **settings), LOTS, 0, 30 * 86400))
    assert (split.held_out, split.made_new.sum()) == ("latest" if timed else "users", 24)
    if timed:
        earlier = [row for row in rows if row[3] < day(160)]
    else:
        assert split.kept.users == 40
        items_of = {user: {row[1] for row in rows if row[2] == user} for user in {row[2] for row in rows}}
        kept = [set(split.kept.item[split.kept.user == user]) for user in range(40)]
        earlier = [row for row in rows if items_of[row[2]] - set(np.flatnonzero(split.made_new)) in kept]
    expected = read(header, [row for row in earlier if not split.made_new[row[1]]], **settings)

    def described(pins):
        times = np.zeros(len(pins.item)) if pins.time is None else pins.time
        return grouping(list(zip(pins.item, pins.board, pins.user, times, strict=True))), pins.boards, pins.users

    assert described(split.kept) == described(expected)
    if timed:
        assert np.sort(split.kept.weight) == pytest.approx(np.sort(expected.weight))


def test_an_item_with_only_held_out_pins_is_not_scored(read):
    header, rows = orders(timed=True)
    rows = [row for row in rows if row[1] != 7] + [("last", item, "u0", day(200)) for item in (7, 8, 9)]
    held = next(splits(read(header, rows), LOTS, 0)).held
    assert (7 in held.item, 8 in held.item) == (False, True)


def test_pins_that_nearly_all_have_one_time_are_held_out_by_user(read):
    header, rows = orders(timed=True)
    assert (
        next(splits(read(header, [(*row[:3], day(number < 6)) for number, row in enumerate(rows)]), LOTS, 0)).held_out
        == "users"
    )


def test_the_order_of_rows_decides_no_hold_out(tmp_path):
    (header, rows), found = orders(timed=False), []
    for name, order in ("a", np.arange(240)), ("b", np.random.default_rng(0).permutation(240)):
        (folder := tmp_path / name).mkdir()
        items, pins = write_csv(folder / "items.csv", "id", order[:, None]), rows if name == "a" else rows[::-1]
        settings = {"embed": {"method": "none"}, "rerank": {"method": "none"}}
        found.append(asdict(mtl.evaluate(build(folder, FEATURES[order], None, pins, items, header, **settings))))
    assert found[0] == found[1]


def queries(given, seen):
    return sorted(sorted(trial.queries.tolist()) for trial in draw_trials(given, LOTS, 0, seen))


OLD = [("a", item, "ann", day(0)) for item in (0, 1, 2, 3)] + [("b", item, "bob", day(1)) for item in (4, 5, 6)]
FULL = "board,item,user,time"


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("board,item", [("c", 0), ("c", 4)], [[0, 4]]),  # a new board
        ("board,item", [("a", 0), ("a", 1)], []),  # an old one cut short
        ("board,item", [("a", item) for item in (0, 1, 2, 3, 9)], [[9]]),  # or grown
        ("board,item", [(board * 2, item) for board, item, *_ in OLD], []),  # all renamed
        ("board,item,user", [("c", 0, "ann"), ("c", 1, "ann")], []),
        (FULL, [*OLD, ("c", 0, "ann", day(5)), ("c", 1, "ann", day(5))], [[0, 1]]),  # bought again
        (FULL, [*OLD, ("a", 0, "ann", day(5))], []),  # pinned again on its old board
        (FULL, [(*row[:3], day(9)) for row in OLD], []),  # stamped with the time of export
    ],
)
def test_only_pins_that_the_index_has_not_seen_are_queries(read, columns, rows, expected):
    seen = read(columns, [row[: columns.count(",") + 1] for row in OLD])
    assert queries(read(columns, rows), seen) == expected


def test_old_boards_are_known_by_their_items(read):
    given = read("board,item", [("x", 0), ("x", 1), ("y", 4), ("y", 5), ("y", 6), ("y", 9), ("z", 0), ("z", 4)])
    assert queries(given, read(FULL, OLD)) == [[0, 4], [9]]
    assert queries(read("board,item,time", [("x", 0, day(5)), ("x", 1, day(5))]), read(FULL, OLD)) == [[0, 1]]


def test_min_users_holds_in_the_variant(tmp_path):
    # Each user repeats a board of their own, and the latest repeats are held out.
    noise = np.random.default_rng(1).normal(size=(240, 3))
    rows = [(f"{item // 6}-{visit}", item, item // 6, day(visit)) for item in range(240) for visit in range(5)]
    found = mtl.evaluate(build(tmp_path, noise, pins=rows, header=FULL)).pins
    assert found.held_out == "latest"
    assert found.systems["after"].recall.mean < 15 < 80 < found.systems["co_pins"].recall.mean
