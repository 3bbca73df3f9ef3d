"""Output of a failed job that looks whole."""

import base64

import numpy as np
import pytest
import zarr

import mtl
from mtl.errors import InputError

X = np.random.default_rng(0).normal(size=(90, 8)).astype("f4")
ROWS = np.arange(90)[:, None]
DISTANCES = np.abs(X[:, :1] - X[:, 0])


@pytest.mark.parametrize(
    ("kind", "metric", "values"),
    [
        ("features", "euclidean", 0 * X),
        ("features", "cosine", np.where(ROWS > 40, X[-1], X)),
        ("distances", "precomputed", 0 * DISTANCES),
        ("distances", "precomputed", 1 - np.eye(90)),
        ("distances", "precomputed", DISTANCES * (ROWS < 30)),
        ("lists", "lists", np.tile(np.arange(9), (90, 1))),
    ],
)
def test_mostly_identical_rows_are_refused(kind, metric, values, collect):
    np.save("x.npy", values)
    with pytest.raises(InputError, match=r"x\.npy, row \d+: \d+ of 90 rows.*identical"):
        collect(**{kind: "x.npy"})
    with pytest.raises(InputError, match="identical"):
        mtl.rerank(values, metric=metric)


@pytest.mark.parametrize(
    "values", [X[ROWS[:, 0] % 3], X * (ROWS > 40), X[:, :2] > 0, 1e6 + X.astype(float) / 1e3, np.ones((5, 2))]
)
def test_duplicates_and_tiny_inputs_are_welcome(values, collect):
    np.save("x.npy", values)
    np.testing.assert_array_equal(collect(features="x.npy").spaces[0].values, values)


@pytest.mark.parametrize(
    "layout", [{}, {"zarr_format": 2}, {"shards": (60, 8)}, {"fill_value": np.nan}, {"fill_value": 7}]
)
@pytest.mark.parametrize("columns", [4, 8])
def test_an_unwritten_chunk_is_refused(layout, columns, collect):
    array = zarr.create_array("x.zarr", shape=X.shape, chunks=(20, 4), dtype="f4", **layout)
    array[:80], array[80:, columns:] = X[:80], X[80:, columns:]
    with pytest.raises(InputError, match="chunk at row 80, column 0 was never written"):
        collect(features="x.zarr", max_invalid_rows=50)
    array[:] = X
    np.testing.assert_array_equal(collect(features="x.zarr").spaces[0].values, X)


def test_empty_chunks_of_sparse_data_and_written_ones_are_read(collect):
    zarr.create_array("sparse.zarr", data=np.eye(90), chunks=(20, 20))
    np.testing.assert_array_equal(collect(features="sparse.zarr").spaces[0].values, np.eye(90))
    zarr.create_array("x.zarr", data=X * (ROWS < 80), chunks=(20, 4), config={"write_empty_chunks": True})
    np.testing.assert_array_equal(collect(features="x.zarr").spaces[0].values, X * (ROWS < 80))


@pytest.mark.parametrize("mark", [-99, base64.b64encode(np.float64(-99).tobytes()).decode()])
def test_scale_and_fill_attributes_are_honoured(mark, collect):
    attributes = {"scale_factor": 0.5, "add_offset": 10, "_FillValue": mark}
    array = zarr.create_array("x.zarr", data=np.array([[1, 2], [-99, 0], [4, 6]], "i2"), attributes=attributes)
    assert collect(features="x.zarr", max_invalid_rows=1).spaces[0].values.tolist() == [[10.5, 11], [12, 13]]
    array.attrs["zero_point"] = 3
    with pytest.raises(InputError, match="'zero_point'"):
        collect(features="x.zarr")
