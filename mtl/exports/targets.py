"""Where mtl may write: never over or among an index's inputs, nor over a file of the user's."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import IO

from mtl.errors import DamagedIndexError, InputError
from mtl.index import Index
from mtl.storage.folder import Folder


def refuse_among_inputs(target: Folder, inputs: Iterable[str]) -> None:
    """Refuse an input itself, and a place where the next run would read what is written as one."""
    place = canonical(target)
    for name in inputs:
        given = canonical(Folder(name))
        depth = given.count("/") + 1
        start = "/".join(place.split("/")[:depth])
        if start == given or (("**" in given or start == place) and fnmatchcase(place, given)):
            relation = "is" if place == given else "lies within"
            raise InputError(f"{target}: {relation} the input {name}", "write somewhere else")


def check_replaceable(target: Folder, index: Index, is_ours: Callable[[IO[bytes]], bool], force: bool = False) -> None:
    """Refuse the inputs of any kept version and, unless forced, a file that the same command did not write."""
    manifests = [index.manifest]
    with suppress(DamagedIndexError):
        manifests += map(index.store.manifest, index.store.kept())
    inputs = {file["path"] for one in manifests for files in one["inputs"].values() for file in files}
    refuse_among_inputs(target, inputs)
    fs, path = target.locate()
    if fs.isdir(path):
        raise InputError(f"{target}: is a folder")
    if not force and fs.exists(path) and fs.size(path):
        with fs.open(path, "rb") as stream, suppress(ValueError):
            if is_ours(stream):
                return
        raise InputError(f"{target}: is not as this command writes it", "choose another name, or pass --force")


def canonical(location: Folder) -> str:
    """One name for a place, however it is reached."""
    return os.path.realpath(location.url) if location.is_local else str(location)
