import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mtl

AWKWARD_IDS = ["=1+1", "+1", "-x", "@a", " =b", "\tc", "'=d", "it's", "007", "7", 'a,"b"\nc', "é"]


@pytest.fixture
def build(tmp_path):
    """Publishes a version of a small index, whose ids are hard on a spreadsheet."""

    def publish(count=40, seed=0, search="auto", **item_columns):
        ids = [*AWKWARD_IDS, *(f"i{row}" for row in range(count))][:count]
        np.save(tmp_path / "x.npy", np.random.default_rng(seed).normal(size=(count, 3)))
        pq.write_table(pa.table({"id": ids, **item_columns}), tmp_path / "items.parquet")
        given = {"features": tmp_path / "x.npy", "items": tmp_path / "items.parquet"}
        settings = {"neighbors": {"size": 25, "search": search}, "rerank": {"method": "none"}}
        mtl.run({"output": tmp_path / "index", "input": given, **settings}, allow_change=True)
        return mtl.open_index(tmp_path / "index")

    return publish


@pytest.fixture
def queried():
    """The rows that an exported table should have, from one query for each item."""
    return lambda index, top: [
        {"item": item, "rank": rank, "neighbor": neighbor, "score": score}
        for item in index.ids
        for rank, (neighbor, score) in enumerate(index.query(item, top), 1)
    ]
