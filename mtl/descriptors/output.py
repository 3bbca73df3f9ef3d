"""The folder that `mtl describe` fills. Only files that it wrote, and that nobody has edited since, are replaced."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from mtl.errors import InputError
from mtl.model import METRICS
from mtl.storage.atomic import replacing

FEATURES, ITEMS, CONFIG, RECEIPT = "features.npy", "items.csv", "config.toml", ".described"
log = logging.getLogger("mtl")


def config_text(metric: str, **columns: str) -> str:
    named = "".join(f"{role} = {json.dumps(name, ensure_ascii=False)}\n" for role, name in columns.items())
    sections = [
        'output = "index.zarr"\n',
        f'[input]\nfeatures = "{FEATURES}"\nitems = "{ITEMS}"\n',
        *[f"[input.columns]\n{named}"] * bool(named),
        f'[neighbors]\nmetric = "{metric}"\n',
    ]
    return "\n".join(sections)


def write_npy_header(stream: IO[bytes], rows: int, dimensions: int) -> None:
    """NumPy pads any header of two dimensions to the same length, so it can be written again at the end."""
    stream.seek(0)
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (rows, dimensions)})


@contextmanager
def drafting(folder: Path, names: list[str], metric: str, **columns: str) -> Iterator[dict[str, IO[bytes]]]:
    """Streams for items.csv, features.npy and the other names. With config.toml, they are put in place at the end."""
    names = [ITEMS, FEATURES, *names]
    _refuse_users_files(folder, names)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            streams = {name: stack.enter_context(replacing(folder / name)) for name in names}
        except OSError as error:
            raise InputError(f"{folder}: cannot write there: {error.strerror}") from None
        yield streams
        _refuse_users_files(folder, names)
        if _is_ours(folder, CONFIG):
            streams[CONFIG] = stack.enter_context(replacing(folder / CONFIG))
            streams[CONFIG].write(config_text(metric, **columns).encode())
        elif f'"{metric}"'.encode() not in (folder / CONFIG).read_bytes():
            log.warning('kept your %s: its neighbors.metric should be "%s"', folder / CONFIG, metric)
        # Old and new both count as ours, since a crash may leave some of each.
        receipt = _receipt(folder)
        for name, stream in streams.items():
            receipt[name] = [written_digest(stream), *([digest(folder / name)] if (folder / name).exists() else [])]
        with replacing(folder / RECEIPT) as stream:
            stream.write(json.dumps(receipt).encode())
        (folder / ITEMS).resolve().unlink(missing_ok=True)  # it comes back last, so old rows never meet new features


def written_digest(stream: IO[bytes]) -> str:
    stream.flush()
    return digest(Path(stream.name))


def digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _digest(path: Path, _stamp: tuple[int, ...]) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def _refuse_users_files(folder: Path, names: list[str]) -> None:
    for name in names:
        if not _is_ours(folder, name):
            raise InputError(
                f"{folder / name}: is not as `mtl describe` wrote it", "move it, or choose another --output"
            )


def _is_ours(folder: Path, name: str) -> bool:
    if not (path := folder / name).is_file():
        return not path.exists()
    if name == CONFIG and path.read_text(errors="replace") in map(config_text, METRICS):
        return True
    return digest(path) in _receipt(folder).get(name, ())


def _receipt(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, ValueError):
        if (text := (folder / RECEIPT).read_text()).startswith("{"):
            return json.loads(text)
        # Release 0.1 recorded only the hash of items.csv, after it had written the rest.
        if text == hashlib.sha256((folder / ITEMS).read_bytes()).hexdigest():
            written, others = (folder / RECEIPT).stat().st_mtime, [folder / FEATURES, folder / "skipped.csv"]
            older = [path for path in others if path.exists() and path.stat().st_mtime <= written]
            return {path.name: [digest(path)] for path in (folder / ITEMS, *older)}
    return {}
