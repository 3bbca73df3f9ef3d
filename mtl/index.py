"""Reads one published version of an index."""

import logging
import os
from bisect import bisect_left
from functools import cached_property
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mtl.errors import InputError
from mtl.model import Array, Catalogue, Lists, Order, Pins, Space, Table, Texts
from mtl.storage import records
from mtl.storage.versions import IndexStore, Manifest
from mtl.storage.views import InputOrderView, showable

if TYPE_CHECKING:
    from mtl.config import Config
    from mtl.pipeline.build import Built

log = logging.getLogger("mtl")


def open_index(location: str | os.PathLike[str], version: int | None = None) -> "Index":
    """The live version, or a kept one by number. It stays the same while later runs publish."""
    store = IndexStore.open(location)
    return Index(store, store.manifest(version))


class Index:
    """Chunks are read when first needed, and recent ones are kept. Safe to share between threads."""

    def __init__(self, store: IndexStore, manifest: Manifest) -> None:
        self.store, self.manifest = store, manifest
        self.catalogue: Catalogue = self._stored("catalogue", Catalogue)
        self.order: Order = self._stored("order", Order)
        self.lists: Lists = self._stored("lists", Lists)
        self.neighbors = self.view(self.lists.neighbors, holds_positions=True)
        self.scores = self.view(self.lists.scores)

    def __len__(self) -> int:
        return len(self.catalogue.ids)

    def __repr__(self) -> str:
        return f"<mtl.Index {self.store.root}, version {self.version}, {len(self):,} items>"

    @property
    def version(self) -> int:
        return self.manifest["version"]

    @cached_property
    def ids(self) -> list[str]:
        return self.catalogue.ids.tolist()

    @cached_property
    def config(self) -> "Config":
        """The settings that built this version."""
        from mtl.config import Config, parse

        return parse(Config, self.manifest["settings"], str(self.store.root))

    @cached_property
    def built(self) -> "Built":
        """Every stage's result: projections, initial lists, the graph."""
        from mtl.pipeline.build import Built

        return self._stored("built", Built)

    @cached_property
    def spaces(self) -> tuple[Space, ...]:
        """The descriptors as they were given, by input row."""
        return self._stored("spaces", tuple[Space, ...])

    @cached_property
    def pins(self) -> Pins | None:
        return self._stored("pins", Pins)

    @cached_property
    def feature_names(self) -> tuple[Texts | None, ...]:
        """For each descriptor, the names of its columns, if its file had them."""
        return self._stored("feature_names", tuple[Texts | None, ...])

    def view(self, table: Table, holds_positions: bool = False) -> InputOrderView:
        """A table of this version, such as `built.ranking.initial.neighbors`, by input row."""
        return InputOrderView(table, self.order, holds_positions)

    def row(self, item_id: str) -> int:
        """The input row of an id."""
        ids, order, wanted = self.catalogue.ids, self.catalogue.id_order, str(item_id)
        place = bisect_left(range(len(ids)), wanted, key=lambda place: ids[int(order[place : place + 1][0])])
        if place == len(ids) or ids[row := int(order[place : place + 1][0])] != wanted:
            raise UnknownItemError(f"{self.store.root}: has no item {wanted!r}; its ids look like {ids[0]!r}")
        return row

    def query(self, item_id: str, top: int = 10) -> list[tuple[str, float]]:
        """The items most like one of the index, best first, without itself and what may not be shown."""
        neighbors, scores = self.shown(np.array([self.row(item_id)]), top)
        return self.named(neighbors[0], scores[0])

    def named(self, neighbors: Array, scores: Array) -> list[tuple[str, float]]:
        """One row of `shown` or `search` as ids and scores."""
        pairs = zip(neighbors.tolist(), scores.tolist(), strict=True)
        return [(self.catalogue.ids[row], score) for row, score in pairs if row >= 0]

    def shown(self, rows: slice | Array, top: int) -> tuple[Array, Array]:
        """What `query` gives, for many input rows: min(top, L - 1) columns, padded with -1 and NaN."""
        filtered = self.catalogue.eligible is not None or self.catalogue.groups is not None
        columns = slice(None if filtered else _checked(top) + 1)
        neighbors, scores = self.neighbors[rows, columns], self.scores[rows, columns]
        return showable(self.catalogue, neighbors, scores, _checked(top), own_first=True)

    def search(self, features: ArrayLike | list[ArrayLike], top: int = 10) -> tuple[Array, Array]:
        """Input rows and scores of the `top` items most like new ones, padded only if too few may be shown.

        `features` has a row for each new item; for an index of several descriptors, it is a list of such arrays.
        A data frame's columns are matched by name.
        """
        from mtl.config import MAX_LIST_SIZE
        from mtl.inputs.checks import descriptors_in
        from mtl.inputs.new_items import features_by_name
        from mtl.pipeline.build import rank_new_items

        names = chain(self.feature_names, repeat(None))
        features = [features_by_name(one, next(names), self.config.input.columns) for one in descriptors_in(features)]
        top, size = min(_checked(top), len(self)), self.lists.neighbors.shape[1]
        if top > MAX_LIST_SIZE:
            raise InputError(f"top is {top:,}, and the limit is {MAX_LIST_SIZE:,}")

        def found(arrays: list[Any], size: int) -> tuple[Array, Array]:
            lists = rank_new_items(self.built, self.spaces, arrays, self.config, size)
            neighbors = self.order.rows.take(lists.neighbors[:], axis=0)
            return showable(self.catalogue, neighbors, lists.scores[:], top, own_first=False)

        size, longest = max(size, top), min(len(self), MAX_LIST_SIZE)
        neighbors, scores = found(features, size)
        while len(short := np.flatnonzero(neighbors[:, -1] < 0)) and size < longest:
            size = min(4 * size, longest)
            for rows in np.array_split(short, -(-len(short) * size // 2**18)):
                neighbors[rows], scores[rows] = found([np.asarray(one)[rows] for one in features], size)
        if len(short) and size < len(self):
            log.warning("%d lists are short: too few of their first %d items may be shown", len(short), size)
        return neighbors, scores

    def _stored(self, name: str, hint: Any) -> Any:
        return records.decode(self.manifest["data"][name], hint, self.store.root)


class UnknownItemError(InputError, KeyError):
    """The index has no item of this id."""


def _checked(top: int) -> int:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    return top
