"""Writes this format's archive, once: `python -m tests.format.make`. Its collection is simulated."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mtl
from mtl.config import load
from mtl.storage.schema import FORMAT
from tests.job.shop import Shop

CONFIG = """output = "index.zarr"
neighbors = { size = 16, search = "approximate" }
rerank = { shelf = ["related", "together", "similar"] }

[input]
features = ["a.npy", "b.npy"]
items = "items.csv"
pins = "pins.csv"
blocked = "blocked.csv"
featured = "featured.csv"
columns = { scope = "aisle", category = "kind", attributes = ["price"] }
"""
FIRST = {"input.features": "a.npy", "embed.method": "lfda-side", "rerank.method": "correlation-graph"}


def write(folder):
    shop, rows = Shop(folder, 120), np.arange(120)
    rules = {"eligible": rows % 4 > 0, "group": rows // 2, "aisle": rows % 3}
    shop.write_items(title=[f"Thing {row}" for row in rows], kind=shop.labels, price=1 + rows % 7, **rules)
    (folder / "featured.csv").write_text(f"item,neighbor\n{shop.ids[5]},{shop.ids[17]}\n")
    (folder / "features.npy").unlink()
    (folder / "blocked.csv").write_text(f"item,neighbor\n{shop.ids[5]},{shop.ids[11]}\n")
    (folder / "config.toml").write_text(CONFIG)
    features, answers = np.split(shop.features, [8], axis=1), {}
    for name, values in zip(("a.npy", "b.npy"), features, strict=True):
        np.save(folder / name, values)
    for overrides in FIRST, {}:
        index = mtl.open_index(mtl.run(load("config.toml", overrides), allow_change=True)["output"])
        answers[index.version] = {
            "lists": (index.ids, index.neighbors[:].tolist(), index.scores[:].tolist()),
            "query": index.query(index.ids[5]),
            "shelves": {shelf: index.query(index.ids[5], shelf=shelf) for shelf in index.shelf_names},
            "search": index.search([values[:3] + 0.25 for values in features[: len(index.spaces)]], top=3)[0].tolist(),
        }
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    archive = Path(__file__).parent.resolve() / f"format-{FORMAT}"
    assert not archive.with_suffix(".zip").exists(), "an archive is never rewritten"
    with TemporaryDirectory(prefix="mtl-") as name:
        os.chdir(name)
        write(Path(name))
        shutil.make_archive(archive, "zip", name)
