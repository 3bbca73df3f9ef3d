"""What the walks read from initial lists: distances in local units, and the number of edges that suits them.

An infinite distance is no evidence. An item that is infinitely far from all others has no content.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.places import places_back
from mtl.model import Array, Nearest, Table, read
from mtl.runtime.halo import Pairs
from mtl.runtime.list_sample import sampled
from mtl.runtime.workspace import Workspace
from mtl.walks.recipe import GROWTH_PLACES, LISTS_DIMENSION, Recipe
from mtl.walks.sparse import Rows

_SMALLEST_RADIUS = 1e-30  # copies of one item have a radius of 0


@dataclass(frozen=True)
class Initial:
    """Initial lists. Cosine distances are `squared`: their root is Euclidean between unit vectors."""

    nearest: Nearest
    squared: bool

    def lengths(self, distances: Array) -> Array:
        lengths = np.maximum(distances, 0, dtype=np.float32)
        return np.sqrt(lengths) if self.squared else lengths

    def held(self, rows: Rows) -> "Initial":
        """Some rows in memory."""
        return Initial(Nearest(read(self.nearest.neighbors, rows), read(self.nearest.distances, rows)), self.squared)

    def __getitem__(self, rows: Rows) -> tuple[Array, Array]:
        return read(self.nearest.neighbors, rows), self.lengths(read(self.nearest.distances, rows))


def places_of_rows(rows: slice, others: Array, lists: Table) -> Array:
    """Where each of `rows` stands in the lists of the items that `others` names for it."""
    places, pairs = np.empty(others.shape, np.int32), Pairs(others, lists)
    for low, (theirs,) in pairs.parts(lists):
        places_back(rows.start, pairs.local, theirs, low, places)
    return places


def distances_from_places(lists: Table, rows: slice) -> tuple[Array]:
    """Distances for ranked lists, from the places of two items in each other's lists."""
    own = lists[rows]
    places = places_of_rows(rows, own, lists) + np.arange(own.shape[1])
    return (places.astype(np.float32) ** (1 / LISTS_DIMENSION),)


def radii_of(lengths: Array, recipe: Recipe) -> Array:
    """Each item's own unit of distance: the mean of its first, and infinite if it has no content."""
    first = lengths[:, : recipe.radius_places]
    known = np.isfinite(first)
    radii = np.maximum(first.mean(axis=1, dtype=np.float64, where=known), _SMALLEST_RADIUS)
    return np.where(known[:, :2].all(axis=1), radii, np.inf).astype(np.float32)


def in_units(lengths: Array, units: Array) -> Array:
    """Infinite where the unit is."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isfinite(units), lengths / units, np.float32(np.inf))


def automatic_k(work: Workspace, initial: Initial, recipe: Recipe) -> int:
    """More edges in more dimensions, where distances are nearly equal and each single neighbour says less."""
    count, size = initial.nearest.neighbors.shape
    far = min(GROWTH_PLACES[1], size - 1)
    near, k = min(GROWTH_PLACES[0], far // 2), 0.0
    if near:
        ends = sampled(work, partial(_at_places, initial, near, far), count) + _SMALLEST_RADIUS
        ends = ends[np.isfinite(ends[:, 1])]
        growth = np.median(np.log(ends[:, 1] / ends[:, 0])) if len(ends) else np.inf
        k = recipe.edges_per_dimension * np.log(far / near) / max(growth, _SMALLEST_RADIUS)
    return min(round(np.clip(min(k, count / recipe.items_per_edge), recipe.fewest_edges, recipe.most_edges)), size)


def _at_places(initial: Initial, near: int, far: int, positions: Array) -> Array:
    return initial.lengths(initial.nearest.distances.take(positions, axis=0)[:, [near, far]]).astype(np.float64)
