"""Each descriptor against its definition, written out a pixel at a time."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage
from skimage import data

from mtl.descriptors.colour import acc, bic, gch
from mtl.descriptors.gist import filter_bank, gist, normalise_contrast
from mtl.descriptors.texture import las, lbp
from mtl.errors import InputError

pictures = arrays(
    np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.just(3)), elements=st.sampled_from([0, 63, 64, 255])
)


def colours_of(pixels):
    return {place: int(pixels[place] // 64 @ [16, 4, 1]) for place in np.ndindex(pixels.shape[:2])}


@given(pictures)
def test_gch_and_bic(pixels):
    colours, counts = colours_of(pixels), np.zeros((2, 64))
    for (y, x), colour in colours.items():
        interior = all(colours.get(place) == colour for place in [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)])
        counts[int(interior), colour] += 1
    scaled = 255 * counts.ravel() / len(colours)
    assert np.allclose(gch(Image.fromarray(pixels)), counts.sum(axis=0) / len(colours))
    assert bic(Image.fromarray(pixels)).tolist() == [
        v and (1 if v <= 1 else math.ceil(math.log2(v)) + 1) for v in scaled
    ]


def test_bic_keeps_a_colour_seen_once():
    image = Image.new("RGB", (100, 100))
    image.putpixel((50, 50), (255, 255, 255))
    assert bic(image)[63] == 1


@given(pictures)
def test_acc(pixels):
    colours, same, pairs = colours_of(pixels), np.zeros((4, 64)), np.zeros((4, 64))
    for ((y, x), colour), (row, d), dy, dx in product(colours.items(), enumerate([1, 3, 5, 7]), *[(-1, 0, 1)] * 2):
        if (dy or dx) and (other := colours.get((y + d * dy, x + d * dx))) is not None:
            pairs[row, colour] += 1
            same[row, colour] += other == colour
    assert np.allclose(acc(Image.fromarray(pixels)), (same / np.maximum(pairs, 1)).ravel())


@given(arrays(np.uint8, (5, 7)))
def test_las(grey):
    counts, g = np.zeros((4, 4, 4, 4)), grey.astype(int)
    for y, x in product(range(1, 4), range(1, 6)):
        steps = [(0, 1), (1, 0), (1, 1), (1, -1)]
        activity = [abs(g[y, x] - g[y + dy, x + dx]) + abs(g[y, x] - g[y - dy, x - dx]) for dy, dx in steps]
        counts[tuple(sum(value >= step for step in (8, 24, 64)) for value in activity)] += 1
    assert np.allclose(las(Image.fromarray(grey)), counts.ravel() / 15)


def test_lbp_of_a_ramp_sees_half_the_neighbours_brighter():
    ramp = np.add.outer(3 * np.arange(9), 10 * np.arange(9)).astype(np.uint8)
    assert lbp(Image.fromarray(ramp)).tolist() == np.eye(10)[4].tolist()


@pytest.mark.parametrize("descriptor", [lbp, las])
def test_texture_needs_a_neighbourhood(descriptor):
    with pytest.raises(InputError, match="3 x 3"):
        descriptor(Image.new("RGB", (2, 50)))


def test_gist_agrees_with_the_whole_filter_bank():
    image = Image.fromarray(data.astronaut())
    spectrum = np.fft.fft2(normalise_contrast(image))
    responses = np.stack([abs(np.fft.ifft2(spectrum * gain)) for _, gain in filter_bank()], axis=1)
    plain = responses.reshape(3, 20, 4, 64, 4, 64).mean(axis=(3, 5)).ravel()
    assert plain.shape == (960,)
    assert np.linalg.norm(gist(image) - plain) < 0.01 * np.linalg.norm(plain)


def test_contrast_normalisation_is_a_gaussian_one():
    pixels = data.astronaut()[:256, :256]
    sigma = 256 * np.sqrt(2 * np.log(2)) / (2 * np.pi * 4)
    logs = np.log1p(pixels.transpose(2, 0, 1).astype(float))
    detail = logs - ndimage.gaussian_filter(logs, sigma, axes=(1, 2), truncate=6)
    expected = detail / (0.2 + np.sqrt(ndimage.gaussian_filter(detail.mean(axis=0) ** 2, sigma, truncate=6)))
    assert np.allclose(normalise_contrast(Image.fromarray(pixels)), expected, atol=1e-3)


def test_gist_finds_the_channel_scale_direction_and_place_of_stripes():
    pixels = np.full((256, 256, 3), 128, np.uint8)
    pixels[64:128, 128:192, 1] = 128 + 60 * np.sin(2 * np.pi * 0.16 * np.arange(64))[:, None]
    assert np.unravel_index(gist(Image.fromarray(pixels)).argmax(), (3, 20, 4, 4)) == (1, 8 + 4, 1, 2)
