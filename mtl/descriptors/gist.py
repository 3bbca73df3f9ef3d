"""Colour GIST (Oliva and Torralba 2001): Gabor energy of 3 channels x 20 filters on a 4 x 4 grid."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

SIDE = 256
GRID = 4
ORIENTATIONS = (8, 8, 4)
# A filter passes one patch of the spectrum, so its response's magnitude needs only that patch transformed back.
PATCH_SIDES = (160, 96, 64)


def gist(image: Image.Image) -> NDArray:
    """960 values, ordered by channel, filter, grid row and grid column."""
    spectrum = fft.fft2(normalise_contrast(image)).reshape(3, -1)
    energies = []
    for places, weights in _patches():
        response = np.abs(fft.ifft2(spectrum.take(places, axis=1) * weights, overwrite_x=True))
        cell = len(weights) // GRID
        energies.append(response.reshape(3, GRID, cell, -1).mean(axis=2).reshape(3, GRID, GRID, cell).mean(axis=3))
    return np.stack(energies, axis=1).ravel()


def normalise_contrast(image: Image.Image) -> NDArray[np.float32]:
    """Log intensities, channels first, less their local mean and divided by their local contrast."""
    pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    detail = np.log1p(np.ascontiguousarray(pixels.transpose(2, 0, 1), dtype=np.float32))
    detail -= _blur(detail)
    return detail / (0.2 + np.sqrt(np.abs(_blur(detail.mean(axis=0) ** 2))))


def filter_bank() -> list[tuple[int, NDArray]]:
    """Each filter's scale, and its gain at every frequency in FFT order."""
    down, across = np.meshgrid(fft.fftfreq(SIDE), fft.fftfreq(SIDE), indexing="ij")
    frequency = across + 1j * down
    bank = []
    for scale, count in enumerate(ORIENTATIONS):
        radial = 3.5 * (np.abs(frequency) / (0.3 / 1.85**scale) - 1) ** 2
        for orientation in range(count):
            angle = np.angle(frequency * np.exp(1j * np.pi * orientation / count))
            bank.append((scale, np.exp(-radial - 2 * np.pi * (count / 8 * angle) ** 2)))
    return bank


def _blur(planes: NDArray) -> NDArray:
    """A Gaussian low-pass that halves four cycles an image. The cosine transform mirrors the edges."""
    gain = np.exp2(-((np.arange(SIDE, dtype=np.float32) / 8) ** 2))
    kept = np.count_nonzero(gain > 1e-7)  # The rest would only be slow, subnormal numbers.
    low = fft.dct(fft.dct(planes)[..., :kept], axis=-2)[..., :kept, :] * np.outer(gain[:kept], gain[:kept])
    return fft.idct(fft.idct(low, n=SIDE, axis=-2), n=SIDE)


@cache
def _patches() -> list[tuple[NDArray, NDArray]]:
    """For each filter, the flat places of its strongest patch of the spectrum, and the weights to apply there."""
    patches = []
    for scale, gain in filter_bank():
        side = PATCH_SIDES[scale]
        windows = (np.arange(SIDE)[:, None] + np.arange(side)) % SIDE
        rows, columns = (windows[gain.sum(axis=axis)[windows].sum(axis=1).argmax()] for axis in (1, 0))
        # Shifts each coarse sample to the middle of the pixels that it stands for.
        shift = np.exp(1j * np.pi * np.arange(side) * (SIDE / side - 1) / SIDE) * side / SIDE
        patch = gain[np.ix_(rows, columns)]
        weights = np.where(patch > 1e-9, patch, 0) * np.outer(shift, shift)
        patches.append((rows[:, None] * SIDE + columns, weights.astype(np.complex64)))
    return patches
