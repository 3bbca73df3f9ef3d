"""A version's lists under its rules. Stored lists answer what they can, and the rest is computed on demand."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mtl.errors import InputError
from mtl.model import Array
from mtl.rules.featured import with_featured
from mtl.rules.filters import ANY_SCOPE, NEW, Rules
from mtl.rules.merging import Listed, continued, doubling, lengths
from mtl.rules.stored import DEPTH, Layers, StoredLists

if TYPE_CHECKING:
    from mtl.index import Index
    from mtl.pipeline.refill import Refiller


class RuledLists:
    """The lists of one shelf as they may be shown. `among` (bool, by input row) narrows the eligible items further."""

    def __init__(self, index: "Index", among: Array | None = None) -> None:
        self.index = index
        self.is_narrowed = among is not None
        self.rules = Rules.of(index.catalogue) if among is None else Rules.of(index.catalogue).among(among)
        self.can_refill = bool(self.rules) and "refilled" in index.data  # format 1 only filters
        self.refilled: Layers = index.stored("refilled", Layers) or ()
        self.stored = StoredLists(index.lists, index.order, self.refilled)
        self._refillers: dict[bool, Refiller] = {}

    def of_stored(self, asked: slice | Array, top: int) -> Listed:
        """Return the lists that users get. A shorter list is always the start of a longer one."""
        rows = np.arange(*asked.indices(len(self.index))) if isinstance(asked, slice) else np.asarray(asked)
        lists = self.without_featured(rows, top)
        featured = self.index.catalogue.featured
        return lists if featured is None else with_featured(featured, self.rules, rows, lists)

    def without_featured(self, rows: Array, top: int) -> Listed:
        """Return the lists under the rules that hide, continued by a search where those leave them short."""
        neighbors, scores = self.as_stored(rows, top)
        found = lengths(neighbors)
        short = found < top
        if self.is_narrowed:
            # Nothing is known of an item whose list is empty before any rule, so no search could fill it.
            short &= lengths(self.index.neighbors[rows, 1:2]) > 0
        else:
            # A list under the stored depth already holds all that there is.
            short &= found >= DEPTH
        if self.can_refill and short.any():
            longest = self.index.neighbors.shape[1] - 1
            more = self._refiller().of_stored(rows[short], longest)
            joined = continued((neighbors[short], scores[short]), more, top + longest)
            neighbors[short], scores[short] = self.rules.first(rows[short], joined, top)
        return neighbors, scores

    def as_stored(self, rows: Array, top: int) -> Listed:
        """Without a search: as long as the stored lists allow. The version's own rules leave them full to `DEPTH`."""
        return self.stored.first(self.rules, rows, top)

    def of_new(self, features: Sequence[Array], ranked: Listed, top: int, scope_name: str | None) -> Listed:
        """`ranked` are the lists of these new items before the rules. An empty one stays empty."""
        scope, rows = self._scope(scope_name), np.full(len(ranked[0]), NEW)
        stored = ranked[0].shape[1]
        has_list = lengths(ranked[0]) > 0
        neighbors, scores = self.rules.first(rows, ranked, top if self.can_refill else min(top, stored), scope)
        for size in doubling(stored, top, len(self.index)) if self.can_refill else ():
            if (short := has_list & (lengths(neighbors) < min(top, size))).any():
                from mtl.pipeline.serving import searched_points

                points = [one[short] for one in searched_points(self.index.built, self.index.spaces, features)]
                more = self._refiller(scope).of_new(points, (ranked[0][short], ranked[1][short]), scope, size)
                joined = continued((neighbors[short], scores[short]), more, top + size)
                neighbors[short], scores[short] = self.rules.first(rows[short], joined, top, scope)
        return neighbors, scores

    def _scope(self, name: str | None) -> int:
        if name is None or (scopes := self.index.catalogue.scope_names) is None:
            return ANY_SCOPE
        if str(name) not in (names := scopes.tolist()):
            raise InputError(f"{self.index.store.root}: has no scope {name!r}; its first scopes are {names[:3]}")
        return names.index(str(name))

    def _refiller(self, scope: int | None = None) -> "Refiller":
        from mtl.pins.mates import Counter
        from mtl.pipeline.serving import refiller_for

        if (key := scope == ANY_SCOPE) not in self._refillers:
            counter = self.index.stored("counter", Counter)
            self._refillers[key] = refiller_for(self.rules, self.index.built, counter, scope)
        return self._refillers[key]
