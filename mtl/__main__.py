import atexit
import gc
import os
import sys
from types import TracebackType


def start() -> None:
    """The command as a process of its own, where start-up is most of a small job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Dask owns the cores, so no pool need start
    sys.modules["scipy.fftpack"] = None  # type: ignore[assignment]  # dask.array would load it unused, in 0.1 s
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)
    from mtl.cli import main

    try:
        main(prog_name="mtl")
    except SystemExit:  # how click always ends, so the hook sees only the errors of finalizers
        sys.excepthook = _report_at_exit
        raise


def _report_at_exit(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Print any error but adlfs's on closing a client of Zarr's, which has no loop. That would end each good run."""
    if (kind, str(error)) != (RuntimeError, "Loop is not running"):
        sys.__excepthook__(kind, error, trace)


if __name__ == "__main__":
    start()
