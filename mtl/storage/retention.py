"""What an index keeps. Only entries whose names mtl gives are ever removed."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress

from mtl.errors import DamagedIndexError
from mtl.storage.atomic import is_temporary
from mtl.storage.versions import ATTACHMENTS, MARKER, STAGES, VERSIONS, IndexStore

STAGE_FOLDER = re.compile(r"([\w-]+)-[0-9a-f]{32}")
ATTEMPTS, ATTEMPTS_KEPT = "attempts", 3


def prune(store: IndexStore, versions: int, hours: float, keep_attempts: bool = False) -> tuple[list[int], list[str]]:
    """Keep the `versions` that were live last and all that were in the last `hours`, and remove all other work.

    Earlier builds come first, so that changes of stock alone do not leave a rollback without lists to return to.
    Returns the versions dropped, and a message for each removal that failed.
    """
    pointer = store.pointer()
    if pointer.live is None:
        return [], []
    latest = list(dict.fromkeys([*store.fallbacks(), *sorted(pointer.retired, reverse=True)]))[: versions - 1]
    kept, needed = [], store.stages_of(pointer.live)
    if keep_attempts:
        needed |= {folder for runs in (store.attachment(ATTEMPTS) or {}).values() for run in runs for folder in run}
    for old, when in pointer.retired.items():
        if old in latest or when > time.time() - hours * 3600:
            with suppress(DamagedIndexError):
                needed |= store.stages_of(old)
                kept.append(old)
    failures, stages = store.keep_only(kept), store.root / STAGES
    failures += stages.remove(*(name for name in stages.names() if STAGE_FOLDER.fullmatch(name) and name not in needed))
    for folder in (store.root, store.root / VERSIONS):
        failures += folder.remove(*filter(is_temporary, folder.names()))
    return sorted(pointer.retired.keys() - set(kept)), failures


def keep_attempt(store: IndexStore, stage_paths: list[str]) -> None:
    """Note a failed run's stages. Each stays until three later failures have tried that stage on other content.

    So a schedule that fails for weeks does not fill the disk.
    """
    tried: dict[str, list[str]] = defaultdict(list)
    for path in stage_paths:
        tried[path.split("/")[1].rpartition("-")[0]].append(path.split("/")[1])
    attempts, outdated = store.attachment(ATTEMPTS) or {}, set()
    for stage, folders in tried.items():
        runs = [*(run for run in attempts.get(stage, []) if run != folders), folders]
        attempts[stage] = runs[-ATTEMPTS_KEPT:]
        outdated |= set().union(*runs[:-ATTEMPTS_KEPT]).difference(*attempts[stage])
    if outdated and (store.kept() or not store.newest_readable()):  # a lost pointer hides what is needed
        outdated = outdated.difference(*map(store.stages_of, store.kept()))
        (store.root / STAGES).remove(*filter(STAGE_FOLDER.fullmatch, outdated))
    store.attach(ATTEMPTS, attempts)


def abandon(store: IndexStore, stage_paths: list[str]) -> None:
    """Undo the making of a local index, by the run that made it and found its input unreadable."""
    store.root.remove(*stage_paths, f"{ATTACHMENTS}/probe.json")
    for folder in (STAGES, ATTACHMENTS):
        with suppress(OSError):
            os.rmdir((store.root / folder).url)
    if set(store.root.names()) <= {"lock", MARKER}:
        store.root.remove("lock", MARKER)
        with suppress(OSError):  # a mount point, say
            os.rmdir(store.root.url)
