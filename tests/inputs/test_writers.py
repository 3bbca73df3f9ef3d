"""One collection, written in every supported form by the real writers, gives one result."""

import json
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def duck(ending, options=""):
    def write(frame, path):
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("given", pa.table(frame))
            database.execute(f"copy given to '{path}{ending}' {options}")
        return f"{path}{ending}"

    return write


def to(ending, save):
    def write(frame, path):
        save(frame, f"{path}{ending}")
        return f"{path}{ending}"

    return write


def in_parts(frame):
    return dd.from_pandas(frame, npartitions=3, sort=False)


def lz4_csv(frame, path):
    with pa.output_stream(path) as stream:
        stream.write(frame.to_csv(index=False).encode())


WRITERS = {
    "pandas csv": to(".csv", lambda frame, path: frame.to_csv(path)),
    "pandas index in csv": to(".csv.zip", lambda frame, path: frame.set_index(frame.columns[0]).to_csv(path)),
    "pandas tsv": to(".tsv.bz2", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
    "pandas txt": to(".txt.xz", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
    "pandas parquet": to(".parquet.gzip", lambda frame, path: frame.to_parquet(path, compression="gzip")),
    "pandas index": to(".parquet", lambda frame, path: frame.set_index(frame.columns[0]).to_parquet(path)),
    "pandas feather": to(".feather", lambda frame, path: frame.to_feather(path)),
    "pandas json": to(
        ".json.gz", lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso")
    ),
    "polars csv": to(".csv", lambda frame, path: pl.from_pandas(frame).with_row_index().write_csv(path)),
    "polars parquet": to(".parquet", lambda frame, path: pl.from_pandas(frame).write_parquet(path)),
    "polars arrow": to(".arrow", lambda frame, path: pl.from_pandas(frame).write_ipc(path)),
    "polars json": to(".ndjson", lambda frame, path: pl.from_pandas(frame).write_ndjson(path)),
    "duckdb csv": duck(".csv.zst"),
    "duckdb nulls": duck(".csv", r"(nullstr '\N', delimiter '|')"),
    "duckdb json": duck(".jsonl", "(format json)"),
    "duckdb partitions": duck("", "(format parquet, partition_by (shard))"),
    "dask parquet": to("", lambda frame, path: in_parts(frame).to_parquet(path, schema=pa.Schema.from_pandas(frame))),
    "dask csv": to("", lambda frame, path: in_parts(frame).to_csv(path)),
    "arrow partitions": to("", lambda frame, path: pq.write_to_dataset(pa.table(frame), path, ["shard"])),
    "arrow folder": to("", lambda frame, path: ds.write_dataset(pa.table(frame), path, format="arrow")),
    "arrow lz4": to(".csv.lz4", lz4_csv),
}
ID_KINDS = {
    "codes": lambda numbers: [f"é{number}" for number in numbers],
    "zero-padded": lambda numbers: [f"{number:07}" for number in numbers],
    "integers": lambda numbers: numbers,
    "beyond floats": lambda numbers: numbers + 2**60,
}


def facts(collection):
    """What was read, by id, so that the order of rows plays no part."""
    catalogue, pins = collection.catalogue, collection.pins
    ids, labels = catalogue.ids.tolist(), [*catalogue.label_names.tolist(), None]
    items = zip(
        collection.spaces[0].values.tolist(), catalogue.labels, catalogue.eligible, catalogue.groups, strict=True
    )
    described = {
        key: (row, labels[label], shown, group < 0) for key, (row, label, shown, group) in zip(ids, items, strict=True)
    }
    # A board's number follows what is on it, so its mean weight stands for it.
    board_weights = np.bincount(pins.board, pins.weight) / np.bincount(pins.board)
    columns = pins.item, board_weights[pins.board], pins.weight, pins.time
    assert pins.boards == len(np.unique(pins.weight))
    return described, {(ids[item], *rest) for item, *rest in zip(*columns, strict=True)}


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=6)
@given(st.integers(0, 2**16), st.sampled_from(list(ID_KINDS)), st.booleans(), st.integers(3, 9))
def test_every_writer_gives_one_result(writer, folder, collect, seed, id_kind, as_vectors, width):
    random, count = np.random.default_rng(seed), 30
    ids, values = ID_KINDS[id_kind](random.permutation(999)[:count]), random.integers(-999, 999, (count, width)) / 64
    shard = random.choice(["x", "y z"], count)
    features = pd.DataFrame({"id": ids, "remarks": "fine, so far", "shard": shard})
    if as_vectors and writer not in ("polars csv", "dask parquet", "dask csv"):
        features["embedding"] = list(values)
    else:
        features[[f"f{at}" for at in range(width)]] = values
    labels, eligible = random.choice(["cup", 'a "b", c', None], count), random.random(count) < 0.7
    groups = np.where(np.arange(count) % 3, np.arange(count) // 6, np.nan)
    items = pd.DataFrame({"id": ids, "label": labels, "eligible": eligible, "group": groups, "shard": shard})
    seconds, boards = 1_700_000_000 + random.integers(0, 10**6, count), np.arange(count) % 4
    times = pd.to_datetime(seconds, unit="s", utc=True)
    pins = pd.DataFrame({"item": ids, "board": boards, "time": times, "n": boards + 0.5, "shard": shard})
    place = Path(tempfile.mkdtemp(dir=folder))
    tables = {"features": features, "items": items, "pins": pins}
    given = {key: WRITERS[writer](frame, place / key) for key, frame in tables.items()}
    names = list(map(str, ids))
    assert facts(collect(**given, columns={"weight": "n"})) == (
        dict(zip(names, zip(values.tolist(), labels, eligible, np.isnan(groups), strict=True), strict=True)),
        set(zip(names, boards + 0.5, boards + 0.5, seconds, strict=True)),
    )


X = np.random.default_rng(0).integers(-99, 99, (30, 40)) / 8
VECTOR_TEXTS = {
    "JSON": lambda row: json.dumps(row.tolist()),
    "pgvector": lambda row: str(row.tolist()).replace(" ", ""),
    "Postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "NumPy": str,
    "NumPy's repr": lambda row: repr(row.astype("f4")),
    "list of NumPy's": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "batch of one": lambda row: str([row.tolist()]),
    "bare": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("form", VECTOR_TEXTS)
def test_vectors_as_text(form, collect):
    frame = pd.DataFrame({"about": "a b", "vector": list(map(VECTOR_TEXTS[form], X))})
    frame.to_csv("x.csv", index=False)
    frame[["vector"]].to_csv("bare.csv", index=False, header=False)
    frame.to_parquet("x.parquet")
    for name in "x.csv", "bare.csv", "x.parquet":
        np.testing.assert_array_equal(collect(features=name).spaces[0].values, X)


def test_uuid_and_decimal_ids_match_their_text(write, collect):
    uuids = [uuid.uuid5(uuid.NAMESPACE_OID, name) for name in "ab"]
    packed = [one.bytes for one in uuids]
    columns = [
        (pa.array(packed, pa.uuid()), list(map(str, uuids))),
        (pa.array(packed), list(map(str, uuids))),
        (pa.array([Decimal(10**30), Decimal(7)], pa.decimal128(38, 0)), [str(10**30), "7"]),
        (pa.array([Decimal(0), Decimal(70)], pa.decimal128(38, 10)), ["0", "70"]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
    ]
    for ids, texts in columns:
        pq.write_table(pa.table({"id": ids, "v": [[1, 2], [3, 4]]}), "x.parquet")
        collection = collect(features="x.parquet", pins=write("p.csv", f"item,user\n{texts[1]},u\n"))
        assert (collection.catalogue.ids.tolist(), collection.pins.item.tolist()) == (texts, [1])
