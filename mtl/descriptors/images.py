"""Find the images of a folder or zip, and open any of them as upright 8-bit pixels.

A reference is a path. A member of a zip is named as if the zip were a folder: ``photos.zip/cats/1.jpg``.
"""

import os
import zipfile
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from mtl.errors import InputError

# Raster formats only: Pillow would hand an EPS file to Ghostscript, whatever its name.
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM")
SUFFIXES = {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm", ".pbm"}
MAX_SIDE = 1024
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 512 * 2**20


def find_images(source: Path) -> list[str]:
    """The sorted names of the images in a folder or zip, relative to it. Hidden files and folders are left out."""
    if source.is_dir():
        walk = os.walk(source, onerror=_refuse_folder)
        names = [Path(folder, name).relative_to(source).as_posix() for folder, _, files in walk for name in files]
    elif zipfile.is_zipfile(source):
        names = list(_archive(source)[1])
    else:
        raise InputError(f"{source}: not a folder or a zip file", "for a table, name its columns after --text")
    found = sorted(name for name in names if _is_visible_image(PurePosixPath(name)))
    if not found:
        raise InputError(f"{source}: no images found (looked for {', '.join(sorted(SUFFIXES))})")
    return found


def open_image(reference: str | Path, *, keep_alpha: bool = False) -> Image.Image:
    """The image turned as its EXIF says and shrunk to MAX_SIDE: RGB with transparent parts on white, or RGBA."""
    try:
        with _open_bytes(Path(reference)) as file, Image.open(file, formats=FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError(f"{stored.width} x {stored.height} pixels is over the limit of {MAX_PIXELS:,}")
            stored.draft(None, (MAX_SIDE, MAX_SIDE))  # A large JPEG then decodes at a fraction of its size.
            image = _eight_bit(ImageOps.exif_transpose(stored))
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{reference}: not an image in a supported format") from error
    except Exception as error:  # Decoders raise many types on damaged files.
        raise InputError(f"{reference}: {getattr(error, 'strerror', None) or error}") from error
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if keep_alpha:
        return image.convert("RGBA")
    if image.mode == "RGBA":
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return image


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def _is_visible_image(name: PurePosixPath) -> bool:
    return name.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in name.parts)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255 instead of scaling them."""
    if not image.mode.startswith(("I", "F")):
        return image
    white = 1 if image.mode == "F" else 65535
    values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(0, white)
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _open_bytes(path: Path) -> IO[bytes]:
    holder = next((place for place in (path, *path.parents) if place.is_file()), None)
    if holder is None:
        raise FileNotFoundError("no such file")
    if holder == path:
        _check_size(path.stat().st_size)
        return path.open("rb")
    archive, members = _archive(holder)
    member = members.get(path.relative_to(holder).as_posix())
    if member is None:
        raise FileNotFoundError("no such member of the zip")
    _check_size(member.file_size)
    return archive.open(member)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"{size:,} bytes is over the limit of {MAX_FILE_BYTES:,}")


def _archive(path: Path) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    status = path.stat()
    return _read_archive(path.resolve(), (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=4)
def _read_archive(path: Path, stamp: tuple[int, int]) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Kept open until `stamp` changes: reading the directory again for each member would be quadratic."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise InputError(f"{path}: {error}") from error
    files = (member for member in archive.infolist() if not member.is_dir())
    return archive, {PurePosixPath(member.filename.lstrip("/")).as_posix(): member for member in files}
