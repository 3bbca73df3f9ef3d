"""Pins give the same numbers, and the same messages, in however many pieces they are read."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.config import Cluster, Columns
from mtl.errors import InputError
from mtl.inputs import lines, pins
from mtl.inputs.pins import ingest_pins, read_pins
from mtl.inputs.sources import hashed, locate
from mtl.model import Texts
from mtl.runtime.runner import open_runner
from mtl.storage import exchange, records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore
from tests.inputs.grouping import grouping

IDS = Texts.of(f"é{number * 7 % 50}" for number in range(50))
WEIGHTED = Columns(weight="weight")


def simulated(seed, count, owners=30):
    rng = np.random.default_rng(seed)
    board, user = (rng.choice(["", *(f"o{n}" for n in range(owners))], count) for _ in range(2))
    columns = {"item": [f"é{n}" for n in rng.integers(55, size=count)], "board": board, "user": user}
    columns |= {"weight": rng.integers(-1, 9, count) / 2, "time": 1.7e9 + rng.integers(10, size=count) * 86400}
    return pd.DataFrame(columns)[(board != "") | (user != "")]


def literal(frame, scope):
    """Each distinct pin with its weight and time, under a window of 8 days and a half-life of 1."""
    frame, rows, found = frame[frame.weight > 0], {item: row for row, item in enumerate(IDS.tolist())}, {}
    for pin in frame[(frame.time >= frame.time.max() - 8 * 86400) & frame.item.isin(rows)].itertuples():
        board, user = (not pin.board, pin.board or pin.user), (not pin.user, pin.user or pin.board)
        key = rows[pin.item], (board, user) if scope == "user" else board, user
        weight, time = found.get(key, (0, 0))
        found[key] = weight + pin.weight * 2 ** ((pin.time - frame.time.max()) / 86400), max(time, pin.time)
    return [(*key, *value) for key, value in found.items()]


@settings(max_examples=15)
@given(st.integers(0, 2**20), st.sampled_from(["user", "shared"]), st.sampled_from([2, 30]))
def test_pieces_match_a_literal_reading(folder, tiny_pieces, seed, scope, owners):
    frame = simulated(seed, 120, owners)
    frame.to_csv("p.csv", index=False)
    found = read_pins(locate("p.csv"), IDS, WEIGHTED, scope, 8, 1)
    expected = literal(frame, scope)
    columns = found.item, found.board, found.user, found.weight, found.time
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    assert rows == sorted(rows)
    assert grouping(rows) == grouping(expected)
    assert (found.user >= found.users - found.guests).sum() == sum(is_guest for _, _, (is_guest, _), *_ in expected)


@settings(max_examples=15)
@given(st.integers(0, 2**20), st.sampled_from(["user", "shared"]), st.sets(st.sampled_from(["weight", "time", "user"])))
def test_other_names_give_the_same_arrays(tiny_pieces, seed, scope, dropped):
    frame = simulated(seed, 120).drop(columns=list(dropped))
    frame = frame[frame.board != ""] if "user" in dropped else frame
    frame = pd.concat([frame, frame[:9].assign(board=[f"twin{n % 3}" for n in range(9)], item="é1")])
    names = sorted({*frame.board, *frame.get("user", ())} - {""})
    renamed = frame.replace(dict(zip(names, np.random.default_rng(seed).permutation(names), strict=True)))
    columns = Columns() if "weight" in dropped else WEIGHTED
    one, other = (records.fingerprint(read_pins(locate(pins), IDS, columns, scope)) for pins in (frame, renamed[::-1]))
    assert one == other


@pytest.mark.parametrize(("timed", "least_kept"), [(True, 0.99), (False, 0.85)])
def test_lots_are_distinct_and_a_few_more_pins_move_few(timed, least_kept):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"item": rng.choice(IDS.tolist(), 5000), "user": rng.integers(1000, size=5000)})
    frame = frame.assign(time=1.7e9 + np.arange(5000)) if timed else frame
    before, after = (read_pins(locate(pins), IDS).owner_lots for pins in (frame[:4950], frame))
    assert len(set(after)) == frame.user.nunique()
    assert np.isin(before, after).mean() > least_kept


@pytest.mark.parametrize("workers", [None, 1])
def test_the_stored_bytes_do_not_depend_on_pieces_files_or_workers(workers, folder, monkeypatch):
    frame = simulated(0, 3000)
    os.mkdir("parts")
    frame[:2000].to_parquet("parts/1.parquet", index=False, row_group_size=300)
    frame[2000:].to_csv("parts/2.csv.gz", index=False)
    monkeypatch.setattr(pins, "STORED_ROWS", 1000)
    with open_runner(Cluster(workers=workers)) as runner:

        def stored(source, columns):
            shutil.rmtree("index", ignore_errors=True)
            found = StageStore(runner, Folder.at("index"))("pins", ingest_pins, hashed(source), IDS, columns, "shared")
            assert not list(folder.glob("index/**/scratch"))
            return records.fingerprint(found)

        only_users = frame[frame.user != ""][["item", "user"]]
        whole = stored(locate(frame[::-1]), WEIGHTED), stored(locate(only_users), Columns())
        monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", 40_000)
        assert (stored(locate(f"{folder}/parts"), WEIGHTED), stored(locate(only_users[::-1]), Columns())) == whole
        frame.to_csv(unseen := f"memory://{folder.name}/p.csv", index=False)  # no worker can reach it
        assert stored(locate(unseen), WEIGHTED) == whole[0]


def test_memory_follows_the_piece_and_not_the_pins(folder, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", 2**18)
    monkeypatch.setattr(lines, "BLOCK_LENGTH", 2**14)
    monkeypatch.setattr(pins, "STORED_ROWS", 2**12)
    simulated(0, 100_000, owners=3000).to_csv("p.csv", index=False)
    held, split = [], exchange.Exchange.split

    def measured(*arguments, **named):
        held.append(pa.total_allocated_bytes() - before)
        return split(*arguments, **named)

    monkeypatch.setattr(exchange.Exchange, "split", measured)
    with open_runner(Cluster()) as runner:
        runner.budget = type(runner.budget)(runner.budget.memory, 1)
        before, stages = pa.total_allocated_bytes(), StageStore(runner, Folder.at("index"))
        found = stages("pins", ingest_pins, hashed(locate("p.csv")), IDS, WEIGHTED, "shared")
    assert len(found.item) > 60_000 and len(held) > 60
    assert max(held) < 10 * 2**18  # as one table, they take 25 pieces


def test_a_clue_in_one_piece_holds_for_all(write, tiny_pieces):
    rows = [f"é1;7.0;{n % 9 + 1},500;02.03.2026" for n in range(90)]
    write("p/1.csv", "\n".join(["item;board;weight;time", *rows]))
    write("p/2.csv", "item,board,weight,time\né1,7,1,02.03.2026")
    alone = read_pins(locate("p"), IDS, WEIGHTED)
    assert (alone.weight.tolist(), alone.time) == ([496], None)
    write("p/3.csv", "item;board;weight;time\né1;a.b;2;13.03.2026")
    assert read_pins(locate("p"), IDS, WEIGHTED).time.tolist() == [1772409600] * 2 + [1772409600 + 11 * 86400]
    write("q/1.csv", "item;board;weight\n" + "é1;a;1.500\n" * 90)
    with pytest.raises(InputError, match="may have a decimal mark or a thousands separator"):
        read_pins(locate("q"), IDS, WEIGHTED)
    write("q/2.csv", "item;board;weight\né1;a;0.5")
    assert read_pins(locate("q"), IDS, WEIGHTED).weight.tolist() == [135.5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",b,u,2020-01-01", "the pin has no item"),
        ("é1,b1,other,2020-01-01", "board 'b1' appears under the users 'a1' and 'other'"),
        ("é1,b,u,soon", "the time 'soon'"),
        ("é1,b,u,2999-01-01\né1,b,u,2999-02-01\né1,b,u,2999-02-01", "is the first of 3 pins from the future"),
    ],
)
def test_a_fault_in_a_late_piece_names_its_file_and_line(row, message, write, tiny_pieces):
    rows = "item,board,user,time\n" + "".join(f"é{n % 50},b{n},a{n},2020-01-01\n" for n in range(70))
    write("p/1.csv", rows)
    write("p/2.csv", f"{rows}\n{row}\n")
    with pytest.raises(InputError, match=rf"2\.csv, line 73: {message}"):
        read_pins(locate("p"), IDS, window_days=9)
