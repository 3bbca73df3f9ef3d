"""One writer at a time. A dead writer's lock goes away by itself."""

import json
import logging
import threading
import time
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
            yield lease.renew
        finally:
            lease.release()


class _Lease:
    """Object stores have no locks, but can refuse to overwrite. Whoever creates the next numbered file holds it."""

    def __init__(self, root: Folder) -> None:
        self.root, self.folder = root, root / "leases"
        newest = self._newest()
        if newest and (self.folder.read(str(newest)) or {"expires": float("inf")})["expires"] > time.time():
            raise _busy(root)
        self.number = newest + 1
        fs, path = self.folder.locate(str(self.number))
        try:
            fs.pipe_file(path, json.dumps({"expires": time.time() + LEASE_SECONDS}).encode(), mode="create")
        except OSError:  # stores differ in how they report a lost race
            if self._newest() < self.number:
                raise
            raise _busy(root) from None
        self.renew()
        for name in self.folder.names():
            if int(name) < self.number:
                self.folder.remove(name)
        self.released = threading.Event()
        self.heartbeat = threading.Thread(target=self._keep_renewing, daemon=True)
        self.heartbeat.start()

    def renew(self) -> None:
        self.folder.write(str(self.number), {"expires": time.time() + LEASE_SECONDS})
        if self._newest() != self.number:
            raise _busy(self.root)

    def release(self) -> None:
        self.released.set()
        self.heartbeat.join()
        self.folder.write(str(self.number), {"expires": 0})

    def _keep_renewing(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 4):
            try:
                self.renew()
            except Exception as error:  # the check before publishing decides whether it mattered
                log.warning("could not renew the lease on %s: %s", self.root, type(error).__name__)

    def _newest(self) -> int:
        return max(map(int, self.folder.names()), default=0)


def _busy(root: Folder) -> IndexBusyError:
    return IndexBusyError(f"{root}: another run holds this index")
