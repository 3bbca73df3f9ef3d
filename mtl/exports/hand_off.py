"""The `[export]` section: each version's top lists as Parquet parts, behind one manifest that is replaced last."""

import hashlib
import re
import time
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError, redact
from mtl.exports.blocks import list_width, shown_at
from mtl.exports.ids import delivered_ids
from mtl.exports.targets import canonical
from mtl.index import Index
from mtl.model import Array, Texts, spans
from mtl.runtime.on_client import on_client, workers_can
from mtl.runtime.runner import Runner, thread_runner
from mtl.runtime.workspace import Workspace
from mtl.storage import records
from mtl.storage.atomic import is_temporary
from mtl.storage.folder import Folder
from mtl.storage.versions import IndexStore
from mtl.storage.workspace import SCRATCH, StoredWorkspace

FORMAT = "mtl-export-1"
MANIFEST = "manifest.json"
RECEIPT = "_manifest.json"  # a version's own copy; Parquet readers pass over names that begin with _
VERSION_FOLDER = re.compile(r"v(\d+)-[0-9a-f]{12}")
PART = re.compile(r"part-\d{5,}\.parquet")
PART_ENTRIES = 1 << 21


def check_destination(export: Export, index_root: Folder) -> None:
    """Refuse a path that holds someone else's file or manifest, or another index's lists."""
    if export.path and redact(export.path) != export.path:
        raise InputError(
            "export.path: an index records it, so it must hold no credentials", "put them in the environment"
        )
    if export.path:
        Folder.at(export.path).require_atomic_writes()
        _live_manifest(Folder.at(export.path), index_root)


def hand_off(index: Index, export: Export, runner: Runner | None = None) -> None:
    """Make the manifest name this version's parts, writing them first unless they are there and intact."""
    if not export.path:
        return
    root = Folder.at(export.path)
    live = _live_manifest(root, index.store.root)
    # An index that is rebuilt from nothing counts from 1 again, so the number alone does not identify the lists.
    name = f"v{index.version}-{_fingerprint(index, export.top)[:12]}"
    with nullcontext(runner) if runner else thread_runner() as running:
        work = Workspace(running)
        manifest = _intact_receipt(work, root, name) or _write_version(work, index, root, name, export.top)
    manifest["index"] = canonical(index.store.root)
    if manifest != live:
        root.write(MANIFEST, manifest)


def _fingerprint(index: Index, top: int) -> str:
    """A hash of all that decides the parts."""
    content: list[Any] = [index.catalogue]
    for shelf in index.each_shelf():
        content += [shelf.order, shelf.lists, top]
        if shelf.under_rules and shelf.under_rules.refilled:
            content.append(shelf.under_rules.refilled)
    if len(index.shelf_names) > 1:
        content.append(index.shelf_names)
    return records.fingerprint(content)


def prune_hand_off(export: Export, index_root: Folder, kept_versions: Collection[int]) -> list[str]:
    """Remove the parts of every other version and of unfinished exports, but never those that the manifest names.

    Returns what failed.
    """
    if not export.path or not (live := _live_manifest(root := Folder.at(export.path), index_root)):
        return []
    failures = root.remove(*filter(is_temporary, root.names()))
    for name in root.names():
        found = VERSION_FOLDER.fullmatch(name)
        if not found or name == live["folder"]:
            continue
        folder = root / name
        if int(found[1]) not in kept_versions or not _receipt(folder):
            ours = (file for file in folder.names() if file in (RECEIPT, SCRATCH) or _is_part(file))
            failures += folder.remove(*ours)
            fs, path = folder.locate()
            with suppress(OSError):  # it holds something else, or the store has no folders
                fs.rmdir(path)
    return failures


def _is_part(file: str) -> bool:
    return bool(PART.fullmatch(file)) or is_temporary(file)


def _live_manifest(root: Folder, index_root: Folder) -> dict[str, Any] | None:
    fs, path = root.locate()
    if fs.isfile(path):
        raise InputError(f"{root}: export.path must be a folder, but is a file")
    try:
        manifest = root.read(MANIFEST)
    except DamagedIndexError:
        manifest = {}
    if manifest is not None and not (isinstance(manifest, dict) and manifest.get("format") == FORMAT):
        raise InputError(f"{root}/{MANIFEST}: is not one that mtl wrote", "remove it or choose another export.path")
    if manifest and manifest["index"] != canonical(index_root):
        raise InputError(
            f"{root}: serves the index {manifest['index']}, not {index_root}",
            f"choose another export.path, or remove {MANIFEST} there to let this index take it over",
        )
    return manifest


def _receipt(folder: Folder) -> dict[str, Any] | None:
    """Read a version's own manifest, if its export was finished."""
    try:
        receipt = folder.read(RECEIPT)
    except DamagedIndexError:
        return None
    return receipt if receipt and "parts" in receipt else None


def _intact_receipt(work: Workspace, root: Folder, name: str) -> dict[str, Any] | None:
    if not (receipt := _receipt(root / name)):
        return None
    try:
        with on_client(work, not workers_can(work.runner, partial(_find_receipt, root / name, receipt))):
            return receipt if all(work.map(partial(_is_intact, root), receipt["parts"])) else None
    except (DamagedIndexError, FileNotFoundError, KeyError):
        return None


def _find_receipt(folder: Folder, receipt: dict[str, Any]) -> None:
    if folder.read(RECEIPT) != receipt:
        raise FileNotFoundError(f"{folder} is another folder here")


def _claim(folder: Folder, receipt: dict[str, Any]) -> None:
    _find_receipt(folder, receipt)
    folder.write(RECEIPT, receipt, durable=False)


def _is_intact(root: Folder, part: dict[str, Any]) -> bool:
    fs, path = root.locate(part["path"])
    return _sha256(fs.cat_file(path)) == part["sha256"]


def _write_version(work: Workspace, index: Index, root: Folder, name: str, top: int) -> dict[str, Any]:
    folder = root / name
    parts: list[dict[str, Any]] = []
    # Workers write only if they reach this very folder, and not one of their own with the same path.
    folder.write(RECEIPT, begun := {"begun": time.time_ns()}, durable=False)
    with on_client(work, not workers_can(work.runner, partial(_claim, folder, begun))):
        for shelf in index.each_shelf():
            parts += _write_shelf(work, shelf, root, name, top, first_part=len(parts))
    folder.remove(*filter(is_temporary, folder.names()))  # the drafts of an attempt that was killed
    folder.flush()
    manifest = {"format": FORMAT, "version": index.version, "created": index.manifest["created"], "folder": name}
    manifest |= {"items": len(index), "top": top, "rows": sum(part["rows"] for part in parts), "parts": parts}
    folder.write(RECEIPT, manifest)
    return manifest


def _write_shelf(
    work: Workspace, index: Index, root: Folder, name: str, top: int, first_part: int
) -> list[dict[str, Any]]:
    """Each shelf has parts of its own, because it may have its own stored order."""
    width = list_width(index, top)
    size = max(1, PART_ENTRIES // max(width, 1))
    opened = partial(_opened, index.store, index.version, index.shelf)
    scratch = StoredWorkspace(work.runner, root, name)
    ids = delivered_ids(scratch, index.catalogue.ids, partial(_named, opened, width), size)
    numbered = enumerate(spans(len(index), size), first_part)
    parts = work.map(partial(_write_part, opened, ids, root, name, width), numbered)
    scratch.clear_scratch()
    return parts


def _opened(store: IndexStore, version: int, shelf: str) -> Index:
    return Index(store, store.manifest(version), shelf)


def _named(opened: Callable[[], Index], width: int, positions: slice) -> Array:
    return shown_at(opened(), width, positions).named()


def _write_part(
    opened: Callable[[], Index],
    ids: Callable[[slice], Texts],
    root: Folder,
    name: str,
    width: int,
    part: tuple[int, slice],
) -> dict[str, Any]:
    from mtl.exports.formats import parquet_part  # Arrow, which a run on arrays does not need

    index = opened()
    label = index.shelf if len(index.shelf_names) > 1 else None
    content, rows = parquet_part(index, ids(part[1]), width, part[1], label)
    root.write_bytes(path := f"{name}/part-{part[0]:05}.parquet", content)
    described = {"path": path, "rows": rows, "bytes": len(content), "sha256": _sha256(content)}
    return described if label is None else described | {"shelf": label}


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
