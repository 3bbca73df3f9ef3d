"""When glibc gives freed memory back. With another C library, these do nothing."""

import ctypes
from contextlib import suppress

from mtl.runtime.memory import Budget

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MOST_KEPT = 2**25  # glibc's own limit


def keep_some(budget: Budget) -> None:
    """Dask's workers give all back at once, and faulting it in again costs a fifth of a job."""
    kept = min(MOST_KEPT, (budget.task_bytes - budget.lent // budget.threads) // 20)
    with suppress(AttributeError):
        ctypes.pythonapi.mallopt(M_MMAP_THRESHOLD, kept)
        ctypes.pythonapi.mallopt(M_TRIM_THRESHOLD, 2 * kept)


def trim() -> None:
    """What a cache freed stays on the heap, while large arrays come from elsewhere."""
    with suppress(AttributeError):
        ctypes.pythonapi.malloc_trim(0)
