"""What an operator does to an index between runs."""

from typing import Any

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError, MtlError
from mtl.exports.hand_off import prune_hand_off
from mtl.index import Index
from mtl.runtime.runner import thread_runner
from mtl.storage import lock, records, retention
from mtl.storage.schema import FORMAT
from mtl.storage.stage_store import RECEIPT
from mtl.storage.verify import damage
from mtl.storage.versions import IndexStore, Manifest

_SHOWN = (
    *("version", "created", "mtl", "counts", "served", "shelves", "high_water", "changed", "top_ten_change"),
    *("inputs", "skipped", "settings", "stages"),
)


def status(location: str) -> dict[str, Any]:
    store = IndexStore.open(location)
    pointer = store.pointer()
    versions = [
        _described(store.manifest(version), build, pointer.rejected) for version, build in store.builds().items()
    ]
    summary = {
        "output": str(store.root),
        "format": store.manifest()["format"] if pointer.live else FORMAT,
        "version": pointer.live,
    }
    return summary | {"bytes": store.root.size(), "versions": versions}


def _described(manifest: Manifest, build: int, rejected: dict[int, str]) -> dict[str, Any]:
    is_rejected = manifest["version"] in rejected or build in rejected
    return {key: manifest.get(key) for key in _SHOWN} | {"build": build, "rejected": is_rejected}


def verify(location: str) -> list[str]:
    """A message for each damaged part."""
    store = IndexStore.open(location)
    return _faults(store, store.kept() or [store.manifest()["version"]])


def rollback(location: str, version: int | None = None, with_rules: bool = False) -> int:
    """Make an earlier version's lists live, and reject the later ones. By default, those that were live before.

    Today's rules stay, unless `with_rules`. Returns the live version, which is a new one if the rules differ.
    """
    from mtl.job.rollback import restore  # it loads the kernels, which `status` does not need

    store = IndexStore.open(location)
    with lock.writing(store.root) as check_lock:
        version = _version_before(store, with_rules) if version is None else version
        index = Index(store, store.manifest(version))
        if faults := _faults(store, [version]):
            raise DamagedIndexError(f"version {version} cannot be made live: {faults[0]}", "choose another with --to")
        return restore(index, with_rules, check_lock)


def _version_before(store: IndexStore, with_rules: bool) -> int:
    if fallbacks := store.fallbacks(with_rules):
        return fallbacks[0]
    if store.fallbacks(with_rules=True):
        cause = f"{store.root}: the versions that it could return to have the live one's lists"
        raise InputError(cause, "pass --with-rules to return to their rules")
    raise InputError(f"{store.root}: keeps no version before the live one that was not rolled back")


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


def remove_old(
    store: IndexStore, export: Export, versions: int, hours: float, keep_attempts: bool = False
) -> tuple[list[int], list[str]]:
    """The versions dropped, and a message for each thing of the index or its export that could not be removed."""
    removed, failures = retention.prune(store, versions, hours, keep_attempts)
    return removed, failures + prune_hand_off(export, store.root, store.kept())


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
