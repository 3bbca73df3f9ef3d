"""How far an item's neighbours are each other's neighbours, by the size of the neighbourhood."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mtl.kernels.places import shared_neighbors
from mtl.model import Array, Table, spans
from mtl.runtime.halo import gather
from mtl.runtime.workspace import Workspace, compute_rows

SIZES = np.array([4, 6, 8, 12, 16, 24, 32, 48, 64, 96])
SAMPLE_ROWS, SAMPLE_TASKS = 4096, 16


def sampled(work: Workspace, measure: Callable[[Array], Array], count: int) -> Array:
    """`measure(positions)`, which gives a row for each, over evenly spaced items."""
    positions = np.arange(0, count, -(-count // SAMPLE_ROWS))
    task = partial(compute_rows, partial(_measure, measure, positions))
    parts = work.map(task, spans(len(positions), max(SAMPLE_ROWS // SAMPLE_TASKS, 1)))
    return np.concatenate([values for (values,) in parts])


def closure(work: Workspace, lists: Table) -> tuple[Array, Array]:
    """The sizes that the lists allow, and the closure at each: 1 for cliques of that size, 0 for random lists."""
    count, width = lists.shape
    sizes = SIZES[: np.searchsorted(SIZES, min(width, count - 1), side="right")]
    if not len(sizes):
        return sizes, np.zeros(0)
    shared = sampled(work, partial(_shared, lists, sizes), count).mean(axis=0) / (sizes - 1)
    chance = sizes / count
    return sizes, ((shared - 1) / (sizes - 1) - chance) / (1 - chance)


def _measure(measure: Callable[[Array], Array], positions: Array, part: slice) -> tuple[Array]:
    return (measure(positions[part]),)


def _shared(lists: Table, sizes: Array, positions: Array) -> Array:
    own = np.ascontiguousarray(lists.take(positions, axis=0)[:, : sizes[-1]])
    (others,), local = gather([lists], own)
    return shared_neighbors(own, local, others, len(lists))[:, sizes - 1]
