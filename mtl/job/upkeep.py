"""What an operator does to an index between runs."""

from typing import Any

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError, MtlError
from mtl.exports.hand_off import check_destination, hand_off, prune_hand_off
from mtl.index import Index
from mtl.job.manifest import lists_hash
from mtl.runtime.runner import thread_runner
from mtl.storage import lock, records, retention
from mtl.storage.schema import FORMAT
from mtl.storage.stage_store import RECEIPT
from mtl.storage.verify import damage
from mtl.storage.versions import IndexStore

_SHOWN = (
    *("version", "created", "mtl", "counts", "served", "shelves", "high_water", "changed", "top_ten_change"),
    *("inputs", "skipped", "settings", "stages"),
)


def status(location: str) -> dict[str, Any]:
    store = IndexStore.open(location)
    pointer = store.pointer()
    versions = [
        {key: manifest.get(key) for key in _SHOWN} | {"rejected": manifest["version"] in pointer.rejected}
        for manifest in map(store.manifest, store.kept())
    ]
    summary = {
        "output": str(store.root),
        "format": store.manifest()["format"] if pointer.live else FORMAT,
        "version": pointer.live,
    }
    return summary | {"bytes": store.root.size(), "versions": versions}


def verify(location: str) -> list[str]:
    """A message for each damaged part."""
    store = IndexStore.open(location)
    return _faults(store, store.kept() or [store.manifest()["version"]])


def rollback(location: str, version: int | None = None) -> int:
    """Make an earlier version live, and reject the later ones. By default, the one that was live before."""
    store = IndexStore.open(location)
    with lock.writing(store.root) as check_lock:
        if version is None and not (version := next(iter(store.pointer().fallbacks()), None)):
            raise InputError(f"{store.root}: keeps no version before the live one that was not rolled back")
        index = Index(store, store.manifest(version))
        if faults := _faults(store, [version]):
            raise DamagedIndexError(f"version {version} cannot be made live: {faults[0]}", "choose another with --to")
        try:
            export = Index(store, store.manifest()).config.export  # where serving reads today
        except DamagedIndexError:
            export = index.config.export
        check_destination(export, store.root)
        check_lock()
        store.point_at(version, {later: _hash_of(store, later) for later in store.kept() if later > version})
        hand_off(index, export)
    return version


def prune(location: str, keep: int | None = None, hours: float | None = None) -> list[int]:
    """Returns the versions removed."""
    store = IndexStore.open(location)
    with lock.writing(store.root):
        config = Index(store, store.manifest()).config
        if hours is None:
            hours = 0 if keep else config.retention.hours
        removed, failures = remove_old(store, config.export, keep or config.retention.versions, hours)
    if failures:
        more = f", and {len(failures) - 1:,} more" * (len(failures) > 1)
        raise MtlError(f"could not remove {failures[0]}{more}", "the next run or prune tries again")
    return removed


def remove_old(store: IndexStore, export: Export, versions: int, hours: float) -> tuple[list[int], list[str]]:
    """The versions dropped, and a message for each thing of the index or its export that could not be removed."""
    removed, failures = retention.prune(store, versions, hours)
    return removed, failures + prune_hand_off(export, store.root, store.kept())


def _hash_of(store: IndexStore, version: int) -> str:
    try:
        return lists_hash(store.manifest(version))
    except DamagedIndexError:
        return ""


def _faults(store: IndexStore, versions: list[int]) -> list[str]:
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
