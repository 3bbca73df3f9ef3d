"""Sample inputs: scikit-learn's digit images (E. Alpaydin and C. Kaynak, UCI repository), and simulated boards."""

import io
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from mtl.api import rerank
from mtl.cli import sample_shop
from mtl.errors import InputError
from mtl.evaluation.measures import precision_at
from mtl.index import open_index
from mtl.job.run import run
from mtl.model import Array
from mtl.runtime.progress import Progress
from mtl.storage.atomic import replacing

CONFIG = """\
# Copy this file for your own collection. Paths are relative to it.
output = "index.zarr"

[input]
features = "features.npy"    # a row for each item: here the 8 x 8 pixels of a handwritten digit
items = "items.csv"          # optional: ids, row by row
pins = "pins.csv"            # optional: who put which item on which board. These are simulated

[neighbors]
metric = "euclidean"         # or cosine, manhattan
"""
BOARDS, USERS, ON_THEME = 300, 100, 0.7
DEPTHS = (10, 50, 150)


def write_inputs(folder: Path) -> Path:
    """Returns the config's path. A file that is there with other content is left alone, and is an error."""
    pixels, digits = load_digits(return_X_y=True)
    np.save(features := io.BytesIO(), pixels.astype(np.float32))
    ids = [f"image-{row}" for row in range(len(digits))]
    pins = [f"simulated-user-{board % USERS},simulated-board-{board},{ids[row]}" for board, row in _pins(digits)]
    files = {
        "features.npy": features.getvalue(),
        "items.csv": _lines("id", ids),
        "labels.csv": _lines("id,label", [f"{item},{digit}" for item, digit in zip(ids, digits, strict=True)]),
        "pins.csv": _lines("user,board,item", pins),
        "config.toml": CONFIG.encode(),
        **{name: _lines(header, rows) for name, (header, *rows) in sample_shop.tables().items()},
    }
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise InputError(f"{folder / name}: exists and is not the demo's", "name another folder")
    if (folder / "index.zarr").exists() and not (folder / "config.toml").exists():
        raise InputError(f"{folder / 'index.zarr'}: exists and is not the demo's", "name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as stream:
            stream.write(content)
    return folder / "config.toml"


def precision_table(config: Path, progress: Progress) -> list[list[str]]:
    """Build the index, and score its lists before and after, header first."""
    pixels, digits = load_digits(return_X_y=True)
    index = open_index(run(config, progress=progress)["output"])
    lists = {
        "before: plain neighbours": rerank(pixels.astype(np.float32), method="none")[0],
        "after re-ranking": rerank(pixels.astype(np.float32))[0],
        "after, with simulated pins": index.neighbors[:],
    }
    rows = [
        [name, *(f"{precision_at(found, digits, depth):.1f}%" for depth in DEPTHS)] for name, found in lists.items()
    ]
    return [["", *(f"precision at {depth}" for depth in DEPTHS)], *rows]


def _pins(digits: Array) -> list[tuple[int, int]]:
    """Each simulated board collects one digit, with strays."""
    rng, pins = np.random.default_rng(0), []
    for board in range(BOARDS):
        themed = np.flatnonzero(digits == board % 10)
        for _ in range(rng.integers(4, 20)):
            pins.append((board, int(rng.choice(themed) if rng.random() < ON_THEME else rng.integers(len(digits)))))
    return pins


def _lines(header: str, rows: list[str]) -> bytes:
    return "\n".join([header, *rows, ""]).encode()
