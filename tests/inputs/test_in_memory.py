"""Arrays and tables that are given to `mtl.run` in place of files."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from distributed import Client
from scipy import sparse

import mtl
from mtl.cli import main
from mtl.config import Cluster, load
from mtl.errors import InputError
from mtl.inputs.checks import checked_array
from mtl.inputs.collection import load_collection
from mtl.inputs.pins import pins_of_rows
from mtl.runtime.local_cluster import local_cluster
from mtl.runtime.runner import Runner, open_runner
from mtl.storage import records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 16)).clip(0).astype("f4")
ITEMS = pd.DataFrame({"id": [f"p{n}" for n in range(700)], "label": RANDOM.choice([*"abc"], 700)})
PINS = pd.DataFrame({"item": RANDOM.choice(ITEMS.id, 3000), "user": RANDOM.integers(400, size=3000)})
BLOCKED = pd.DataFrame({"item": ["p1"], "neighbor": ["p2"]})
TABLES = {"items": ITEMS, "pins": PINS, "blocked": BLOCKED}
FORMS = {
    "NumPy": (np.asfortranarray(X), pd.DataFrame),
    "sparse": (sparse.coo_matrix(X), pl.from_pandas),
    "Dask": (da.from_array(X, chunks=(97, 5)), pa.table),
    "sparse Dask": (da.from_array(X, chunks=(97, 16)).map_blocks(sparse.csr_matrix), pa.table),
    "frame": (pd.DataFrame(X, ITEMS.id), lambda frame: frame.astype("category")),
    "vectors": (pl.DataFrame({"v": X}), pl.from_pandas),
}


def as_files():
    np.save("x.npy", X)
    for name, table in TABLES.items():
        table.to_csv(f"{name}.csv", index=False)
    return {"features": "x.npy", **{name: f"{name}.csv" for name in TABLES}}


def stored(runner, given):
    """A hash of what is stored, and the stages that had to run."""
    stages = StageStore(runner, Folder.at("index"))
    found = load_collection(load({"output": "index", "input": given}), stages, runner)
    content = records.fingerprint([found.spaces, found.catalogue, found.pins])
    return content, {name for name, run in stages.runs.items() if not run.reused}


@pytest.mark.parametrize("workers", [None, 1])
def test_every_form_gives_the_bytes_that_files_give_and_is_reused(workers, folder):
    with open_runner(Cluster(workers=workers)) as runner:
        expected = stored(runner, as_files())[0]
        for form, (features, convert) in FORMS.items():
            given = {"features": features} | {name: convert(table) for name, table in TABLES.items()}
            assert stored(runner, given)[0] == expected, form
            assert stored(runner, pickle.loads(pickle.dumps(given))) == (expected, set()), form
        given = {"features": X.copy(), **TABLES}
        given["features"][-1, -1] += 1
        assert stored(runner, given)[1] == {"ingest"}
        assert stored(runner, given | {"pins": PINS[:-1]})[1] == {"pins"}


@pytest.mark.parametrize("convert", [np.asarray, da.from_array, pd.DataFrame])
def test_matrices_lists_and_several_descriptors(convert, collect):
    distances = np.abs(X[:50, None] - X[:50]).sum(axis=2)
    arrays = {"features": [X[:50], X[50:100]], "distances": [distances], "similarities": [-distances]}
    arrays["lists"] = [distances.argsort(axis=1)[:, :9]]
    files = {key: [f"{key}{at}.npy" for at in range(len(found))] for key, found in arrays.items()}
    for key, found in arrays.items():
        list(map(np.save, files[key], found))
    given = collect(**{key: list(map(convert, found)) for key, found in arrays.items()})
    for space, expected in zip(given.spaces, collect(**files).spaces, strict=True):
        np.testing.assert_array_equal(space.values, expected.values, strict=True)


def test_an_index_from_memory_serves_every_command(folder):
    settings = {"output": "index", "neighbors": {"size": 20}, "rerank": {"method": "none"}}
    assert mtl.run(settings | {"input": {"features": X, **TABLES}})["published"]
    assert not mtl.run(settings | {"input": {"features": X.copy(), **TABLES}})["published"]
    index = mtl.open_index("index")
    assert index.config.input.features == (index.config.input.pins,) == ("<in memory>",)
    for command in ["status", "index"], ["evaluate", "index"], ["report", "index", "--output", "r.html"]:
        assert (result := CliRunner().invoke(main, command)).exit_code == 0, result.output
    with pytest.raises(InputError, match=r"input\.features: was in memory"):
        mtl.run(index.config)


def test_a_scheduler_is_never_sent_the_array_and_a_dask_array_stays_there(folder, monkeypatch):
    sizes, get, wide = [], Runner.get, RANDOM.normal(size=(2000, 500))

    def measured(runner, graph, keys):
        results = get(runner, graph, keys)
        sizes.append(len(pickle.dumps((dict(graph), results))) if runner.client else 0)
        return results

    with local_cluster(Cluster(workers=1)) as address, Client(address, set_as_default=False) as client:
        persisted = client.persist(da.from_array(wide, chunks=300))
        with pytest.raises(InputError, match="pass that cluster's client"):
            mtl.run({"output": "index", "input": {"features": persisted}})
        monkeypatch.setattr(Runner, "get", measured)
        with open_runner(client=client) as runner:
            assert stored(runner, {"features": wide})[1] >= {"ingest"}
            Folder.at("index").remove("stages")
            assert stored(runner, {"features": persisted})[1] >= {"ingest"}
    assert 0 < max(sizes) < wide.nbytes / 20


def test_a_dask_array_that_changes_after_it_was_hashed_is_not_stored(collect):
    drifting = da.from_array(X).map_blocks(lambda block: block + np.random.default_rng().random(), dtype="f4")
    with pytest.raises(mtl.MtlError, match="gave other values when it was computed again"):
        collect(features=drifting)


def test_a_sparse_matrix_is_made_dense_a_block_at_a_time(folder):
    matrix = sparse.random_array((20_000, 5000), density=0.001, dtype="f4", rng=0)
    with open_runner(Cluster(memory="600MB")) as runner:
        tracemalloc.start()
        try:
            stored(runner, {"features": matrix})
            assert tracemalloc.get_traced_memory()[1] < 60e6 * runner.slots  # dense, it is 400 MB
        finally:
            tracemalloc.stop()


def with_nan(convert):
    return convert(np.where(np.arange(700)[:, None] == 600, np.nan, X))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"features": with_nan(form)}, "features, row 600: feature 0 is NaN") for form in (np.array, da.from_array)),
        ({"features": [X, with_nan(np.ma.masked_invalid)]}, r"features\[1\], row 600"),
        ({"features": X[0]}, "features: has shape"),
        ({"features": X[:0]}, "features: is empty"),
        ({"features": X.astype(str)}, "features: holds values of type"),
        ({"features": 0 * X}, "features, row 0: 700 of 700 rows"),
        ({"features": da.from_array(X)[da.from_array(X[:, 0]) > 0]}, "features: has chunks of unknown size"),
        ({"features": X, "pins": pl.from_pandas(PINS).lazy()}, "pins: is a LazyFrame"),
        ({"features": X, "pins": X}, "pins: must be a table"),
        ({"features": X, "pins": PINS[["item"]]}, "pins: has no column 'board' or 'user'"),
        ({"features": X, "items": ITEMS.iloc[[0, 1, 0]]}, "items, row 2: the id 'p0' is repeated"),
    ],
)
def test_bad_data_is_placed(given, message, collect):
    with pytest.raises(InputError, match=rf"input\.{message}"):
        collect(**given)


def test_the_users_array_is_left_as_it_was(collect):
    given = with_nan(np.array)
    for features in given, da.from_array(given):
        assert len(collect(features=features, max_invalid_rows=1).catalogue.ids) == 699
    assert np.isnan(given[600]).all()


def test_a_column_may_mix_numbers_and_words(collect):
    items = pd.DataFrame({"id": [7, "7A"], "title": [None, "cup"], "extra": [{}, 3]})
    assert collect(features=X[:2], items=items).catalogue.ids.tolist() == ["7", "7A"]


def test_pins_by_row_number():
    pins = pins_of_rows(pd.DataFrame({"item": [10, 2, 2], "board": [*"baa"]}), 11)
    assert (pins.item.tolist(), sorted(pins.board)) == ([2, 10], [0, 1])
    with pytest.raises(InputError, match="not a row number from 0 to 9"):
        pins_of_rows(pd.DataFrame({"item": [10, 2], "board": [*"ba"]}), 10)


def test_arrays_outside_a_job_are_read_as_in_one():
    with pytest.raises(InputError, match="row 600: feature 0 is NaN or missing"):
        checked_array(np.ma.array(X, mask=np.isnan(with_nan(np.array))))
    np.testing.assert_array_equal(checked_array(sparse.csr_array(X), queries=True), X)
