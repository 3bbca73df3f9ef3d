"""Initial lists: each item's L nearest under one descriptor."""

from dataclasses import replace
from functools import partial

import numpy as np

from mtl.config import Neighbors
from mtl.model import Array, Column, Lists, Nearest, Order, Searched, Space, Table, spans
from mtl.runtime.halo import looked_up
from mtl.runtime.shuffle import shuffle
from mtl.runtime.workspace import RowTask, Workspace
from mtl.search.cells import arrange, tune
from mtl.search.copies import MOST_COPIES, Copies, find_copies, hash_rows, hidden_from_new, places_among_equals
from mtl.search.exact import exact_lists
from mtl.search.nearest import Searchable, nearest, prepared
from mtl.search.placeholders import find_placeholders, placeholders_in_matrix
from mtl.search.shortlists import finish

ALWAYS_EXACT_ITEMS = 20_000
EXACT_WORK = 10**11  # n^2 (d + 16): about two seconds on two cores


def is_exact(count: int, width: int, search: str) -> bool:
    cheap = count <= ALWAYS_EXACT_ITEMS or count**2 * (width + 16) <= EXACT_WORK
    return search == "exact" or (search == "auto" and cheap)


def find_neighbors(
    work: Workspace, space: Space, settings: Neighbors, seed: int, lots: Table | None, skip_placeholders: bool
) -> Searched:
    """With `lots`, the stored order and so all ties follow those, and the order of the input decides nothing."""
    count, width = space.values.shape
    size = min(settings.size, width if space.metric == "lists" else count)
    if not space.has_features:
        identity = work.put("rows", np.arange(count, dtype=np.int32))
        task: RowTask = partial(_from_lists, space.values, size)
        if space.metric == "precomputed":
            hollow = placeholders_in_matrix(work, space.values) if skip_placeholders else np.zeros(count, bool)
            task = partial(_from_matrix, space.values, np.flatnonzero(hollow), size)
        return Searched(space, Order(identity, identity), _fill(work, task, count, size), None)
    # The papers' methods take every row as it is, so for them no row is zero or equal to another.
    hashes = hash_rows(work, space.values) if skip_placeholders else np.arange(1, count + 1, dtype=np.uint64)
    hollow = find_placeholders(hashes, width)
    rows, real = np.lexsort([hollow] if lots is None else [lots[:], hollow]), count - int(hollow.sum())
    if not (exact := is_exact(count, width, settings.search)):
        varied = rows[:real][places_among_equals(hashes[rows[:real]]) < MOST_COPIES]
        rows, centroids, starts = arrange(work, space, rows, real, varied, seed)
    copies = find_copies(work, hashes[rows[:real]], count, size)
    unstored = Order.of(rows)
    order = Order(work.put("rows", unstored.rows[:]), work.put("positions", unstored.positions[:]))
    if space.metric == "cosine" or (rows != np.arange(count)).any():
        dtype = space.values.dtype if space.metric != "cosine" else np.float64 if exact else np.float32
        convert = partial(prepared, metric=space.metric)
        space = Space(shuffle(work, "points", space.values, rows, convert, Column(dtype, width)), space.metric)
    if exact:
        return Searched(
            space, order, exact_lists(work, space, size, real, copies), None, lots is not None, count - real
        )
    items = Searchable(
        space, real, ties=order.rows if lots is None else None, hidden=copies.hidden_in if copies else None
    )
    with work.runner.large_tasks():  # features stream past, and more queries at once read less
        cells = tune(work, items, centroids, starts, size, seed)
        items = replace(items, cells=cells, is_single=cells.single)
        found = _fill(work, partial(_from_features, items, copies, size), count, size)
    return Searched(space, order, found, items.cells, lots is not None, count - real)


def align(work: Workspace, found: Nearest, own: Order, shared: Order) -> Nearest:
    """Move one descriptor's lists into the stored order of another."""
    rows = own.positions[:][shared.rows[:]]
    renumber = partial(_renumbered, work.put("renumbered", shared.positions[:][own.rows[:]]))
    return Nearest(
        shuffle(work, "neighbors", found.neighbors, rows, renumber), shuffle(work, "distances", found.distances, rows)
    )


def neighbors_of_new(
    searched: Searched, features: Array, shared: Order, size: int | None = None, few_copies: bool = False
) -> Nearest:
    """The initial lists of items outside the collection, as positions in the shared order.

    With `few_copies`, only a few of each set of equal rows are found. If that leaves too few, a list ends in zeros.
    """
    space, rows, size = searched.space, searched.order.rows, size or searched.nearest.neighbors.shape[1]
    cells, ties = searched.cells, None if searched.by_lots else rows
    items = Searchable(space, len(rows) - searched.placeholders, cells, ties, bool(cells and cells.single))
    if few_copies:
        items = replace(items, hidden=partial(hidden_from_new, space.values))
    neighbors, distances = nearest(prepared(features, space.metric), items, size)
    if shared is not searched.order:
        neighbors = looked_up(shared.positions, looked_up(rows, neighbors))
    return Nearest(neighbors, distances.astype(np.float32))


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


def _from_features(items: Searchable, copies: Copies | None, size: int, rows: slice) -> tuple[Array, Array]:
    own = np.arange(rows.start, rows.stop)
    neighbors, distances = nearest(items.space.values[rows], items, size, own)
    if copies:
        copies.restore(neighbors, distances, own)
    return neighbors, distances


def _from_matrix(matrix: Table, placeholders: Array, size: int, rows: slice) -> tuple[Array, ...]:
    count, parts = len(matrix), []
    for part in spans(rows.stop, max(1, 2**16 // count), rows.start):
        own = np.arange(part.start, part.stop)
        values, tags = np.array(matrix[part], np.float64, order="C"), np.tile(np.arange(count), (len(own), 1))
        values[np.isin(own, placeholders)], values[:, placeholders] = np.inf, np.inf
        parts.append(finish(values, tags, np.full(len(own), count), own, size))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _from_lists(lists: Table, size: int, rows: slice) -> tuple[Array, Array]:
    neighbors = lists[rows][:, :size]
    return neighbors, np.broadcast_to(np.arange(size), neighbors.shape)


def _renumbered(numbers: Table, neighbors: Array) -> Array:
    return looked_up(numbers, neighbors)
