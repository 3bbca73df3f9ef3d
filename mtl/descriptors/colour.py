"""Colour descriptors over 64 colours: four equal levels of red, green and blue."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

COLOURS = 64
CORRELOGRAM_DISTANCES = (1, 3, 5, 7)


def gch(image: Image.Image) -> NDArray:
    """Global colour histogram (Swain and Ballard 1991): each colour's share of the pixels."""
    colours = _quantise(image)
    return _count(colours) / colours.size


def bic(image: Image.Image) -> NDArray:
    """Border/interior classification (Stehling, Nascimento and Falcão 2002): 64 border bins, then 64 interior.

    The bins are stored on the paper's log scale, so Manhattan distance between them is its dLog distance.
    """
    colours = _quantise(image)
    centre = colours[1:-1, 1:-1]
    neighbours = (colours[:-2, 1:-1], colours[2:, 1:-1], colours[1:-1, :-2], colours[1:-1, 2:])
    interior = _count(centre[np.logical_and.reduce([centre == neighbour for neighbour in neighbours])])
    bins = 255 * np.concatenate([_count(colours) - interior, interior]) / colours.size
    return np.where(bins > 0, np.ceil(np.log2(np.maximum(bins, 1))) + 1, 0)


def acc(image: Image.Image) -> NDArray:
    """Auto colour correlogram (Huang and others 1997), along rows, columns and diagonals.

    For each distance and colour, the chance that a pixel that far from one of that colour has it too.
    """
    colours = _quantise(image)
    chances = []
    for d in CORRELOGRAM_DISTANCES:
        same, pairs = np.zeros(COLOURS), np.zeros(COLOURS)
        for first, second in (
            (colours[:, :-d], colours[:, d:]),
            (colours[:-d], colours[d:]),
            (colours[:-d, :-d], colours[d:, d:]),
            (colours[:-d, d:], colours[d:, :-d]),
        ):
            together = _count(first.astype(np.uint16) * COLOURS + second, COLOURS**2).reshape(COLOURS, COLOURS)
            same += 2 * together.diagonal()
            pairs += together.sum(axis=0) + together.sum(axis=1)
        chances.append(same / np.maximum(pairs, 1))
    return np.concatenate(chances)


def _quantise(image: Image.Image) -> NDArray[np.uint8]:
    levels = np.asarray(image) >> 6
    return levels[..., 0] * 16 + levels[..., 1] * 4 + levels[..., 2]


def _count(codes: NDArray, bins: int = COLOURS) -> NDArray:
    return np.bincount(codes.ravel(), minlength=bins)
