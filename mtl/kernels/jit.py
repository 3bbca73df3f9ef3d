"""The one numba policy: cached, free of the GIL, and single-threaded, since Dask owns the cores."""

from collections.abc import Callable
from typing import Any

import numba

from mtl.kernels.compile_cache import keep_compiled


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    return keep_compiled(numba.njit(nogil=True, error_model="numpy", **options)(function))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with strict floating point."""
    return _compile(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, but sums may be vectorised. Their order is still fixed for one length on one kind of CPU."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """Like `kernel`, for a step of an inner loop whose values must stay in registers."""
    return _compile(function, forceinline=True)
