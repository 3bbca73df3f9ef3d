"""One writer at a time. A dead writer's lock goes away by itself."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from mtl.errors import IndexBusyError
from mtl.storage.folder import Folder

LEASE_SECONDS = 60.0
log = logging.getLogger("mtl")


@contextmanager
def writing(root: Folder) -> Iterator[Callable[[], None]]:
    """Hold the index. Yields a check to make before each step that must not overlap with another writer."""
    root.require_atomic_writes()
    if root.is_local:
        lock = FileLock(f"{root.url}/lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise _busy(root) from None
        try:
            yield lambda: None  # the kernel takes this lock back only when the process dies
        finally:
            lock.release()
    else:
        lease = _Lease(root)
        try:
            lease.renew()
            yield lease.renew
        finally:
            lease.release()


class _Lease:
    """Object stores have no locks, but can refuse to overwrite. Whoever creates the next numbered file holds it."""

    def __init__(self, root: Folder) -> None:
        self.root, self.folder, self.holder = root, root / "leases", uuid.uuid4().hex
        earlier = self._numbers()
        if earlier and (self.folder.read(str(earlier[-1])) or {"expires": float("inf")})["expires"] > time.time():
            raise _busy(root)
        self.number = max(earlier, default=0) + 1
        fs, path = self.folder.locate(str(self.number))
        try:
            fs.pipe_file(path, json.dumps(self._terms()).encode(), mode="create")
        except OSError:  # stores differ in how they report a lost race
            if not (found := self.folder.read(str(self.number))):
                raise
            if found.get("holder") != self.holder:  # else the answer was lost, and the retry met our own write
                raise _busy(root) from None
        self.released = threading.Event()
        self.heartbeat = threading.Thread(target=self._keep_renewing, daemon=True)
        self.heartbeat.start()

    def renew(self) -> None:
        self.folder.write(str(self.number), self._terms())
        numbers = self._numbers()
        if numbers[-1:] != [self.number]:
            raise _busy(self.root)
        self.folder.remove(*map(str, numbers[:-1]))

    def release(self) -> None:
        self.released.set()
        self.heartbeat.join()
        try:
            self.folder.write(str(self.number), {"expires": 0})
        except Exception as error:  # it must not hide how the run ended
            log.warning("the lease on %s will lapse in %d s: %s", self.root, LEASE_SECONDS, type(error).__name__)

    def _terms(self) -> dict[str, float | str]:
        return {"expires": time.time() + LEASE_SECONDS, "holder": self.holder}

    def _keep_renewing(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 4):
            try:
                self.renew()
            except Exception as error:  # the check before publishing decides whether it mattered
                log.warning("could not renew the lease on %s: %s", self.root, type(error).__name__)

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in self.folder.names() if name.isdecimal())


def _busy(root: Folder) -> IndexBusyError:
    return IndexBusyError(f"{root}: another run holds this index")
