import atexit
import gc
import os
import sys


def start() -> None:
    """The command as a process of its own, where start-up is most of a small job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Dask owns the cores, so no pool need start
    sys.modules["scipy.fftpack"] = None  # type: ignore[assignment]  # dask.array would load it unused, in 0.1 s
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)
    from mtl.cli import main

    main(prog_name="mtl")


if __name__ == "__main__":
    start()
