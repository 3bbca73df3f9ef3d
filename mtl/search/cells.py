"""Divides a large collection into cells, and measures how many of them a query must scan."""

import logging
from functools import partial

import numpy as np

from mtl.model import Array, Cells, Column, Space, Table, spans
from mtl.runtime.threads import limit_threads
from mtl.runtime.workspace import Workspace
from mtl.search.nearest import Searchable, nearest, nearest_cells, prepared

MAX_CELLS, TOUR_POINTS = 8192, 4096
TRAINING_ROWS_PER_CELL, TRAINING_VALUES, TRAINING_ROUNDS = 32, 2**24, 8
TARGET_RECALL = 0.98
RECALL_MARGIN = 0.004  # two standard errors of the tuning sample
MAX_CANDIDATES = 100_000  # the cap on effort: items scanned for each query
SINGLE_COSINE, SINGLE_DISTANCE = 1e-3, 1e-12  # neighbours nearer than this need float64 to be told apart
SAMPLE_QUERIES, SAMPLE_BLOCK = 1024, 128
log = logging.getLogger("mtl")


def arrange(
    work: Workspace, space: Space, rows: Array, real: int, varied: Array, seed: int
) -> tuple[Array, Table, Table]:
    """The first `real` of `rows` sorted by cell and then the rest, the centroids, and where each cell starts.

    The cells are learned from the rows `varied`, so that none is wasted on the copies of one vector.
    """
    cells, drawn = _sizes(len(varied), space.values.shape[1])
    sample = varied[np.sort(np.random.default_rng(seed).choice(len(varied), drawn, replace=False))]
    with work.runner.large_tasks():
        centroids = work.put("centroids", work.runner.call(partial(_train, space, sample, cells, seed)))
    gaps = nearest(centroids[:], Searchable(Space(centroids[:], space.metric), cells), min(2, cells))[1][:, -1]
    assign = partial(_assign, space, centroids, _is_single(space, gaps))
    assigned = work.fill(assign, len(rows), cell=Column(np.uint16, 2))[0][:][rows[:real]]
    starts = work.put("starts", np.r_[0, np.bincount(assigned[:, 0], minlength=cells).cumsum()])
    return np.r_[rows[np.lexsort(assigned.T[::-1])], rows[real:]], centroids, starts


def _sizes(count: int, width: int) -> tuple[int, int]:
    """How many cells, and how many rows to learn them from."""
    cells = max(
        1, min(round(2 * count**0.5), count // TRAINING_ROWS_PER_CELL, MAX_CELLS, TRAINING_VALUES // (8 * width))
    )
    return cells, min(count, cells * TRAINING_ROWS_PER_CELL, max(cells, TRAINING_VALUES // width))


def _train(space: Space, rows: Array, cells: int, seed: int) -> Array:
    import faiss

    limit_threads()
    values = space.values.take(rows, axis=0)
    drawn, width = values.shape
    # faiss works in float32 and by dot products, so it gets features without their offset and units.
    spherical = space.metric == "cosine"
    centre = 0 if spherical else values.mean(axis=0, dtype=np.float64)
    scale = 1 if spherical else float(np.ptp(values, axis=0).max()) or 1
    sample = np.empty(values.shape, np.float32)
    for part in spans(drawn, 1024):
        sample[part] = (prepared(values[part], space.metric) - centre) / scale
    del values
    means = faiss.Kmeans(width, cells, niter=TRAINING_ROUNDS, seed=seed, spherical=spherical, min_points_per_centroid=1)
    means.train(sample)
    centroids = np.array(means.centroids, np.float64)
    # Cells that are close in space become close in storage, which keeps a block's reads few.
    return centroids[_tour(centroids)] * scale + centre


def _tour(points: Array) -> Array:
    """Ward's order. It needs the distances of all pairs, so many points are first halved along their main axis."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(points) <= TOUR_POINTS:
        return leaves_list(linkage(points, "ward")) if len(points) > 1 else np.zeros(1, int)
    centred = points - points.mean(axis=0)
    halves = np.array_split(np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable"), 2)
    return np.concatenate([half[_tour(points[half])] for half in halves])


def _is_single(space: Space, near: Array) -> bool:
    """Whether float32 tells neighbours at these distances apart."""
    least = SINGLE_COSINE if space.metric == "cosine" else SINGLE_DISTANCE
    return bool(space.values.dtype == np.float32 and ((near > least) | (near == 0)).mean() > TARGET_RECALL)


def _assign(space: Space, centroids: Table, is_single: bool, rows: slice) -> tuple[Array]:
    """Each row's cell, and the next nearest: rows on one side of a cell have most of their neighbours in common."""
    points = prepared(space.values[rows], space.metric)
    return (nearest_cells(points, centroids, space.metric, min(2, len(centroids)), is_single)[:, [0, -1]],)


def tune(work: Workspace, items: Searchable, centroids: Table, starts: Table, size: int, seed: int) -> Cells:
    """Half of a sample chooses the number of probes. The other half measures recall, and raises them if need be."""
    findable = np.flatnonzero(~items.hidden(slice(0, items.real))) if items.hidden else np.arange(items.real)
    count = len(findable)
    size = min(size, count)
    sample = np.random.default_rng(seed).choice(findable, min(count, SAMPLE_QUERIES), replace=False)
    blocks = (sample[block] for block in spans(len(sample), max(SAMPLE_BLOCK, len(sample) // work.runner.slots)))
    parts = work.map(partial(_probes_needed, items, centroids, starts, size), blocks)
    needed, near = map(np.concatenate, zip(*parts, strict=True))
    cap = min(len(centroids), max(1, max(MAX_CANDIDATES, 50 * size) * len(centroids) // count))
    probes = min(cap, int(np.quantile(needed[::2], TARGET_RECALL + RECALL_MARGIN, method="higher")))
    measured = needed[len(needed) > 1 :: 2]
    probes = min(cap, max(probes, int(np.quantile(measured, TARGET_RECALL, method="higher"))))
    recall = float((measured <= probes).mean())
    say = log.info if recall >= TARGET_RECALL else log.warning
    advice = "" if recall >= TARGET_RECALL else '; that is the cap on effort, and neighbors.search = "exact" has none'
    say("approximate search: %d of %d cells, recall %.3f on a sample%s", probes, len(centroids), recall, advice)
    return Cells(centroids, starts, probes, recall, _is_single(items.space, near))


def _probes_needed(items: Searchable, centroids: Table, starts: Table, size: int, sample: Array) -> tuple[Array, Array]:
    """The cells that it takes to find each true neighbour of each sampled item, and how far its tenth is."""
    needed, near, space = [], [], items.space
    for part in spans(len(sample), max(1, 2**20 // max(size, len(centroids)))):
        queries = space.values.take(sample[part], axis=0)
        truth, distances = nearest(queries, items, size)
        near.append(distances[:, min(10, size - 1)])
        probed = nearest_cells(queries, centroids, space.metric, len(centroids))
        homes = np.searchsorted(starts[:], truth, side="right") - 1
        needed.append(np.take_along_axis(np.argsort(probed, axis=1), homes, axis=1) + 1)
    return np.concatenate(needed), np.concatenate(near)
