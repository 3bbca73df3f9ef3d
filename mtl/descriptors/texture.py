"""Texture descriptors: histograms of what surrounds each grey pixel, leaving out the image's frame."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mtl.errors import InputError

ACTIVITY_STEPS = (8, 24, 64)


def lbp(image: Image.Image) -> NDArray:
    """Rotation-invariant uniform local binary patterns (Ojala and others 2002), 8 neighbours at radius 1."""
    from skimage.feature import local_binary_pattern

    patterns = local_binary_pattern(_grey(image), 8, 1, method="uniform")[1:-1, 1:-1]
    return np.bincount(patterns.astype(np.uint8).ravel(), minlength=10) / patterns.size


def las(image: Image.Image) -> NDArray:
    """Local activity spectrum (Tao and Dickinson 2000): grey change in four directions, at four levels each."""
    grey = _grey(image).astype(np.int16)
    level_of = np.digitize(np.arange(2 * 255 + 1), ACTIVITY_STEPS).astype(np.uint8)
    centre = grey[1:-1, 1:-1]
    codes = np.zeros(centre.shape, np.uint8)
    for before, after in (
        (grey[1:-1, :-2], grey[1:-1, 2:]),
        (grey[:-2, 1:-1], grey[2:, 1:-1]),
        (grey[:-2, :-2], grey[2:, 2:]),
        (grey[:-2, 2:], grey[2:, :-2]),
    ):
        codes = codes * 4 + level_of[abs(centre - before) + abs(centre - after)]
    return np.bincount(codes.ravel(), minlength=256) / codes.size


def _grey(image: Image.Image) -> NDArray[np.uint8]:
    if min(image.size) < 3:
        raise InputError("texture needs at least 3 x 3 pixels")
    return np.array(image.convert("L"))
