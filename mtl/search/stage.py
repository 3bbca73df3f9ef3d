"""Initial lists: each item's L nearest under one descriptor."""

from functools import partial

import numpy as np

from mtl.model import Array, Cells, Column, Lists, Nearest, Order, Searched, Space, Table, spans
from mtl.runtime.memory import require
from mtl.runtime.workspace import RowTask, Workspace
from mtl.search.cells import arrange
from mtl.search.nearest import nearest, prepared
from mtl.search.shortlists import finish

ALWAYS_EXACT_ITEMS = 20_000
EXACT_WORK = 10**11  # n^2 (d + 16): about two seconds on two cores


def is_exact(count: int, width: int, search: str) -> bool:
    cheap = count <= ALWAYS_EXACT_ITEMS or count**2 * (width + 16) <= EXACT_WORK
    return search == "exact" or (search == "auto" and cheap)


def find_neighbors(work: Workspace, space: Space, size: int, search: str, seed: int) -> Searched:
    count, width = space.values.shape
    size, cells = min(size, width if space.metric == "lists" else count), None
    if space.has_features and not is_exact(count, width, search):
        space, order, cells = arrange(work, space, size, seed)
    else:
        identity = work.put("rows", np.arange(count, dtype=np.int32))
        order = Order(identity, identity)
        if space.metric == "cosine":
            (points,) = work.fill(partial(_prepare, space), count, points=Column(np.float64, width))
            space = Space(points, "cosine")
    task: RowTask
    if space.has_features:
        task = partial(_from_features, space, order.rows, cells, size)
    else:
        task = partial(_from_lists if space.metric == "lists" else _from_matrix, space.values, size)
    return Searched(space, order, _fill(work, task, count, size), cells)


def align(work: Workspace, found: Nearest, own: Order, shared: Order) -> Nearest:
    """Move one descriptor's lists into the stored order of another."""
    return _fill(work, partial(_aligned, found, own, shared), *found.neighbors.shape)


def neighbors_of_new(searched: Searched, features: Array, shared: Order) -> Nearest:
    """The initial lists of items outside the collection, as positions in the shared order."""
    space, size = searched.space, searched.nearest.neighbors.shape[1]
    neighbors, distances = nearest(prepared(features, space.metric), space, searched.order.rows, searched.cells, size)
    return Nearest(shared.positions[:][searched.order.rows[:][neighbors]], distances.astype(np.float32))


def rank_by_distance(work: Workspace, nearest: Nearest) -> Lists:
    """The initial lists as they are."""
    count, size = nearest.neighbors.shape
    return Lists(
        nearest.neighbors, *work.fill(partial(_scores, nearest.distances), count, scores=Column(np.float32, size))
    )


def closeness(distances: Array) -> Array:
    return 1 / (1 + distances)


def _scores(distances: Table, rows: slice) -> tuple[Array]:
    return (closeness(distances[rows]),)


def _fill(work: Workspace, task: RowTask, count: int, size: int) -> Nearest:
    return Nearest(*work.fill(task, count, neighbors=Column(np.int32, size), distances=Column(np.float32, size)))


def _prepare(space: Space, rows: slice) -> tuple[Array]:
    return (prepared(space.values[rows], space.metric),)


def _from_features(space: Space, input_rows: Table, cells: Cells | None, size: int, rows: slice) -> tuple[Array, Array]:
    return nearest(space.values[rows], space, input_rows, cells, size, np.arange(rows.start, rows.stop))


def _from_matrix(matrix: Table, size: int, rows: slice) -> tuple[Array, ...]:
    count, parts = len(matrix), []
    for part in spans(rows.stop, max(1, 2**16 // count), rows.start):
        own = np.arange(part.start, part.stop)
        values, tags = np.array(matrix[part], np.float64, order="C"), np.tile(np.arange(count), (len(own), 1))
        parts.append(finish(values, tags, np.full(len(own), count), own, size))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _from_lists(lists: Table, size: int, rows: slice) -> tuple[Array, Array]:
    neighbors = lists[rows][:, :size]
    return neighbors, np.broadcast_to(np.arange(size), neighbors.shape)


def _aligned(found: Nearest, own: Order, shared: Order, rows: slice) -> tuple[Array, Array]:
    require(16 * (rows.stop - rows.start) * found.neighbors.shape[1])
    wanted = own.positions[:][shared.rows[rows]]
    return shared.positions[:][own.rows[:][found.neighbors.take(wanted, axis=0)]], found.distances.take(wanted, axis=0)
