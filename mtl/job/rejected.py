"""A build that was rolled back is not published again."""

from collections.abc import Iterator
from contextlib import suppress

from mtl.errors import DamagedIndexError
from mtl.index import Index
from mtl.job.checks import ALLOW_CHANGE, Finding
from mtl.job.manifest import lists_hash


def rejected(live: Index, new: Index) -> Iterator[Finding]:
    with suppress(DamagedIndexError):
        for version, content in new.store.pointer().rejected.items():
            if content == lists_hash(new.manifest) != lists_hash(live.manifest):
                message = f"{new.store.root}: these are the lists of version {version}, which was rolled back"
                yield Finding("features", message, ALLOW_CHANGE)
                return
