"""The neighbour search within one pool of items that may be shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from mtl.model import Array, Cells, Nearest, Searched, Space, Table
from mtl.rules.pools import Pools, Subset
from mtl.search.nearest import Searchable, nearest


@dataclass(frozen=True)
class PoolSearch:
    """One descriptor's items with content, in its own stored order."""

    searched: Searched
    pools: Pools
    points: Table | None = None  # a copy of the members' features, which is quicker to read

    @classmethod
    def of(cls, searched: Searched, numbers: Array, put: Callable[[str, Array], Table]) -> "PoolSearch":
        """`numbers` are `pool_numbers`, by input row."""
        own = numbers[searched.order.rows[:]]
        own[len(own) - searched.placeholders :] = -1
        return cls(searched, Pools.of(own, put))

    def of_stored(self, rows: Array, pool: int, size: int) -> Nearest:
        """Input rows and distances, for items given by input row. Ranked lists can only be read further."""
        space, positions = self.searched.space, self.searched.order.positions[:][rows]
        values = space.values.take(positions, axis=0)
        if space.metric == "lists":
            return Nearest(values[:, 1:], np.tile(np.arange(1, values.shape[1], dtype=np.float32), (len(rows), 1)))
        found = self.of_points(values, pool, size) if space.has_features else self._in_matrix(values, pool, size)
        is_hollow = np.isinf(self.searched.nearest.distances.take(positions, axis=0)[:, 1:2])
        return Nearest(found.neighbors, np.where(is_hollow, np.float32(np.inf), found.distances[:]))

    def of_points(self, points: Array, pool: int, size: int) -> Nearest:
        space, members, span = self.searched.space, self.pools[pool], self.pools.span(pool)
        if not len(members):
            return Nearest(np.zeros((len(points), 1), np.int32), np.full((len(points), 1), np.inf, np.float32))
        table = Subset(space.values, members)
        if self.points is not None:
            table = Subset(self.points, np.arange(span.start, span.stop))
        is_single = bool(self.searched.cells and self.searched.cells.single)
        items = Searchable(Space(table, space.metric), len(members), self._cells(members), is_single=is_single)
        found, distances = nearest(points, items, min(size, len(members)))
        return Nearest(self.searched.order.rows[:][members[found]], distances.astype(np.float32))

    def _in_matrix(self, distances: Array, pool: int, size: int) -> Nearest:
        members = self.pools[pool] if len(self.pools[pool]) else np.zeros(1, np.int32)
        found = members[np.argsort(distances[:, members], axis=1, kind="stable")[:, :size]]
        return Nearest(found, np.take_along_axis(distances, found, axis=1).astype(np.float32))

    def _cells(self, members: Array) -> Cells | None:
        """The collection's cells that hold members. A sparser pool's neighbours are farther, so more are probed."""
        if (cells := self.searched.cells) is None:
            return None
        starts = np.searchsorted(members, cells.starts[:])
        used = np.flatnonzero(np.diff(starts))
        probes = ceil(cells.probes * (len(self.searched.order.rows) / len(members)) ** 0.5)
        if 4 * probes >= len(used):
            return None
        return replace(
            cells, centroids=cells.centroids[:][used], starts=np.r_[starts[used], len(members)], probes=probes
        )
