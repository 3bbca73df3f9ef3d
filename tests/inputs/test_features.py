import gzip
from decimal import Decimal

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from mtl.config import Columns
from mtl.errors import InputError
from mtl.inputs import parts, readers, table_part
from mtl.inputs.checks import checked_array
from mtl.inputs.matrices import open_matrix, peek
from mtl.inputs.new_items import read_features
from mtl.inputs.sources import locate

X = np.random.default_rng(0).normal(size=(700, 5)).astype(np.float32)
IDS = [f"é{row * 37 % 700}" for row in range(700)]
NUMBERS = [str(row) for row in range(700)]
TABLE = pa.table({"ID": IDS, **{f"x{at}": X[:, at] for at in range(5)}, "label": np.arange(700) % 3})
VECTORS = pa.table({"id": IDS, "price": np.ones(700), "vector": pa.array(X.tolist(), pa.list_(pa.float32()))})
FIXED = pa.table({"vector": pa.FixedSizeListArray.from_arrays(X.ravel(), 5)})


def csv_text(header="", ids=False):
    return header + "".join(",".join([IDS[at]] * ids + [*map(repr, row)]) + "\n" for at, row in enumerate(X.tolist()))


def save_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / "notes.txt").write_text("made at night")
    for number, (start, stop) in {1: (0, 10), 2: (10, 10), 9: (10, 333), 10: (333, 700)}.items():
        pq.write_table(VECTORS[start:stop], path / f"part-{number}.parquet", row_group_size=100)


def save_group(path):
    group = zarr.open_group(path)
    group.create_array("embedding", data=X, chunks=(300, 2))
    group.create_array("id", shape=(700,), dtype=str)[:] = IDS


FORMS = {
    "plain.npy": (lambda path: np.save(path, X), NUMBERS),
    "by [column].npy": (lambda path: np.save(path, np.asfortranarray(X)), NUMBERS),
    "big-endian.npy": (lambda path: np.save(path, X.astype(">f4")), NUMBERS),
    "stored.npz": (lambda path: np.savez(path, X), NUMBERS),
    "packed.npz": (lambda path: np.savez_compressed(path, x=np.asfortranarray(X), ids=IDS), IDS),
    "array.zarr": (lambda path: zarr.create_array(path, data=X, chunks=(90, 5)), NUMBERS),
    "old.zarr": (lambda path: zarr.create_array(path, data=X, zarr_format=2), NUMBERS),
    "group.zarr": (save_group, IDS),
    "columns.parquet": (lambda path: pq.write_table(TABLE, path, row_group_size=333), IDS),
    "list.parquet": (lambda path: pq.write_table(VECTORS, path), IDS),
    "fixed.parquet": (lambda path: pq.write_table(FIXED, path), NUMBERS),
    "parts": (save_parts, IDS),
    "bare.csv": (lambda path: path.write_text(csv_text()), NUMBERS),
    "bare-ids.csv": (lambda path: path.write_text(csv_text(ids=True)), IDS),
    "header.csv": (lambda path: path.write_text(csv_text("id,a,b,c,d,e\n", True)), IDS),
    "pandas.csv": (lambda path: path.write_text(csv_text("0,1,2,3,4\n")), NUMBERS),
    "pandas-index.csv": (lambda path: path.write_text(csv_text(",0,1,2,3,4\n", True)), IDS),
    "packed.csv.gz": (lambda path: path.write_bytes(gzip.compress(csv_text().encode())), NUMBERS),
    "savetxt.txt": (lambda path: np.savetxt(path, X), NUMBERS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_features(name, folder, collect):
    save, ids = FORMS[name]
    save(folder / name)
    collection = collect(features=name)
    np.testing.assert_array_equal(collection.spaces[0].values, X)
    assert collection.catalogue.ids.tolist() == ids
    assert [ids[row] for row in collection.catalogue.id_order] == sorted(ids, key=str.encode)
    values, own_ids = read_features(name)
    np.testing.assert_array_equal(values, X)
    assert own_ids == (None if ids is NUMBERS else ids)
    rows, width, _ = peek(locate(name))
    assert width == 5
    assert rows == 700 or ((".csv" in name or ".txt" in name) and 200 < rows < 800)


@pytest.mark.parametrize(
    ("given", "stored"),
    [("?", "f4"), ("u1", "f4"), ("i2", "f4"), ("f2", "f4"), ("i4", "f8"), ("u8", "f8"), ("f8", "f8")],
)
def test_types_are_stored_without_loss(given, stored, collect):
    values = np.array([[1, 0], [2**24 + 1 if stored == "f8" else 100, 1]]).astype(given)
    np.save("x.npy", values)
    pq.write_table(pa.table({"a": values[:, 0], "b": values[:, 1]}), "x.parquet")
    found = [collect(features=name).spaces[0].values for name in ("x.npy", "x.parquet")]
    for array in [*found, checked_array(values)]:
        assert array.dtype == stored
        assert array.tolist() == values.tolist()


def test_columns_can_be_chosen_and_named(collect):
    table = {"SKU": [7, 8], "name": ["a", "b"], "p": [Decimal("1.5"), Decimal("2.5")], "v": [[1, 2], [3, 4]]}
    pq.write_table(pa.table(table), "x.parquet")
    collection = collect(features="x.parquet", columns={"id": "sku", "features": ["v", "p"]})
    assert collection.spaces[0].values.tolist() == [[1, 2, 1.5], [3, 4, 2.5]]
    assert collection.catalogue.ids.tolist() == ["7", "8"]


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e30, "overflow")])
def test_an_invalid_value_is_placed(value, cause, collect):
    values = X.copy()
    values[611, 3] = value
    np.save("x.npy", values)
    np.savetxt("x.csv", values, delimiter=",", header="a,b,c,d,e\n", comments="")
    for name, place in {"x.npy": "x.npy, row 611", "x.csv": "x.csv, line 614"}.items():
        with pytest.raises(InputError, match=f"{place}: feature 3 .*{cause}"):
            collect(features=name)
    with pytest.raises(InputError, match=f"features, row 611: feature 3 .*{cause}"):
        checked_array(values)


def parquet(**columns):
    return lambda path: pq.write_table(pa.table(columns), path)


def cut_short(path):
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("x.npy", lambda path: None, "no such file"),
        ("x.npy", cut_short, "half-copied"),
        ("x.npy", lambda path: np.save(path, X[0]), r"shape \(5,\)"),
        ("x.npy", lambda path: np.save(path, X[:0]), "is empty"),
        ("x.npy", lambda path: np.save(path, X.astype(object)), "type object"),
        ("x.npy", lambda path: np.save(path, X.astype(complex)), "not real numbers"),
        ("x.npz", lambda path: np.savez(path, a=X, b=X), "input.columns.features"),
        ("x.npz", lambda path: np.savez(path, a=X, id=np.array(IDS, object)), "pickled"),
        ("x.zarr", lambda path: zarr.create_array(path, data=X, zarr_format=2, compressors={"id": "pickle"}), "pickle"),
        ("x.parquet", parquet(v=[[1, 2], [3, 4], [5]]), "row 2: v has 1 values"),
        ("x.parquet", parquet(v=[[1, 2], None]), "row 1: feature 0 is NaN or missing"),
        ("x.parquet", parquet(a=[1, 2], b=[3, None]), "row 1: feature 1 is NaN or missing"),
        ("x.parquet", parquet(id=["a", "b", "a"], v=[1, 2, 3]), "row 2: the id 'a' is repeated .*row 0"),
        ("x.parquet", parquet(id=["a", None], v=[1, 2]), "row 1: the id is empty"),
        ("x.parquet", parquet(name=["a", "b"], v=[1, 2]), "'name' looks like an id"),
        ("x.parquet", parquet(product_id=[1], v=[1]), "'product_id' looks like an id"),
        ("x.parquet", parquet(u=[[1]], v=[[1]]), "several columns of lists"),
        ("x.csv", lambda path: path.write_text("a,b\n1,2\n3,x\n"), "line 3: 'x' in column 'b' is not a number"),
        ("x.csv", lambda path: path.write_text("a,b\n1,2\n3\n4,5\n"), "line 3: has 1 cells, not 2"),
        ("x.csv", lambda path: path.write_text("a;b\n1,5;2\n1.234;5\n"), "line 3: '1.234'.*thousands"),
        ("x.csv", lambda path: path.write_text("a\tb\n1,234\t2\n"), "'1,234' may have a decimal mark or a thousands"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(name, save, message, folder, collect):
    save(folder / name)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        collect(features=name)


def test_a_row_group_belongs_to_one_task(folder):
    pq.write_table(VECTORS, "x.parquet", row_group_size=330)
    np.save("x.npy", X)
    spans = {name: open_matrix(locate(name), "features", Columns()).spans(100) for name in ("x.parquet", "x.npy")}
    assert spans["x.parquet"] == [slice(0, 400), slice(400, 700)]
    assert spans["x.npy"] == [slice(start, start + 100) for start in range(0, 700, 100)]


@pytest.mark.parametrize(
    ("text", "ids", "values"),
    [
        ("1,2,\n3,4,\n", ["0", "1"], [[1, 2], [3, 4]]),
        ("Spectra,,\nid,400,410\n5,1,2\n", ["5"], [[1, 2]]),
        ("id,a,b\n5,NA,NA\n6,1,2\n", ["6"], [[1, 2]]),
        ("a,b,c,d\n,,,1\n1,2,3,4\n", ["1"], [[1, 2, 3, 4]]),
        (",,,,1\n1,2,3,4,5\n", ["1"], [[1, 2, 3, 4, 5]]),
        ("NA,NA\n1,2\n", ["1"], [[1, 2]]),
        (",0,1\n0,5,6\n1,7,8\n", ["0", "1"], [[5, 6], [7, 8]]),
        ("a.jpg,1,2\n007,3,4\nc.jpg,5,6\n", ["a.jpg", "007", "c.jpg"], [[1, 2], [3, 4], [5, 6]]),
    ],
)
def test_no_row_passes_for_a_title_or_header(text, ids, values, write, collect):
    collection = collect(features=write("x.csv", text), max_invalid_rows=1)
    assert (collection.catalogue.ids.tolist(), collection.spaces[0].values.tolist()) == (ids, values)


def test_a_first_row_with_a_typing_error_is_no_header(write, collect):
    with pytest.raises(InputError, match="line 1: '2o' in column 2 is not a number"):
        collect(features=write("x.csv", "1,2o,3\n4,5,6\n"))


def test_large_row_groups_of_many_columns_are_read_in_tiles(collect, monkeypatch):
    monkeypatch.setattr(readers, "LARGE_GROUP_BYTES", 0)
    monkeypatch.setattr(table_part, "TILE_COLUMNS", 2)
    monkeypatch.setattr(parts, "BATCH_VALUES", 170)
    pq.write_table(TABLE, "x.parquet", row_group_size=333)
    np.testing.assert_array_equal(collect(features="x.parquet").spaces[0].values, X)


class RangedFileSystem(LocalFileSystem):
    """Local files behind the kind of file object that S3 and the other object stores give."""

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("ranged://")

    def _open(self, path, mode="rb", **options):
        return AbstractBufferedFile(self, path, mode, options["block_size"])

    def cat_file(self, path, start=None, end=None):
        with open(path, "rb") as stream:
            return stream.read()[start:end]


@pytest.mark.parametrize("name", [name for name in FORMS if ".zarr" not in name])
def test_files_are_read_by_range_from_an_object_store(name, folder):
    fsspec.register_implementation("ranged", RangedFileSystem, clobber=True)
    FORMS[name][0](folder / name)
    np.testing.assert_array_equal(read_features(f"ranged://{folder}/{name}")[0], X)
