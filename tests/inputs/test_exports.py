"""What ordinary exports and ordinary accidents hold, beside the data."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from mtl.errors import InputError
from mtl.inputs import parts
from mtl.inputs.checks import checked_array
from mtl.inputs.new_items import features_by_name
from mtl.inputs.records import read_columns
from mtl.model import Texts

RANDOM = np.random.default_rng(0)
X, IDS = RANDOM.integers(-999, 999, (40, 6)) / 64, RANDOM.permutation(40) + 1
TABLE, NAMES = pd.DataFrame(X).add_prefix("f"), list(map(str, IDS))
VECTORS = pd.DataFrame({"id": IDS, "v": list(X)})


def saved(frame, name, **options):
    (frame.to_parquet if name.endswith(".parquet") else frame.to_csv)(name, **{"index": False, **options})
    return name


def read(collection):
    return collection.catalogue.ids.tolist(), collection.spaces[0].values.tolist()


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (TABLE.assign(productId=IDS), "'productId' looks like an id"),
        (TABLE.assign(artikel=IDS * 1001), "'artikel' holds whole numbers"),
        (TABLE.assign(id=IDS, n=np.arange(40.0)), "'n' holds whole numbers"),
        (TABLE.assign(code=[f"p{n}" for n in IDS]), "'code' looks like an id"),
        (VECTORS.rename(columns={"id": "artikel"}), "'artikel' looks like an id"),
        (TABLE.assign(all=X.sum(axis=1)), "'all' is the total"),
        (pd.concat([TABLE, TABLE.sum().round(2).to_frame().T]), "(line 42|row 40): the row is a total"),
        (TABLE.assign(id=[*NAMES[1:], "NULL"]), "the id is 'NULL'"),
        (TABLE.assign(id=IDS * 1e17), "floating point"),
        (TABLE.assign(id=[*NAMES[1:], "1.23457E+11"]), "floating point"),
        (TABLE.assign(mass=None), "NaN or missing \\(column 'mass'"),
        (TABLE.assign(updated=1_700_000_000 + IDS % 3), "'updated' holds whole numbers"),
        (TABLE.assign(n=np.arange(1, 41)), "'n' looks like an id"),
        (TABLE.assign(n=np.arange(40) % 20), "'n' holds whole numbers"),
        (TABLE.assign(f2=np.nan), "feature 2 is NaN"),
        (TABLE.assign(price="$5"), "'\\$5' in column 'price' is not a number"),
        (TABLE.mask(np.arange(40)[:, None].repeat(6, 1) == 3), "(line 5|row 3): feature 0 is NaN"),
        (TABLE.assign(tags=[[1, 2]] * 40), "6 columns of numbers and the lists 'tags'"),
        (pd.DataFrame({"v": [str(np.arange(2000.0))] * 3}), "shortened"),
        (pd.DataFrame({"v": ["(5,[0,2],[1.0,2.0])"] * 3}), "is not a number"),
    ],
)
def test_what_is_no_feature_or_item_is_named(frame, message, name, collect):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        collect(features=saved(frame, name))


def test_ids_without_a_header_can_be_named(collect):
    saved(TABLE.set_axis(IDS), "x.tsv", sep="\t", header=False, index=True)
    with pytest.raises(InputError, match="column 1 holds whole numbers"):
        collect(features="x.tsv")
    assert read(collect(features="x.tsv", columns={"id": "column 1"})) == (NAMES, X.tolist())


def test_counts_and_named_features_may_be_free_of_repeats(collect):
    counts = pd.DataFrame(RANDOM.integers(0, 600, (40, 30))).add_prefix("bin")
    assert read(collect(features=saved(counts, "x.csv")))[1] == counts.to_numpy().tolist()
    named = collect(features=saved(TABLE.assign(price=IDS), "x.csv"), columns={"features": ["f0", "f1", "price"]})
    assert named.spaces[0].values[:, 2].tolist() == IDS.tolist()


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_an_index_without_a_name_is_refused_only_where_it_matters(name, write, collect):
    saved(TABLE.set_axis(IDS), name, index=True)
    for order in NAMES, [f"p{n}" for n in IDS]:
        assert read(collect(features=name, items=write("i.csv", "\n".join(["id", *order])))) == (order, X.tolist())
    for items in None, write("i.csv", "\n".join(["id", *NAMES[::-1]])):
        with pytest.raises(InputError, match="looks like an id"):
            collect(features=name, items=items)
    assert read(collect(features=saved(TABLE.reset_index(), name, index=True)))[1] == X.tolist()


@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_counter_and_remarks_are_left_out(name, collect):
    frame = TABLE.assign(id=IDS, position=np.arange(1, 41), brand_id=IDS % 3, checked="by hand", notes=None)
    assert read(collect(features=saved(frame, name))) == (NAMES, X.tolist())


def test_lists_that_begin_with_their_item_may_come_in_any_order(write, collect):
    items = write("list.txt", "".join(f"p{n}\n" for n in range(1, 41)))
    ids, lists = read(collect(lists=write("l.txt", "".join(f"p{n} p{n % 40 + 1}\n" for n in IDS)), items=items))
    assert {ids[own]: ids[other] for own, other in lists} == {f"p{n}": f"p{n % 40 + 1}" for n in IDS}


def test_parquets_types_say_what_a_column_is(collect):
    assert read(collect(features=saved(TABLE.assign(id=IDS, postcode="01234"), "x.parquet"))) == (NAMES, X.tolist())
    pq.write_table(pa.table({"v": [None] * 99 + X.tolist()}), "x.parquet")
    assert read(collect(features="x.parquet", max_invalid_rows=99))[1] == X.tolist()


def test_a_named_range_is_the_id(collect):
    TABLE.set_axis(pd.RangeIndex(100, 140, name="sku")).to_parquet("x.parquet", row_group_size=7)
    assert read(collect(features="x.parquet")) == (list(map(str, range(100, 140))), X.tolist())


def test_null_marks_are_no_group_and_floats_match_integers(write, collect):
    items = write("i.csv", "id,group,label\n1,\\N,NULL\n2,NA,NA\n3,nan,EU\n4,-1,EU\n5,7.0,\n6,7,\n")
    features = write("x.csv", "id,x\n" + "".join(f"{n},{n}\n" for n in range(1, 7)))
    collection = collect(features=features, items=items, pins=write("p.csv", "item,user,board\n2.0,NULL,b\n"))
    assert collection.catalogue.groups.tolist() == [-1, -1, -1, -1, 0, 0]
    assert collection.catalogue.label_names.tolist() == ["NA", "EU"]
    assert (collection.pins.item.tolist(), collection.pins.users) == ([1], 0)


def test_a_partition_is_a_column_and_part_of_the_hash(folder, collect):
    features, items = saved(VECTORS, "x.parquet"), pd.DataFrame({"id": IDS, "eligible": IDS > 9})
    items.to_parquet("items", partition_cols=["eligible"])
    before = collect(features=features, items="items")
    assert before.catalogue.eligible.tolist() == (IDS > 9).tolist()
    os.rename(next(folder.glob("items/eligible=[Tt]rue")), "items/eligible=no")
    assert collect(features=features, items="items/eligible=*").sources["items"] != before.sources["items"]
    with pytest.raises(InputError, match="split into partitions, so it cannot say which item"):
        collect(features=saved(TABLE, "x.csv"), items="items")
    TABLE.assign(side=IDS % 2).to_parquet("parts", partition_cols=["side"])
    with pytest.raises(InputError, match="loses the order of rows"):
        collect(features="parts")


def test_no_file_of_a_folder_is_passed_over_in_silence(folder, write, collect, caplog):
    features = saved(VECTORS, "x.parquet")
    for name, board in {"pins/1.csv": 1, "pins/000000_0": 2, "pins/3.txt": 3, "far/4.csv": 4, "pins/_5.csv": 5}.items():
        write(name, f"item,board\n1,{board}\n")
    write("pins/part-00007.csv", "")
    os.symlink(folder / "far", "pins/linked")
    os.symlink(folder / "pins", "far/circle")
    assert collect(features=features, pins="pins").pins.boards == 4
    assert "_5.csv" in caplog.text
    write("pins/6.xlsx", b"PK\3\4")
    with pytest.raises(InputError, match=r"6\.xlsx: is in a format that mtl does not read; it reads Parquet"):
        collect(features=features, pins="pins")


@pytest.mark.parametrize("location", ["t", "t/*/*.parquet", "t/day=1"])
def test_a_delta_table_is_refused_by_name(location, folder, write, collect):
    (folder / "t").mkdir()
    write("t/_delta_log/0.json", "{}")
    VECTORS.assign(day=1).to_parquet("t", partition_cols=["day"])
    with pytest.raises(InputError, match="is a Delta table"):
        collect(features=location)


def test_parts_may_order_their_columns_differently(folder, collect):
    (folder / "x").mkdir()
    saved(TABLE.assign(id=IDS)[:30], "x/1.csv")
    saved(TABLE.assign(id=IDS).iloc[30:, ::-1], "x/2.parquet")
    collection = collect(features="x")
    order = [int(name[1]) for name in collection.feature_names[0].tolist()]
    assert read(collection) == (NAMES, X[:, order].tolist())


def test_a_file_of_rules_must_cover_the_items(collect):
    features, items = saved(VECTORS, "x.parquet"), pd.DataFrame({"id": IDS, "eligible": True, "group": 1})
    for cut in items[:30].drop(columns="group")[::-1], items[:30].drop(columns="eligible"):
        with pytest.raises(InputError, match=r"i\.csv: lacks 10 of the 40 items.*cut short"):
            collect(features=features, items=saved(cut, "i.csv"))
    assert (
        collect(features=features, items=saved(items[1:], "i.csv")).catalogue.eligible.tolist() == [False] + [True] * 39
    )
    exceptions = saved(items[3:5].assign(eligible=False), "i.csv")
    assert np.flatnonzero(~collect(features=features, items=exceptions).catalogue.eligible).tolist() == [3, 4]


def test_a_classes_file_is_keyed_by_name(write, collect):
    write("udlf/list.txt", "b\na\nc\n")
    classes, matrix = write("udlf/classes.txt", "a:1\nb:2\nc:1\n"), write("m.txt", "0 1 2\n1 0 3\n2 3 0\n")
    for given in {"distances": matrix, "items": "udlf"}, {"lists": write("l.txt", "b a\na c\nc a\n"), "items": classes}:
        catalogue = collect(**given).catalogue
        assert (catalogue.ids.tolist(), [catalogue.label_names[at] for at in catalogue.labels]) == ([*"bac"], [*"211"])
    with pytest.raises(InputError, match="keyed by name"):
        collect(distances=matrix, items=classes)


def test_word2vec_and_glove_text(write, collect):
    def lines(ids):
        return "".join(f"{key} {' '.join(map(str, row))} \n" for key, row in zip(ids, X, strict=True))

    words = [",", '"', "#", "a,b", *(f"w{n}" for n in range(36))]
    assert read(collect(features=write("x.vec", "40 6\n" + lines(IDS)))) == (NAMES, X.tolist())
    assert read(collect(features=write("x.txt", lines(words)))) == (words, X.tolist())
    with pytest.raises(InputError, match="has 40 vectors, but declares 41"):
        collect(features=write("x.vec", "41 6\n" + lines(IDS)))


def test_sparks_dense_and_sparse_vectors(collect):
    vectors = [{"type": 0, "size": 3, "indices": [2], "values": [5.0]}, {"type": 1, "values": [1.0, 2, 3]}, None]
    vectors.append({"type": 0, "size": 3, "indices": [], "values": []})
    pq.write_table(pa.table({"features": vectors}), "x.parquet")
    assert read(collect(features="x.parquet", max_invalid_rows=1)) == ([*"013"], [[0, 0, 5], [1, 2, 3], [0, 0, 0]])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_matrices(kind, collect, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_VALUES", 50)
    sparse.save_npz("x.npz", kind(X.clip(0)))
    np.testing.assert_array_equal(collect(features="x.npz").spaces[0].values, X.clip(0))


def test_a_key_that_first_appears_late_in_json_lines(write, collect):
    lines = [f'{{"id": {n}}}\n' for n in range(99)] + ['{"id": 99, "eligible": false}\n']
    np.save("x.npy", np.eye(100))
    assert collect(features="x.npy", items=write("i.jsonl", "".join(lines))).catalogue.eligible.sum() == 99
    with pytest.raises(InputError, match=r"i\.jsonl, line 100"):
        collect(features="x.npy", items=write("i.jsonl", "".join(lines)[:-5]))


def test_pythons_nan_in_json_lines_and_a_typographic_minus(write, collect):
    name = write("x.jsonl", '{"id": "NaN-1", "v": [1, 2]}\n{"id": "b", "v": [NaN, 2]}\n')
    assert read(collect(features=name, max_invalid_rows=1)) == (["NaN-1"], [[1, 2]])
    assert read(collect(features=write("x.csv", "\u22121,2\n\u22123,4\n"))) == (["0", "1"], [[-1, 2], [-3, 4]])


def test_padded_lists_go_on_with_their_neighbours_lists(collect):
    lists = np.array([[0, 1, 2, -1], [2, -1, -1, -1], [2, 0, 1, -1], [3, -1, 4, -1], [4, 3, -1, -1]])
    np.save("l.npy", lists)
    collection = collect(lists="l.npy")
    full = collection.spaces[0].values
    assert full[:3].tolist() == [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
    assert full[3:, :2].tolist() == [[3, 4], [4, 3]]
    assert collection.catalogue.blocked.tolist() == [3 << 32 | int(full[3, 2]), 4 << 32 | int(full[4, 2])]
    np.testing.assert_array_equal(checked_array(lists, "lists"), full)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.table])
def test_new_items_are_matched_by_name(convert):
    names = Texts.of(TABLE.columns)
    for frame in TABLE.iloc[:, ::-1].assign(price=3, note="x"), VECTORS, pd.DataFrame(X).rename(columns=str):
        np.testing.assert_array_equal(features_by_name(convert(frame), names), X)
    np.testing.assert_array_equal(features_by_name(convert(TABLE), None), X)
    with pytest.raises(InputError, match="has no column 'f2'"):
        features_by_name(convert(TABLE.rename(columns={"f2": "g"})), names)
    assert features_by_name(X, names) is X


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_tags_are_joined(kind, folder):
    frame = pl.DataFrame({"tags": [["x", None, "y"], None, [], ["z"]]}).cast(pl.List(kind))
    frame.write_parquet("x.parquet")
    frame.write_ipc("x.arrow")
    for name in "x.parquet", "x.arrow":
        assert read_columns(name, ["tags"]).columns["tags"].to_pylist() == ["x, y", "", "", "z"]


def test_every_column_as_text(folder):
    frame = pd.DataFrame(
        {"Name": ["cup", None], "price": [1e30, 2.5], "v": [[1], [2]], "tags": [["x", "y"], []]}, index=["a", "b"]
    )
    found = read_columns(saved(frame, "x.parquet", index=True), ["name"]).columns
    texts = {name: cells.to_pylist() for name, cells in found.items()}
    assert texts == {"id": ["a", "b"], "Name": ["cup", ""], "price": ["1e+30", "2.5"], "tags": ["x, y", ""]}
