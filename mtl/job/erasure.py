"""`mtl run --erase`: once today's build is live, removes all that earlier pins may have shaped.

A stage's result depends on its arguments alone, so those of a full build owe nothing to pins that are gone, even where
they were reused. Everything else goes. docs/privacy.md describes the step.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from mtl.config import Export
from mtl.errors import DamagedIndexError, InputError, MtlError
from mtl.exports.hand_off import MANIFEST, check_destination, hand_off, prune_hand_off
from mtl.index import Index
from mtl.job import rejected
from mtl.runtime.runner import Runner
from mtl.storage import records, retention
from mtl.storage.folder import Folder
from mtl.storage.versions import ATTACHMENTS, STAGES, VERSIONS, IndexStore
from mtl.storage.workspace import SCRATCH

log = logging.getLogger("mtl")


def erase_all_but(live: Index, runner: Runner, check_lock: Callable[[], None]) -> None:
    """Leave only the live version, in the index and in every export that it records. Raises if anything else stays."""
    store = live.store

    # Exports come first, because only the old manifests know where they are, and a repeat must still find them.
    for export in _exports(live):
        hand_off(live, export, runner)
        _require_removed(prune_hand_off(export, store.root, kept_versions=()))

    check_lock()
    failures = store.keep_only([])
    failures += retention.prune(store, versions=1, hours=0)[1]
    failures += (store.root / STAGES).remove(*(f"{stage}/{SCRATCH}" for stage in store.stages_of(live.version)))
    failures += _clear_attachments(store)
    _require_removed(failures)
    log.info("erased everything but version %d", live.version)


def _exports(live: Index) -> list[Export]:
    """Return the exports at earlier paths that still serve this index, and then today's."""
    exports = {live.config.export.path: live.config.export}
    versions = live.store.root / VERSIONS
    for name in versions.names():
        with suppress(DamagedIndexError):
            manifest = records.read_sealed(versions, name)
            export = Export(**manifest["settings"]["export"]) if manifest else Export()
            if export.path not in exports and _still_serves(export, live.store):
                exports[export.path] = export
    return list(reversed(exports.values()))


def _still_serves(export: Export, store: IndexStore) -> bool:
    if not export.path or MANIFEST not in Folder.at(export.path).names():
        return False
    try:
        check_destination(export, store.root)
    except InputError as error:
        log.warning("an earlier export.path is no longer this index's, and is left alone: %s", error.cause)
        return False
    return True


def _clear_attachments(store: IndexStore) -> list[str]:
    """Remove the attachments, except for what rollbacks blamed on other inputs than the pins."""
    rejected.forget_pins(store)
    attachments = store.root / ATTACHMENTS
    return attachments.remove(*(name for name in attachments.names() if name != f"{rejected.ATTACHMENT}.json"))


def _require_removed(failures: list[str]) -> None:
    if failures:
        more = f", and {len(failures) - 1:,} more" * (len(failures) > 1)
        raise MtlError(f"the erasure is incomplete: could not remove {failures[0]}{more}", "run it again once it can")
