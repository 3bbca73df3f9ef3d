"""When glibc gives freed memory back. With another C library, nothing is done."""

import ctypes
from contextlib import suppress

import psutil

from mtl.runtime.memory import PROCESS_BYTES, Budget

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MOST_KEPT = 2**25  # glibc's own limit


def tidy(budget: Budget) -> None:
    """Before a task on a worker. Dask's give all back at once, and faulting it in again costs a fifth of a job.

    But the gaps that a cache leaves on the heap must go, since a worker is judged by its resident memory.
    """
    kept = min(MOST_KEPT, (budget.task_bytes - budget.lent // budget.threads) // 20)
    with suppress(AttributeError):
        ctypes.pythonapi.mallopt(M_MMAP_THRESHOLD, kept)
        ctypes.pythonapi.mallopt(M_TRIM_THRESHOLD, 2 * kept)
        others = (budget.threads - 1) * budget.task_bytes
        if psutil.Process().memory_info().rss > PROCESS_BYTES + budget.cache_bytes + others:
            ctypes.pythonapi.malloc_trim(0)
