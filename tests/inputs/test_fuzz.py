"""A damaged file gives a sound result or an InputError that names it, and nothing else."""

import io
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow.feather import write_feather
from scipy import sparse

from mtl.errors import InputError

EXAMPLES = int(os.environ.get("MTL_FUZZ_EXAMPLES", "100"))
X = np.arange(9.0).reshape(3, 3)


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def parquet(**columns):
    return saved(lambda buffer: pq.write_table(pa.table(columns), buffer))


SEEDS = {
    "features.npy": saved(lambda buffer: np.save(buffer, X)),
    "features.npz": saved(lambda buffer: np.savez_compressed(buffer, x=X, id=list("abc"))),
    "features.parquet": parquet(id=list("abc"), v=X.tolist()),
    "features.csv": b'Title\nid;x;y\n"a";1,5;2\nb;3;4e2\nc;-5;6\n',
    "features.tsv": b"1\t2.5\n3\t4\n5\t6\n",
    "features.jsonl": b'{"id": "a", "v": [1, 2.5]}\n{"id": "b", "v": [3, 4]}\n{"id": "c", "v": [5, 6]}\n',
    "features.vectors.csv": b'id,v\na,"[1, 2]"\nb,"[3, 4.5]"\nc,"[5, 6]"\n',
    "features.vec": b"3 2\na 1 2\nb 3 4\nc 5 6\n",
    "features.arrow": saved(
        lambda buffer: write_feather(pa.table({"id": list("abc"), "v": X.tolist()}), buffer, "uncompressed")
    ),
    "features.sparse.npz": saved(lambda buffer: sparse.save_npz(buffer, sparse.csr_array(X))),
    "distances.txt": b"0 1 2\n1 0 3.5\n2 3.5 0\n",
    "lists.txt": b"0 1\n1 2\n2 0\n",
    "lists.names": b"a b\nb c\nc a\n",
    "items.csv": b'id,label,eligible,group\na,"x,y",true,g\nb,,no,g\nc,z,1,\n',
    "items.txt": b"a:1\nb:1\nc:2\n",
    "pins.csv": b"user,board,item,time\nu,p,a,2020-01-01\nv,q,b,1577836800\nv,,c,2020-01-01T00:00:00Z\n",
    "pins.parquet": parquet(item=list("abc"), board=[1, 1, 2], time=pa.array([10**9] * 3, pa.timestamp("s"))),
}
PIECES = [*(bytes([byte]) for byte in b'\n\r\t ,;:"\0-.09e'), b"", b"nan", b"\xef\xbb\xbf", b"\xff", b"9" * 25, b"id"]
EDITS = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 1, 1, 4, 9999]), st.sampled_from(PIECES) | st.binary(max_size=2)
)


@pytest.mark.parametrize("name", SEEDS)
@settings(max_examples=EXAMPLES)
@given(edits=st.lists(EDITS, max_size=3))
def test_a_damaged_file_is_read_soundly_or_refused(name, write, collect, edits):
    content = SEEDS[name]
    for share, length, piece in edits:
        at = int(share * len(content))
        content = content[:at] + piece + content[at + length :]
    key = name.split(".")[0]
    given = {key: write(name, content), "window_days": 9}
    if key in ("items", "pins", "lists"):
        given["features"] = write("x.csv", "id,x\na,1\nb,2\nc,3\n")
    try:
        collection = collect(**given)
    except InputError as error:
        assert edits
        assert name in str(error)
        return
    ids = collection.catalogue.ids.tolist()
    assert len(set(ids)) == len(ids) and all(ids)
    for space in collection.spaces:
        assert len(space.values) == len(ids) and np.isfinite(space.values).all()
        assert space.metric != "lists" or space.values[:, 0].tolist() == list(range(len(ids)))
    if pins := collection.pins:
        assert set(pins.item) <= set(range(len(ids))) and set(pins.board) == set(range(pins.boards))
