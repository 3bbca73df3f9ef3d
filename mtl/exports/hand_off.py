"""The `[export]` section: each version's top lists as Parquet parts, behind one manifest that is replaced last."""

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError, redact
from mtl.exports.blocks import list_width
from mtl.exports.targets import canonical
from mtl.index import Index
from mtl.storage import records
from mtl.storage.atomic import is_temporary
from mtl.storage.folder import Folder

FORMAT = "mtl-export-1"
MANIFEST = "manifest.json"
RECEIPT = "_manifest.json"  # a version's own copy; Parquet readers pass over names that begin with _
VERSION_FOLDER = re.compile(r"v(\d+)-[0-9a-f]{12}")
PART = re.compile(r"part-\d{5,}\.parquet")


def check_destination(export: Export, index_root: Folder) -> None:
    """Refuse a path that holds someone else's file or manifest, or another index's lists."""
    if export.path and redact(export.path) != export.path:
        raise InputError(
            "export.path: an index records it, so it must hold no credentials", "put them in the environment"
        )
    if export.path:
        Folder.at(export.path).require_atomic_writes()
        _live_manifest(Folder.at(export.path), index_root)


def hand_off(index: Index, export: Export) -> None:
    """Make the manifest name this version's parts, writing them first unless they are there and intact."""
    if not export.path:
        return
    root = Folder.at(export.path)
    live = _live_manifest(root, index.store.root)
    # An index that is rebuilt from nothing counts from 1 again, so the number alone does not identify the lists.
    content = records.fingerprint([index.catalogue, index.order, index.lists, export.top])
    name = f"v{index.version}-{content[:12]}"
    manifest = _intact_receipt(root, name) or _write_parts(index, root, name, export.top)
    manifest["index"] = canonical(index.store.root)
    if manifest != live:
        root.write(MANIFEST, manifest)


def prune_hand_off(export: Export, index_root: Folder, kept_versions: Collection[int]) -> list[str]:
    """Remove the parts of every other version, but never those that the manifest names. Returns what failed."""
    if not export.path or not (live := _live_manifest(root := Folder.at(export.path), index_root)):
        return []
    failures = root.remove(*filter(is_temporary, root.names()))
    for name in root.names():
        if (found := VERSION_FOLDER.fullmatch(name)) and int(found[1]) not in kept_versions and name != live["folder"]:
            folder = root / name
            ours = (file for file in folder.names() if file == RECEIPT or PART.fullmatch(file) or is_temporary(file))
            failures += folder.remove(*ours)
            fs, path = folder.locate()
            with suppress(OSError):  # it holds something else, or the store has no folders
                fs.rmdir(path)
    return failures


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


def _intact_receipt(root: Folder, name: str) -> dict[str, Any] | None:
    fs, path = root.locate()
    try:
        receipt = (root / name).read(RECEIPT)
        parts = receipt["parts"] if receipt else ()
        return receipt if all(_sha256(fs.cat_file(f"{path}/{p['path']}")) == p["sha256"] for p in parts) else None
    except (DamagedIndexError, FileNotFoundError, KeyError):
        return None


def _write_parts(index: Index, root: Folder, name: str, top: int) -> dict[str, Any]:
    from mtl.exports.formats import parquet_parts  # Arrow, which a run on arrays does not need

    folder = root / name
    parts: list[dict[str, Any]] = []
    for number, (content, rows) in enumerate(parquet_parts(index, list_width(index, top))):
        part = f"part-{number:05}.parquet"
        folder.write_bytes(part, content, durable=False)
        parts.append({"path": f"{name}/{part}", "rows": rows, "bytes": len(content), "sha256": _sha256(content)})
    folder.flush()
    manifest = {"format": FORMAT, "version": index.version, "created": index.manifest["created"], "folder": name}
    manifest |= {"items": len(index), "top": top, "rows": sum(part["rows"] for part in parts), "parts": parts}
    folder.write(RECEIPT, manifest)
    return manifest


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
