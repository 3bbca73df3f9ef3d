import zipfile

import numpy as np
import pytest
from PIL import Image

from mtl.descriptors.images import MAX_FILE_BYTES, find_images, open_image
from mtl.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


def reopened(image, path, **options):
    image.save(path, **options)
    return np.asarray(open_image(path))


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(reopened(Image.fromarray(np.rot90(PIXELS)), tmp_path / "a.png", exif=exif), PIXELS)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_grey_of_either_depth_keeps_its_brightness(tmp_path, suffix, dtype, scale):
    grey = PIXELS[..., 0]
    image = Image.fromarray(grey.astype(dtype) * scale)
    assert np.array_equal(reopened(image, tmp_path / f"a{suffix}"), np.dstack([grey] * 3))


def test_cmyk_becomes_rgb(tmp_path):
    red = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    assert np.allclose(reopened(red, tmp_path / "a.jpg"), (255, 0, 0), atol=2)


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_transparent_parts_are_white(tmp_path, suffix):
    image = Image.new("RGBA", (2, 1), (0, 0, 255, 0))
    image.putpixel((1, 0), (255, 0, 0, 255))
    assert reopened(image, tmp_path / f"a{suffix}").tolist() == [[[255, 255, 255], [255, 0, 0]]]


def test_large_images_are_shrunk(tmp_path):
    assert reopened(Image.new("RGB", (4096, 2048)), tmp_path / "a.jpg").shape == (512, 1024, 3)


def test_zip_members_open_like_files_and_follow_a_rewritten_zip(tmp_path):
    for pixels in (PIXELS, PIXELS[:3]):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for name in ("./cats/a.PNG", "__MACOSX/cats/._a.png", "notes.txt"):
                archive.writestr(name, (tmp_path / "a.png").read_bytes())
        assert find_images(tmp_path / "all.zip") == ["cats/a.PNG"]
        assert np.array_equal(open_image(f"{tmp_path}/all.zip/cats/a.PNG"), pixels)
    with pytest.raises(InputError, match=r"all.zip/b.png: no such member"):
        open_image(tmp_path / "all.zip/b.png")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        (b"P5 9000 9000 255\n", "9000 x 9000 pixels is over the limit"),
        (b"P6 50 50 255\nabc", "truncated"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=f"a.png: .*{cause}"):
        open_image(tmp_path / "a.png")


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="bytes is over the limit"):
        open_image(tmp_path / "a.png")


def test_a_source_without_images_is_refused(tmp_path):
    with pytest.raises(InputError, match="no images found"):
        find_images(tmp_path)
    with pytest.raises(InputError, match="not a folder or a zip"):
        find_images(tmp_path / "absent")
