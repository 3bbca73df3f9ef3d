"""Small simulated collections on disk."""

import csv

import numpy as np

import mtl
from mtl.model import Order, Pins, Texts, lots_of
from mtl.storage.views import InputOrderView


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return str(path)


def lots(count):
    return lots_of(Texts.of(map(str, range(count))))


def pins_of(*boards):
    item, board = np.array(sorted((item, n) for n, items in enumerate(boards) for item in items), np.int32).T
    return Pins(item, board, None, len(boards), 0)


def view(lists, rows=None):
    order = Order.of(np.arange(len(lists)) if rows is None else rows)
    return InputOrderView(order.positions[np.asarray(lists)[order.rows]], order, True)


def blobs(count=240, classes=4, width=6, spread=1.0):
    rng = np.random.default_rng(0)
    labels = rng.permutation(count) % classes
    return rng.normal(size=(classes, width))[labels] + spread * rng.normal(size=(count, width)), labels


def themed_boards(labels, count=200, seed=0):
    """Rows of board and item; each board holds six items of one class."""
    rng = np.random.default_rng(seed)
    members = (rng.choice(np.flatnonzero(labels == rng.choice(labels)), 6, replace=False) for _ in range(count))
    return [(f"{seed}-{board}", item) for board, items in enumerate(members) for item in items]


def build(folder, features, labels=None, pins=None, items=None, header="board,item", columns=(), **settings):
    np.save(folder / "features.npy", features)
    given = {"features": str(folder / "features.npy"), "items": items, "columns": dict(columns)}
    if labels is not None:
        given["items"] = write_csv(folder / "items.csv", "id,label", enumerate(labels))
    if pins is not None:
        given["pins"] = write_csv(folder / "pins.csv", header, pins)
    return mtl.run({"output": str(folder / "index.zarr"), "input": given, **settings})["output"]
