"""Measures a fixed sample of a collection's rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtl.model import Array, spans
from mtl.runtime.workspace import Workspace, compute_rows

SAMPLE_ROWS, SAMPLE_TASKS = 4096, 16


def sampled(work: Workspace, measure: Callable[[Array], Array], count: int) -> Array:
    """`measure(positions)`, which gives a row for each, over evenly spaced items."""
    positions = np.arange(0, count, -(-count // SAMPLE_ROWS))
    task = partial(compute_rows, partial(_measure, measure, positions))
    parts = work.map(task, spans(len(positions), max(SAMPLE_ROWS // SAMPLE_TASKS, 1)))
    return np.concatenate([values for (values,) in parts])


def _measure(measure: Callable[[Array], Array], positions: Array, part: slice) -> tuple[Array]:
    return (measure(positions[part]),)
