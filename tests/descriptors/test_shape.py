import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from mtl.descriptors.shape import shape
from mtl.errors import InputError


def blob(seed, transform=lambda points: points):
    random, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 400)
    radius = 1 + sum(0.13 * np.cos(k * angles + random.uniform(0, 7)) * random.uniform(0.3, 1) for k in range(2, 8))
    points = transform(60 * radius * np.exp(1j * angles)) + 200 + 200j
    image = Image.new("L", (400, 400))
    ImageDraw.Draw(image).polygon(list(zip(points.real, points.imag, strict=True)), fill=255)
    return image


def values(image):
    return shape(image.convert("RGBA"))


@pytest.fixture(scope="module")
def known():
    return np.array([values(blob(seed)) for seed in range(12)])


@pytest.mark.parametrize(
    "transform",
    [lambda z: z + 40 - 30j, lambda z: 1.7 * z, lambda z: z * np.exp(2.1j), np.conj],
    ids=["moved", "scaled", "rotated", "reflected"],
)
def test_a_transformed_shape_stays_far_closer_than_any_other(known, transform):
    for seed in range(4):
        distances = abs(known - values(blob(seed, transform))).sum(axis=1)
        assert distances[seed] < 0.4 * np.delete(distances, seed).min()


def test_the_second_half_ignores_stretch_and_shear(known):
    change = abs(values(blob(0, lambda z: z + 0.4j * z.conj())) - known[0]).reshape(2, -1).sum(axis=1)
    assert change[1] < 0.25 * change[0]


def test_polarity_transparency_specks_and_holes_change_nothing(known):
    cut_out = Image.new("RGBA", (400, 400), "white")
    cut_out.putalpha(blob(0))
    marked = blob(0)
    marked.putpixel((5, 5), 255)
    marked.putpixel((200, 200), 0)
    for image in (ImageOps.invert(blob(0)), cut_out, marked):
        assert np.array_equal(values(image), known[0])


@pytest.mark.parametrize("box", [(4, 4, 4, 4), (1, 4, 398, 4)], ids=["dot", "line"])
def test_degenerate_shapes_are_finite(box):
    image = Image.new("L", (400, 9))
    ImageDraw.Draw(image).rectangle(box, fill=255)
    assert np.isfinite(values(image)).all()


def test_a_blank_image_has_no_shape():
    with pytest.raises(InputError, match="blank"):
        values(Image.new("L", (9, 9)))
