"""What an operator does to an index between runs."""

from typing import Any

from mtl.errors import DamagedIndexError, InputError
from mtl.exports.hand_off import check_destination, hand_off, prune_hand_off
from mtl.index import Index
from mtl.storage import lock, records
from mtl.storage.versions import FORMAT, IndexStore

_SHOWN = ("version", "created", "mtl", "counts", "changed", "top_ten_change", "inputs", "skipped", "settings", "stages")


def status(location: str) -> dict[str, Any]:
    store = IndexStore.open(location)
    versions = [{key: manifest[key] for key in _SHOWN} for manifest in map(store.manifest, store.kept())]
    summary = {"output": str(store.root), "format": FORMAT, "version": store.pointer()[0]}
    return summary | {"bytes": store.root.size(), "versions": versions}


def verify(location: str) -> list[str]:
    """A message for each damaged part."""
    store = IndexStore.open(location)
    return _faults(store, store.kept() or [store.manifest()["version"]])


def rollback(location: str, version: int | None = None) -> int:
    store = IndexStore.open(location)
    with lock.writing(store.root):
        if version is None:
            live = store.pointer()[0] or 0
            version = max((kept for kept in store.kept() if kept < live), default=None)
        if version is None:
            raise InputError(f"{store.root}: keeps no version before the live one")
        index = Index(store, store.manifest(version))
        if faults := _faults(store, [version]):
            raise DamagedIndexError(f"version {version} cannot be made live: {faults[0]}", "choose another with --to")
        try:
            export = Index(store, store.manifest()).config.export  # where serving reads today
        except DamagedIndexError:
            export = index.config.export
        check_destination(export, store.root)
        store.point_at(version)
        hand_off(index, export)
    return version


def prune(location: str, keep: int | None = None, hours: float | None = None) -> list[int]:
    """Returns the versions removed."""
    store = IndexStore.open(location)
    with lock.writing(store.root):
        config = Index(store, store.manifest()).config
        if hours is None:
            hours = 0 if keep else config.retention.hours
        removed = store.prune(keep or config.retention.versions, hours)
        prune_hand_off(config.export, store.root, store.kept())
    return removed


def _faults(store: IndexStore, versions: list[int]) -> list[str]:
    from mtl.runtime.runner import thread_runner
    from mtl.storage.stage_store import RECEIPT
    from mtl.storage.verify import damage

    faults, described = [], []
    for version in versions:
        try:
            manifest = store.manifest(version)
            described += [
                manifest,
                *(records.read_sealed(store.root / path, RECEIPT) for path in manifest["stage_paths"]),
            ]
        except DamagedIndexError as error:
            faults.append(error.cause)
    with thread_runner() as runner:
        return faults + damage(runner, records.tables_in(described, store.root))
