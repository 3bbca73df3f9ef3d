"""Benchmark inputs: Fashion-MNIST (Zalando Research, MIT licence), shifted and rotated at random beyond its own
70,000 images, with simulated boards. Files are made once and kept in the work folder."""

import gzip
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.related.simulated import simulated_pins
from mtl.kernels.jit import kernel
from mtl.model import Array, spans

SIDE, MAX_SHIFT, MAX_TURN = 28, 2.0, np.radians(15)
PINS_PER_ITEM, ON_THEME, LABELLED = 3, 0.7, 0.1


@dataclass
class Inputs:
    fashion: Path
    work: Path

    @cached_property
    def originals(self) -> tuple[Array, Array]:
        """Pixels and labels, the test images first."""

        def read(kind: str, header: int) -> Array:
            files = (self.fashion / f"{part}-{kind}-ubyte.gz" for part in ("t10k", "train"))
            return np.concatenate(
                [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8)[header:] for file in files]
            )

        return read("images-idx3", 16).reshape(-1, SIDE * SIDE), read("labels-idx1", 8)

    def labels(self, count: int) -> Array:
        return np.resize(self.originals[1], count)

    def features(self, count: int, width: int = 32) -> Path:
        """The first `count` images on their own principal components."""
        path = self.work / f"features-{count}x{width}.npy"
        if not path.exists():
            sample = self._pixels(slice(0, min(count, 70_000)), count)
            mean = sample.mean(axis=0)
            axes = np.linalg.eigh(np.cov(sample.T))[1][:, ::-1][:, :width].astype(np.float32)
            np.save(path, np.concatenate([(self._pixels(rows, count) - mean) @ axes for rows in spans(count, 50_000)]))
        return path

    def items(self, count: int) -> Path:
        """Ids, with labels on a tenth of them."""
        path, hidden = self.work / f"items-{count}.csv", np.random.default_rng(1).random(count) > LABELLED
        if not path.exists():
            csv.write_csv(
                pa.table({"id": _ids(np.arange(count)), "label": pa.array(self.labels(count), mask=hidden)}), path
            )
        return path

    def pins(self, count: int, share: float = 0.99, per_item: int = PINS_PER_ITEM) -> Path:
        """The first `share` of some simulated pins. Board sizes and item popularity are both heavy-tailed."""
        path = self.work / f"pins-{count}-{share * per_item:g}.csv"
        if not path.exists():
            pins = simulated_pins(self.labels(count), ON_THEME, per_item)
            order = np.random.default_rng(2).permutation(len(pins.item))[: int(share * len(pins.item))]
            columns = {"user": pins.user, "board": pins.board, "item": _ids(np.arange(count)).take(pins.item)}
            csv.write_csv(pa.table(columns).take(order), path)
        return path

    def with_pins(
        self, count: int, share: float = 0.99, width: int = 32, per_item: int = PINS_PER_ITEM
    ) -> list[str | Path]:
        features, pins = self.features(count, width), self.pins(count, share, per_item)
        return ["--features", features, "--items", self.items(count), "--pins", pins]

    def noise(self, count: int, width: int) -> Path:
        """Simulated features without any structure."""
        path = self.work / f"noise-{count}x{width}.npy"
        if not path.exists():
            np.save(path, np.random.default_rng(0).standard_normal((count, width), np.float32))
        return path

    def _pixels(self, rows: slice, count: int) -> Array:
        images = self.originals[0].take(np.arange(rows.start, rows.stop), axis=0, mode="wrap")
        if count <= len(self.originals[0]):
            return images / np.float32(255)
        moves = np.random.default_rng(rows.start).uniform(-1, 1, (len(images), 3)) * [MAX_TURN, MAX_SHIFT, MAX_SHIFT]
        return _moved(images, moves)


def _ids(rows: Array) -> pa.Array:
    return pc.binary_join_element_wise("item", pa.array(rows).cast(pa.string()), "-")


@kernel
def _moved(images: Array, moves: Array) -> Array:
    """Each image turned and shifted, by bilinear interpolation."""
    out, centre = np.zeros(images.shape, np.float32), (SIDE - 1) / 2
    for image in range(len(images)):
        cosine, sine = np.cos(moves[image, 0]), np.sin(moves[image, 0])
        for pixel in range(SIDE * SIDE):
            down, across = pixel // SIDE - centre, pixel % SIDE - centre
            y = centre + cosine * down - sine * across + moves[image, 1]
            x = centre + sine * down + cosine * across + moves[image, 2]
            if 0 <= y < SIDE - 1 and 0 <= x < SIDE - 1:
                corner, low, right = int(y) * SIDE + int(x), y - int(y), x - int(x)
                upper = images[image, corner] * (1 - right) + images[image, corner + 1] * right
                lower = images[image, corner + SIDE] * (1 - right) + images[image, corner + SIDE + 1] * right
                out[image, pixel] = (upper * (1 - low) + lower * low) / 255
    return out
