"""Describes every image of a folder or zip, and writes the files that `mtl run` needs."""

import csv
import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from mtl.descriptors.images import find_images
from mtl.descriptors.registry import Descriptor, find_descriptor
from mtl.errors import InputError
from mtl.model import METRICS
from mtl.runtime.runner import Runner

IMAGES_PER_TASK = 16
IMAGES_IN_MEMORY = 16_384
SKIPS_LOGGED = 20
RECEIPT = ".described"
CONFIG = """\
output = "index.zarr"

[input]
features = "features.npy"
items = "items.csv"

[neighbors]
metric = "{metric}"
"""
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Described:
    images: int
    dimensions: int
    metric: str
    skipped: dict[str, str]  # name to cause


def describe_collection(source: Path, descriptor_name: str, output: Path, runner: Runner) -> Described:
    """Write features.npy, items.csv, skipped.csv and config.toml into `output`, once all of them are complete."""
    names, source = find_images(source), source.resolve()
    descriptor = find_descriptor(descriptor_name)
    _refuse_users_files(output)
    try:
        output.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(prefix=".describing-", dir=output)
    except OSError as error:
        raise InputError(f"{output}: cannot write there: {error.strerror}") from None
    with staging:
        draft = Path(staging.name)
        dimensions, skipped = _write_features(draft / "features.npy", source, names, descriptor, runner)
        _log_skipped(skipped)
        kept = [name for name in names if name not in skipped]
        if not kept:
            raise InputError(f"{source}: none of its {len(names):,} images could be described")
        _write_items(draft / "items.csv", source, kept)
        _write_csv(draft / "skipped.csv", ["id", "cause"], ([_cell(name), cause] for name, cause in skipped.items()))
        if _is_edited(output / "config.toml"):
            log.warning('kept your %s: its neighbors.metric should be "%s"', output / "config.toml", descriptor.metric)
        else:
            (draft / "config.toml").write_text(CONFIG.format(metric=descriptor.metric))
        _refuse_users_files(output)
        (draft / RECEIPT).write_text(_digest(draft / "items.csv"))
        _publish(draft, output)
    return Described(len(kept), dimensions, descriptor.metric, skipped)


def _describe_block(descriptor: Descriptor, source: Path, names: Sequence[str]) -> list[NDArray | str]:
    """For each image, its vector or why it has none."""
    results: list[NDArray | str] = []
    for name in names:
        try:
            name.encode()
            results.append(descriptor.describe(source / name))
        except UnicodeEncodeError:
            results.append("its name is not UTF-8")
        except InputError as error:
            results.append(str(error).removeprefix(f"{source / name}: "))
    return results


def _write_features(
    path: Path, source: Path, names: list[str], descriptor: Descriptor, runner: Runner
) -> tuple[int, dict[str, str]]:
    """Stream the vectors to a .npy file. Returns their length, and why each skipped image was."""
    skipped: dict[str, str] = {}
    dimensions = 0
    with path.open("wb") as file:

        def write_header() -> None:
            # NumPy pads any header of two dimensions to the same length.
            shape = (len(names) - len(skipped), dimensions)
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})

        write_header()
        for start in range(0, len(names), IMAGES_IN_MEMORY):
            batch = names[start : start + IMAGES_IN_MEMORY]
            blocks = [batch[first : first + IMAGES_PER_TASK] for first in range(0, len(batch), IMAGES_PER_TASK)]
            runner.progress.start(f"images {start + 1:,} to {start + len(batch):,} of {len(names):,}")
            try:
                results = runner.map(partial(_describe_block, descriptor, source), blocks)
            finally:
                runner.progress.finish()
            for name, result in zip(batch, (result for block in results for result in block), strict=True):
                if isinstance(result, str):
                    skipped[name] = result
                else:
                    dimensions = len(result)
                    file.write(result.astype("<f4").tobytes())
        file.seek(0)
        write_header()
    return dimensions, skipped


def _log_skipped(skipped: dict[str, str]) -> None:
    for name, cause in list(skipped.items())[:SKIPS_LOGGED]:
        log.warning("skipped %r: %s", name, cause)
    if len(skipped) > SKIPS_LOGGED:
        log.warning("skipped %s more", f"{len(skipped) - SKIPS_LOGGED:,}")


def _write_items(path: Path, source: Path, names: list[str]) -> None:
    """A label is the image's folder, below whatever folders all the images share."""
    folders = [PurePosixPath(name).parent.parts for name in names]
    shared = len(Path(os.path.commonpath([Path(name).parent for name in names])).parts)
    columns = {
        "id": [_cell(name) for name in names],
        "label": [_cell("/".join(folder[shared:])) for folder in folders],
        "image": [str(source / name) for name in names],
    }
    if not any(columns["label"]):
        del columns["label"]
    _write_csv(path, list(columns), zip(*columns.values(), strict=True))


def _cell(name: str) -> str:
    """The same relative path, written so that a spreadsheet neither runs it as a formula nor trims it."""
    return f"./{name}" if name.startswith(tuple("=+-@ \t\r\n")) else name


def _write_csv(path: Path, header: list[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows([header, *rows])


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _refuse_users_files(output: Path) -> None:
    """Only what an earlier description wrote, and nobody has edited since, is replaced."""
    receipt = (output / RECEIPT).read_text() if (output / RECEIPT).is_file() else None
    for path in (output / name for name in ("items.csv", "features.npy", "skipped.csv")):
        if path.exists() and (receipt is None or (path.name == "items.csv" and _digest(path) != receipt)):
            raise InputError(f"{path}: is not as `mtl describe` wrote it; move it, or choose another --output")


def _is_edited(config: Path) -> bool:
    ours = [CONFIG.format(metric=metric) for metric in METRICS]
    return config.exists() and config.read_text(errors="replace") not in ours


def _publish(draft: Path, output: Path) -> None:
    """items.csv goes first and comes back last, so that a crash never pairs old rows with new features."""
    files = sorted(draft.iterdir(), key=lambda path: (path.name == "items.csv", path.name != RECEIPT))
    for path in files:
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    (output / "items.csv").unlink(missing_ok=True)
    for path in files:
        path.replace(output / path.name)
