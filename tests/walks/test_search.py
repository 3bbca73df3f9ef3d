"""`index.search` gives as many items as were asked for."""

import numpy as np
import pyarrow as pa
import pytest

import mtl
from tests.walks.simulated import blobs

POINTS, LABELS = blobs(10, 41, 0.6)
NEW, STORED = POINTS[:10], POINTS[10:]


def index_of(folder, eligible, method="auto", descriptors=1, **given):
    items = pa.table({"id": [str(row) for row in range(400)], "eligible": eligible})
    given = {"features": [STORED] * descriptors, "items": items, **given}
    mtl.run({"output": str(folder / "index"), "input": given, "neighbors": {"size": 30}, "rerank": {"method": method}})
    return mtl.open_index(folder / "index")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"descriptors": 2},
        {"method": "none"},
        {"method": "correlation-graph"},
        {
            "pins": pa.table(
                {"item": (np.arange(1600) * 10 + np.arange(1600) // 40) % 400, "user": np.arange(1600) // 4}
            )
        },
    ],
    ids=lambda settings: " ".join(settings),
)
def test_lists_are_full_beyond_the_stored_length_and_where_few_are_eligible(tmp_path, settings):
    eligible = np.arange(400) < 100
    index = index_of(tmp_path, eligible, **settings)
    new = [NEW] * len(index.spaces)
    for top in (20, 80):
        neighbors, scores = index.search(new, top)
        assert [len(set(row)) for row in neighbors] == [top] * 10
        assert 0 <= neighbors.min() <= neighbors.max() < 100
        assert (np.diff(scores) <= 0).all()
        assert (LABELS[10:][neighbors[:, :5]] == LABELS[:10, None]).mean() > 0.9
        assert (index.search([one[3:4] for one in new], top)[0] == neighbors[3]).all()
    neighbors = index.search(new, 1000)[0]
    assert (neighbors[:, :3] == index.search(new, 3)[0]).all()
    assert (np.sort(neighbors) == np.r_[[-1] * 300, :100]).all()
