"""Edge weights: first from distances and ranks, then from the correlation of neighbourhoods."""

import numpy as np

from mtl.kernels.places import ascending, places_back
from mtl.model import Array, Table
from mtl.runtime.halo import gather
from mtl.walks.sparse import Block, Sparse

RADIUS_PLACES = 16
CONSIDERED = 200  # places of an initial list that may become edges
RANK_POWER = 0.72
PLACES_TO_DISTANCE = 0.3  # a power, by which distances typically grow along a list
DISTANCE_WEIGHT = 4.5
FARTHEST = 3.0  # radii; farther items weigh the same, which keeps products within float32
CORRELATION_POWER, AFFINITY_POWER = 0.35, 0.16
DECAY = 2.7  # how much the logarithm of a weight falls over the k places of an item's list; half in the other's
_SMALLEST_RADIUS = 1e-30  # copies of one item have a radius of 0


def distances_from_places(lists: Table, rows: slice) -> tuple[Array]:
    """Distances for ranked lists that came without any, from the places of two items in each other's lists."""
    own = lists[rows]
    back = np.full(own.shape, own.shape[1], np.float32)
    back[:, :CONSIDERED] = places_of_rows(rows, own[:, :CONSIDERED], lists)
    return ((back + np.arange(own.shape[1], dtype=np.float32)) ** PLACES_TO_DISTANCE,)


def radii_of(distances: Array) -> Array:
    """Each item's own unit of distance."""
    return np.maximum(distances[:, :RADIUS_PLACES].mean(axis=1, dtype=np.float64), _SMALLEST_RADIUS)


def relative_distances(neighbors: Array, distances: Array, own_radii: Array, radii: Table) -> Array:
    """Distances in units of the two items' mean radius, which takes the pull out of hubs."""
    return 2 * distances[:, :CONSIDERED] / (own_radii[:, None] + radii[:][neighbors[:, :CONSIDERED]])


def affinities(relative: Array, places: Array, back: Array) -> Array:
    """High where two items are near, and early in each other's lists."""
    nearness = DISTANCE_WEIGHT * (1 - np.clip(relative, 0, FARTHEST).astype(np.float32) ** 2)
    return np.exp(nearness - RANK_POWER * np.log(((1 + places) * (1 + back)).astype(np.float32)))


def by_correlation(edges: Block, own_profiles: Block, profiles: Sparse, k: int) -> Block:
    """The k edges whose ends have the most alike profiles, in that order, after each item's edge to itself."""
    correlations = profiles.dot(own_profiles, edges.items)
    keys = -correlations.astype(np.float64)
    keys[:, 0] = -np.inf
    strengths = np.maximum(correlations, 1e-6) ** CORRELATION_POWER * edges.weights**AFFINITY_POWER
    return Block(edges.items, strengths).reordered(ascending(keys, k))


def mutual(edges: Block, back: Array) -> Block:
    """Weaken each edge by its place in the lists of both its ends."""
    k = edges.items.shape[1]
    places = np.arange(k) + np.where(back < k, back / 2, k)
    return Block(edges.items, edges.weights * np.exp(-DECAY / k * places.astype(np.float32)))


def with_loops(edges: Block) -> tuple[Array, Array, Array]:
    """Packed edges in which an item's first, to itself, equals its strongest other; and each item's total weight."""
    edges.weights[:, 0] = edges.weights[:, 1:].max(axis=1, initial=1e-6)
    return *edges.packed(), edges.weights.sum(axis=1)


def places_of_rows(rows: slice, others: Array, lists: Table) -> Array:
    """Where each of `rows` stands in the lists of the items that `others` names for it."""
    (theirs,), local = gather([lists], others)
    return places_back(rows.start, local, theirs)
