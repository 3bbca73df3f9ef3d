"""Describes every image of a folder or zip, and writes the files that `mtl run` needs."""

import csv
import io
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from numpy.typing import NDArray

from mtl.descriptors import origin
from mtl.descriptors.images import find_images
from mtl.descriptors.output import FEATURES, ITEMS, drafting, write_npy_header
from mtl.descriptors.registry import Descriptor, find_descriptor
from mtl.errors import InputError
from mtl.runtime.runner import Runner

IMAGES_PER_TASK = 16
IMAGES_IN_MEMORY = 16_384
SKIPS_LOGGED = 20
SKIPPED = "skipped.csv"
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
    with drafting(output, [SKIPPED, origin.FILE], descriptor.metric) as streams:
        dimensions, skipped = _write_features(streams[FEATURES], source, names, descriptor, runner)
        _log_skipped(skipped)
        kept = [name for name in names if name not in skipped]
        if not kept:
            raise InputError(f"{source}: none of its {len(names):,} images could be described")
        origin.write(streams[origin.FILE], descriptor_name, descriptor.checkpoint)
        _write_items(streams[ITEMS], source, kept)
        _write_csv(streams[SKIPPED], ["id", "cause"], ([_cell(name), cause] for name, cause in skipped.items()))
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
    file: IO[bytes], source: Path, names: list[str], descriptor: Descriptor, runner: Runner
) -> tuple[int, dict[str, str]]:
    """Stream the vectors to a .npy file. Returns their length, and why each skipped image was."""
    skipped: dict[str, str] = {}
    dimensions = 0
    write_npy_header(file, 0, 0)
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
    write_npy_header(file, len(names) - len(skipped), dimensions)
    return dimensions, skipped


def _log_skipped(skipped: dict[str, str]) -> None:
    for name, cause in list(skipped.items())[:SKIPS_LOGGED]:
        log.warning("skipped %r: %s", name, cause)
    if len(skipped) > SKIPS_LOGGED:
        log.warning("skipped %s more", f"{len(skipped) - SKIPS_LOGGED:,}")


def _write_items(stream: IO[bytes], source: Path, names: list[str]) -> None:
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
    _write_csv(stream, list(columns), zip(*columns.values(), strict=True))


def _cell(name: str) -> str:
    """The same relative path, written so that a spreadsheet neither runs it as a formula nor trims it."""
    return f"./{name}" if name.startswith(tuple("=+-@ \t\r\n")) else name


def _write_csv(stream: IO[bytes], header: list[str], rows: Iterable[Sequence[str]]) -> None:
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    csv.writer(text).writerows([header, *rows])
    text.detach()
