"""A contour descriptor that ignores a silhouette's position, size, rotation, reflection and polarity.

Each contour point sees the others in rings of doubling radius, at angles measured from its own tangent: a shape
context (Belongie, Malik and Puzicha 2002). Fourier magnitudes along the contour then remove the starting point, so
that shapes are compared as vectors and need no matching. Points are complex numbers throughout.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import find_contours

from mtl.errors import InputError

POINTS = 128
RING_OCTAVES = np.arange(-3, 2)
ANGULAR_HARMONICS = 4
CONTOUR_HARMONICS = 7


def shape(image: Image.Image) -> NDArray:
    """490 values: the outline of an RGBA image's largest object as it is, then with stretch and shear undone."""
    outline = _outline(_silhouette(image))
    return np.concatenate([_context_spectrum(outline), _context_spectrum(_unstretch(outline))])


def _silhouette(image: Image.Image) -> NDArray[np.bool_]:
    """What is opaque in a cut-out; otherwise whichever of light and dark holds less of the image's frame."""
    opaque = np.asarray(image.getchannel("A")) > 127
    if opaque.any() and not opaque.all():
        return opaque
    grey = np.asarray(image.convert("L"))
    if grey.min() == grey.max() or not opaque.any():
        raise InputError("no shape in a blank image")
    light = grey > threshold_otsu(grey)
    frame = np.concatenate([light[0], light[-1], light[:, 0], light[:, -1]])
    return ~light if frame.mean() > 0.5 else light


def _outline(silhouette: NDArray[np.bool_]) -> NDArray:
    """The largest object's outer contour, smoothed of its pixel steps and centred."""
    objects, _ = ndimage.label(silhouette, np.ones((3, 3)))
    largest = np.bincount(objects.ravel())[1:].argmax() + 1
    solid = ndimage.binary_fill_holes(np.pad(objects[ndimage.find_objects(objects)[largest - 1]] == largest, 1))
    contour = max(find_contours(solid, 0.5, fully_connected="high"), key=len)[:-1]
    outline = ndimage.gaussian_filter1d(_resample(contour[:, 1] + 1j * contour[:, 0], 8 * POINTS), 2, mode="wrap")
    return outline - outline.mean()


def _unstretch(outline: NDArray) -> NDArray:
    """The linear map of a centred outline that spreads it equally in every direction."""
    elongation = np.mean(outline**2) / np.mean(abs(outline) ** 2)
    return outline - outline.conj() * elongation / (1 + np.sqrt(1 - abs(elongation) ** 2))


def _resample(outline: NDArray, count: int) -> NDArray:
    closed = np.append(outline, outline[0])
    along = np.append(0, np.cumsum(abs(np.diff(closed))))
    return np.interp(np.linspace(0, along[-1], count, endpoint=False), along, closed)


def _context_spectrum(outline: NDArray) -> NDArray:
    points = _resample(outline, POINTS)
    offsets = (points - points[:, None]) / points.std()
    tangents = np.roll(points, -1) - np.roll(points, 1)
    bearings = np.exp(1j * np.angle(offsets * (1j * tangents).conj()[:, None]))
    octaves = np.log2(np.maximum(abs(offsets), 1e-9))
    rings = np.maximum(0, 1 - abs(octaves - RING_OCTAVES[:, None, None]))
    contexts = np.array([(rings * bearings**harmonic).mean(axis=2) for harmonic in range(ANGULAR_HARMONICS)])
    # A reflection only reverses each cosine series and negates each sine series, and magnitudes show neither.
    series = np.concatenate([contexts.real, contexts.imag[1:]])
    # The root keeps the few large coefficients from deciding every distance.
    return np.sqrt(abs(np.fft.rfft(series, norm="forward")[..., :CONTOUR_HARMONICS])).ravel()
