"""Items and ids give the same catalogue, and the same messages, in however many pieces they are read."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.config import Cluster, load
from mtl.errors import InputError
from mtl.inputs import ingest, lines, spread, table_part
from mtl.inputs.collection import load_collection
from mtl.inputs.spread import Share, Spread
from mtl.inputs.texts import from_texts
from mtl.model import Texts, lots_of
from mtl.runtime.runner import open_runner, thread_runner
from mtl.runtime.workspace import Workspace
from mtl.storage import exchange, records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore

WORDS = st.lists(st.text("aé", max_size=4) | st.just("long" * 200), max_size=70)


def simulated(seed, count):
    """Items, and features that lack some of them, have one more, come in another order and hold an invalid row."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame({"id": [f"é{number}" for number in rng.permutation(count)]})
    for role, kinds in ("label", 4), ("group", count // 2), ("aisle", 9), ("title", count), ("image", 2):
        items[role] = rng.choice(["", *(f"{role}{number}" for number in range(kinds))], count)
    items["eligible"] = rng.choice(["yes", "no"], count)
    ids = rng.permutation([*items.id[3:], "unlisted"])
    return items, pd.DataFrame({"id": ids, "x": np.r_[np.nan, rng.random(len(ids) - 1)]})


def numbered(cells):
    names = [name for name in dict.fromkeys(cells) if name]
    return [names.index(cell) if cell else -1 for cell in cells], names


@settings(max_examples=40)
@given(WORDS, WORDS, st.integers(0, 99))
def test_a_spread_column_answers_as_a_list_does(tiny_pieces, monkeypatch, words, wanted, seed):
    monkeypatch.setattr(spread, "PUT_CHUNK_BYTES", 97)
    rows = np.random.default_rng(seed).permutation([*range(1, len(words)), -1, -1])
    with thread_runner() as runner:
        column, other = (Spread.of(Workspace(runner), Texts.of(some)) for some in (words, wanted))
        firsts, order = column.firsts(ordered=True)
        assert firsts.tolist() == [words.index(word) for word in words]
        assert [words[row] for row in order] == sorted(set(words))
        assert column.find(other).tolist() == [words.index(word) if word in words else -1 for word in wanted]
        assert column.encode()[0].tolist() == numbered(words)[0]
        assert column.take(rows).stored("taken").tolist() == [[*words, ""][row] for row in rows]


@settings(max_examples=5)
@given(st.integers(0, 2**20))
def test_pieces_match_a_literal_reading(collect, tiny_pieces, seed):
    items, features = simulated(seed, 60)
    items.to_csv("i.csv", index=False)
    features.to_csv("f.csv", index=False)
    found = collect(features="f.csv", items="i.csv", columns={"scope": "aisle"}, max_invalid_rows=1).catalogue
    ids = features.id[1:].tolist()
    items = items.set_index("id").reindex(ids, fill_value="")
    assert (found.ids.tolist(), found.titles.tolist(), found.images.tolist()) == (ids, [*items.title], [*items.image])
    assert [ids[row] for row in found.id_order] == sorted(ids)
    assert found.lots.tolist() == lots_of(Texts.of(ids)).tolist()
    assert (found.labels.tolist(), found.label_names.tolist()) == numbered(items.label)
    assert (found.scopes.tolist(), found.scope_names.tolist()) == numbered(items.aisle)
    assert found.groups.tolist() == numbered(items.group)[0]
    assert found.eligible.tolist() == (items.eligible == "yes").tolist()


@pytest.mark.parametrize("workers", [None, 1])
def test_the_stored_bytes_do_not_depend_on_pieces_files_or_workers(workers, folder, monkeypatch):
    items, features = simulated(0, 600)
    blocked = pd.DataFrame({"item": "é7", "neighbor": items.id})
    os.mkdir("parts")
    items[:100].to_csv("parts/1.csv.gz", index=False)
    items[100:].to_parquet("parts/2.parquet", index=False, row_group_size=200)
    features.to_parquet("f.parquet", index=False, row_group_size=200)
    blocked.to_csv(unseen := f"memory://{folder.name}/b.csv", index=False)  # no worker can reach it
    monkeypatch.setattr(spread, "PUT_CHUNK_BYTES", 1500)
    with open_runner(Cluster(workers=workers)) as runner:

        def stored(**inputs):
            shutil.rmtree("index", ignore_errors=True)
            config = load({"output": "index", "input": inputs | {"columns": {"scope": "aisle"}, "max_invalid_rows": 1}})
            found = load_collection(config, StageStore(runner, Folder.at("index")), runner)
            assert not list(folder.glob("index/**/scratch"))
            return records.fingerprint([found.catalogue, found.spaces])

        whole = stored(features=features, items=items, blocked=blocked)
        monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", 8000)
        monkeypatch.setattr(table_part, "ID_ROWS", 100)
        assert stored(features="f.parquet", items="parts", blocked=unseen) == whole


def test_no_column_is_ever_held_whole(folder, monkeypatch):
    """This is also what lets ids outgrow the 2 GiB of an Arrow array."""
    monkeypatch.setattr(exchange, "MAX_PIECE_BYTES", piece := 2**17)
    monkeypatch.setattr(lines, "BLOCK_LENGTH", 2**14)
    items, features = simulated(0, 20_000)
    for name, frame in ("i.csv", items.assign(label="all alike" * 9)), ("f.csv", features):
        frame.assign(id=frame.id.str.zfill(150)).to_csv(name, index=False)
    held, sizes, read, gather = [], [], Share.read, exchange.gather

    def measured(function):
        def call(argument):
            sizes.append((found := function(argument)).nbytes)
            held.append(pa.total_allocated_bytes() - before)
            return found

        return call

    monkeypatch.setattr(Share, "read", measured(read))
    monkeypatch.setattr(spread, "gather", measured(gather))
    config = load({"output": "index", "input": {"features": "f.csv", "items": "i.csv", "max_invalid_rows": 1}})
    with open_runner(Cluster()) as runner:
        runner.budget = type(runner.budget)(runner.budget.memory, 1)
        before = pa.total_allocated_bytes()
        ids = load_collection(config, StageStore(runner, Folder.at("index"))).catalogue.ids
    assert from_texts(ids).to_pylist() == features.id[1:].str.zfill(150).tolist()
    assert len(ids.data) > 20 * piece
    assert max(sizes) < 2 * piece and max(held) < 10 * piece


def test_a_clue_in_one_piece_holds_for_all(write, collect, tiny_pieces):
    np.save("x.npy", np.random.default_rng(0).random((91, 2)))
    write("i/1.csv", "id,label\n" + "".join(f"{n}.0,{'NA' if n else '1.0'}\n" for n in range(90)))
    for last, first_id, names in ("90,2", "0", ["1", "2"]), ("a.b,c.d", "0.0", ["1.0", "NA", "c.d"]):
        write("i/2.csv", f"id,label\n{last}")
        found = collect(features="x.npy", items="i").catalogue
        assert (found.ids[0], found.label_names.tolist()) == (first_id, names)


@pytest.mark.parametrize("key", ["items", "features"])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("a3", r"the id 'a3' is repeated \(first at .*1\.csv, line 5\)"),
        ("", "the id is empty"),
        ("NULL", "the id is 'NULL', which marks a missing value"),
        ("1.2E+11", r"1\.2E\+11 went through floating point"),
        ("x" * 5000, "the id is longer than the limit"),
    ],
)
def test_a_fault_in_a_late_piece_names_its_file_and_line(key, cell, message, write, collect, tiny_pieces):
    for number, letter in enumerate("ab", 1):
        rows = "".join(f"{letter}{n},c,{n}.5\n" for n in range(70))
        write(f"t/{number}.csv", f"id,label,x\n{rows}" + f"\n{cell},c,1\n" * (number - 1))
    with pytest.raises(InputError, match=rf"2\.csv, line 73: {message}"):
        collect(**{"features": write("f.csv", "1\n2\n"), key: "t"})


def test_features_with_ids_resume_from_their_finished_blocks(folder, monkeypatch):
    features = simulated(0, 2000)[1][1:]
    features.to_csv("f.csv", index=False)
    config, read = load({"output": "index", "input": {"features": "f.csv"}}), ingest._read_block

    def failing(reader, check, rows):
        if rows.stop == len(features):
            raise OSError("lost")
        return read(reader, check, rows)

    with thread_runner() as runner:
        with monkeypatch.context() as patched, pytest.raises(OSError, match="lost"):
            patched.setattr(ingest, "_read_block", failing)
            load_collection(config, StageStore(runner, Folder.at("index")))
        found = load_collection(config, stages := StageStore(runner, Folder.at("index")))
    assert stages.runs["ingest"].resumed_blocks > 2
    assert found.catalogue.ids.tolist() == features.id.tolist()
    np.testing.assert_allclose(found.spaces[0].values[:].ravel(), features.x)
