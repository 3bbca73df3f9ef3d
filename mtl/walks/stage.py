"""The default re-ranking: walks on a graph of correlated neighbourhoods. docs/recipe.md gives the steps."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.places import ascending, places_by_value, places_in
from mtl.model import Array, Column, Lists, Nearest, Table
from mtl.runtime.halo import gather
from mtl.runtime.list_sample import closure
from mtl.runtime.memory import require
from mtl.runtime.workspace import RowTask, Workspace
from mtl.walks import edges
from mtl.walks.sparse import Block, Sparse

CANDIDATES, PROFILE_WIDTH, WALK_WIDTH = 100, 32, 128
SQUARINGS, SOURCES_PER_EDGE = 4, 1.4  # walks of 16 steps, each doubling through 1.4 k items
PROFILE_DAMPING, WALK_DAMPING = 0.37, 0.25  # the power of its ends' total weights that an edge is divided by
PROFILE_POWER, WALK_POWER = 0.3, 0.5  # keep a few heavy entries from deciding a cosine
NEW_ITEM_POWER = 0.6  # of affinities, as the shares of a new item's neighbours
PROFILE_SHARE, NEARNESS_SHARE = 0.2, 0.2  # of a score, beside 1 for the walks
ALWAYS_SCORED, SPARE = 64, 56  # places of the initial list, and candidates beyond L
COPY = 1e-4  # radii
BYTES_PER_CANDIDATE = 80
PEAK_WIDTH = 0.08  # a closure this much below the highest counts 1 / e as much
USUAL_GROUP, USUAL_K, K_GROWTH = 16, 44, 0.72

log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Diffusion:
    """The final lists, and what placing a new item needs. Profiles and walks have length 1."""

    lists: Lists
    k: int
    radii: Table
    profiles: Sparse
    walks: Sparse


def diffuse(work: Workspace, nearest: Nearest, k: int | None, from_ranks: bool) -> Diffusion:
    """`k` is each item's number of edges, or None to choose it. `from_ranks` says that distances are positions."""
    count, size = nearest.neighbors.shape
    if from_ranks:
        convert = partial(edges.distances_from_places, nearest.neighbors)
        nearest = Nearest(nearest.neighbors, *work.fill(convert, count, distances=Column(np.float32, size)))
    (radii,) = work.fill(partial(_radii, nearest.distances), count, radii=Column(np.float32))
    profiles, walks, totals = _correlation_graph(work, nearest, radii, k)
    k, width = walks.width, min(WALK_WIDTH, count)
    log.info("rerank: %d edges an item", k)
    for step in range(SQUARINGS):
        damping = (totals, WALK_DAMPING) if step == 0 else None
        power = WALK_POWER if step == SQUARINGS - 1 else None
        task = partial(_squared, walks, round(SOURCES_PER_EDGE * k), None, width, damping, power)
        walks = Sparse.fill(work, task, count, width)
    rank = partial(_rank_rows, nearest, profiles, walks, k)
    lists = Lists(*work.fill(rank, count, neighbors=Column(np.int32, size), scores=Column(np.float32, size)))
    return Diffusion(lists, k, radii, profiles, walks)


def diffuse_new(new: Nearest, initial: Nearest, built: Diffusion) -> Lists:
    """Final lists of new items, from their initial lists. Each takes its profile and walk from its neighbours'."""
    neighbors, distances = new.neighbors[:], new.distances[:]
    radii = edges.radii_of(np.pad(distances, ((0, 0), (1, 0))))
    relative = edges.relative_distances(neighbors, distances, radii, built.radii)
    places = ascending(relative, min(max(PROFILE_WIDTH, built.k), relative.shape[1]))
    items, relative = Block(neighbors, relative).reordered(places)
    (theirs,), local = gather([initial.distances], items)
    back = places_by_value(np.take_along_axis(distances, places, axis=1), local, theirs)
    near = Block(items, edges.affinities(relative, places + 1, back)).unit(NEW_ITEM_POWER)
    profile = built.profiles.mix(near.first(PROFILE_WIDTH), built.profiles.width).unit()
    walk = built.walks.mix(near.first(built.k), built.walks.width).unit()
    return Lists(*_rank(neighbors, distances / radii[:, None], profile, walk, built.profiles, built.walks, built.k))


def automatic_k(work: Workspace, lists: Table) -> int:
    """More edges where neighbourhoods close late, as they do in large classes."""
    sizes, closed = closure(work, lists)
    if closed.max(initial=0) <= 0:
        return USUAL_K
    group = np.exp(np.average(np.log(sizes), weights=np.exp((closed / closed.max() - 1) / PEAK_WIDTH)))
    return round(USUAL_K * (group / USUAL_GROUP) ** K_GROWTH)


def _correlation_graph(work: Workspace, nearest: Nearest, radii: Table, k: int | None) -> tuple[Sparse, Sparse, Table]:
    """Each item's profile, its edges, and their total weight."""
    count, size = nearest.neighbors.shape
    width = min(max(CANDIDATES, k or 0), edges.CONSIDERED, size)
    near, totals = _fill_edges(work, partial(_affinities, nearest, radii, width), count, width)
    k, width = min(k or automatic_k(work, near.items), width), min(PROFILE_WIDTH, count)
    task = partial(_squared, near, PROFILE_WIDTH, PROFILE_WIDTH, width, (totals, PROFILE_DAMPING), PROFILE_POWER)
    profiles = Sparse.fill(work, task, count, width)
    correlated = Sparse.fill(work, partial(_correlated, near, profiles, k), count, k)
    return profiles, *_fill_edges(work, partial(_mutual, correlated), count, k)


def _fill_edges(work: Workspace, task: RowTask, count: int, width: int) -> tuple[Sparse, Table]:
    items, weights, totals = work.fill(task, count, None, **Sparse.columns(width), totals=Column(np.float32))
    return Sparse(items, weights), totals


def _radii(distances: Table, rows: slice) -> tuple[Array]:
    return (edges.radii_of(distances[rows]),)


def _affinities(nearest: Nearest, radii: Table, width: int, rows: slice) -> tuple[Array, ...]:
    neighbors, distances = nearest.neighbors[rows], nearest.distances[rows]
    relative = edges.relative_distances(neighbors, distances, edges.radii_of(distances), radii)
    relative[:, 0] = -np.inf
    places = ascending(relative, width)
    items, relative = Block(neighbors, relative).reordered(places)
    back = edges.places_of_rows(rows, items, nearest.neighbors)
    return edges.with_loops(Block(items, edges.affinities(relative, places, back)))


def _correlated(near: Sparse, profiles: Sparse, k: int, rows: slice) -> tuple[Array, Array]:
    return edges.by_correlation(near[rows], profiles[rows], profiles, k).packed()


def _mutual(correlated: Sparse, rows: slice) -> tuple[Array, ...]:
    own = correlated[rows]
    return edges.with_loops(edges.mutual(own, edges.places_of_rows(rows, own.items, correlated.items)))


def _squared(
    matrix: Sparse,
    sources: int,
    depth: int | None,
    width: int,
    damping: tuple[Table, float] | None,
    power: float | None,
    rows: slice,
) -> tuple[Array, Array]:
    """Rows of the matrix times itself, through each row's first `sources` entries: walks of twice the length.

    `damping` first divides each entry by a power of its two items' totals. `power` finishes rows for cosines.
    """
    own, scales = matrix[rows].first(sources), None
    if damping:
        scales = damping[0][:] ** np.float32(-damping[1])
        own = Block(own.items, own.weights * scales[rows, None] * scales[own.items] ** 2)
    squared = matrix.mix(own, width, depth, scales)
    return (squared.unit(power) if power else squared).packed()


def _rank_rows(nearest: Nearest, profiles: Sparse, walks: Sparse, k: int, rows: slice) -> tuple[Array, Array]:
    distances = nearest.distances[rows]
    relative = distances / edges.radii_of(distances)[:, None]
    relative[:, 0] = 0
    return _rank(nearest.neighbors[rows], relative, profiles[rows], walks[rows], profiles, walks, k)


def _rank(
    neighbors: Array, relative: Array, profile: Block, walk: Block, profiles: Sparse, walks: Sparse, k: int
) -> tuple[Array, Array]:
    """Score the items that walks reach, and the start of the initial list. Its rest fills up short lists."""
    size, is_copy = neighbors.shape[1], relative < COPY
    require(BYTES_PER_CANDIDATE * len(neighbors) * (size + SPARE))
    places = np.arange(size)
    priorities = np.where(is_copy | (places < ALWAYS_SCORED), 100, 1e-20) * (size - places)
    reached = walks.mix(walk, min(size + SPARE, len(walks)), seeds=Block(neighbors, priorities))
    local = np.clip(USUAL_K / k, 1, 3) ** 2  # in small classes, the nearest items say more than long walks do
    nearness = np.where(is_copy, np.inf, local * NEARNESS_SHARE * np.exp(-2 * relative))
    places = places_in(neighbors, reached.items, len(walks))
    scores = np.take_along_axis(np.pad(nearness, ((0, 0), (0, 1))), places, axis=1)
    scores += walks.dot(walk, reached.items) + local * PROFILE_SHARE * profiles.dot(profile, reached.items)
    scores = np.where(reached.weights > 0, np.minimum(scores / (1 + local * (PROFILE_SHARE + NEARNESS_SHARE)), 1), -1)
    items, scores = Block(reached.items, scores).reordered(ascending(-scores, size))
    return items, scores.astype(np.float32)
