"""A simulated shop in memory, run day after day into one index and its export."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import mtl
from mtl.job import upkeep

COUNT, KINDS = 240, 8
ROWS = np.arange(COUNT)
IDS = np.array([f"s{row}" for row in ROWS])
KIND = ROWS % KINDS
_rng = np.random.default_rng(0)
FEATURES = (3 * _rng.normal(size=(KINDS, 12))[KIND] + _rng.normal(size=(COUNT, 12))).astype(np.float32)
SLIPPED = np.roll(FEATURES, 1, axis=0)
ROTATED = FEATURES[:, ::-1].copy()  # another model with the same neighbourhoods, which the check lets through
ITEMS = pd.DataFrame({"id": IDS, "title": IDS, "eligible": True})


def orders(count=300, prefix="b", kinds=KIND):
    """Boards of four items of one kind. A longer history starts with a shorter one."""
    rng = np.random.default_rng(list(prefix.encode()))
    boards = (rng.choice(IDS[kinds == board % KINDS], 4, replace=False) for board in range(count))
    rows = [(f"u{board % 97}", f"{prefix}{board}", item) for board, items in enumerate(boards) for item in items]
    return pd.DataFrame(rows, columns=["user", "board", "item"])


def pairs(*rows):
    return pd.DataFrame([IDS[list(pair)] for pair in rows], columns=["item", "neighbor"])


def sold_out(*rows):
    return ITEMS.assign(eligible=~np.isin(ROWS, rows))


class Days:
    def __init__(self, folder):
        self.output = str(folder / "index")
        self.export = folder / "export"
        self.settings = {"neighbors": {"size": 24}, "embed": {"method": "none"}, "rerank": {"method": "none"}}

    def config(self, settings=None, **inputs):
        inputs = {"features": FEATURES, "items": ITEMS, **inputs}
        given = {"input": {key: value for key, value in inputs.items() if value is not None}}
        places = {"output": self.output, "export": {"path": str(self.export), "top": 10}}
        return places | self.settings | given | (settings or {})

    def run(self, settings=None, allow=False, **inputs):
        return mtl.run(self.config(settings, **inputs), allow_change=allow, allow_shrink=allow)

    def fail(self, settings=None, **inputs):
        """Return the message of a run that must fail, and must leave the lists as they were."""
        before = self.index.neighbors[:]
        with pytest.raises(mtl.InputError) as raised:
            self.run(settings, **inputs)
        np.testing.assert_array_equal(self.index.neighbors[:], before)
        return str(raised.value)

    def rollback(self, version=None, **options):
        return upkeep.rollback(self.output, version, **options)

    @property
    def index(self):
        return mtl.open_index(self.output)

    def shown(self):
        """Return every top ten, after checking that the export holds the same."""
        manifest = json.loads((self.export / "manifest.json").read_text())
        exported = pq.read_table([self.export / part["path"] for part in manifest["parts"]])
        table = self.index.to_arrow(10)
        order = [(name, "ascending") for name in ("shelf", "item", "rank") if name in table.column_names]
        assert manifest["version"] == self.index.version
        assert exported.sort_by(order).equals(table.sort_by(order))
        return table.to_pandas()

    def hidden(self):
        """Return the rows of the live items that no list may show."""
        index = self.index
        eligible = np.ones(len(index), bool) if index.rules.eligible is None else index.rules.eligible[:]
        hidden = set(np.array(index.ids)[~eligible])
        assert not hidden & set(self.shown().neighbor)
        return sorted(int(item[1:]) for item in hidden)
