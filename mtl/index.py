"""Reads one published version of an index."""

import os
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from mtl.errors import InputError
from mtl.model import Array, Catalogue, Lists, Order, Pins, Space, Table, Texts
from mtl.rules.filters import Rules
from mtl.storage import records
from mtl.storage.versions import IndexStore, Manifest
from mtl.storage.views import InputOrderView, held

if TYPE_CHECKING:
    import pyarrow as pa

    from mtl.config import Config
    from mtl.pipeline.build import Built
    from mtl.rules.baskets import PinSample
    from mtl.serving.explanation import Explanation
    from mtl.serving.ruled_lists import RuledLists

MAX_BASKET = 10_000
Features = ArrayLike | list[ArrayLike]


def open_index(location: str | os.PathLike[str], version: int | None = None) -> "Index":
    """The live version, or a kept one by number. It stays the same while later runs publish."""
    store = IndexStore.open(location)
    return Index(store, store.manifest(version))


class Index:
    """Chunks are read when first needed, and recent ones are kept. Safe to share between threads."""

    def __init__(
        self, store: IndexStore, manifest: Manifest, shelf: str | None = None, among: Array | None = None
    ) -> None:
        self.store, self.manifest = store, manifest
        self._chosen_shelf = shelf
        self._among = among  # bool, by input row: the only items that may be shown
        configured = manifest["settings"]["rerank"].get("shelf", "related")
        self.shelf_names: tuple[str, ...] = (configured,) if isinstance(configured, str) else tuple(configured)
        self.shelf = self.shelf_names[0] if shelf is None else shelf
        if self.shelf not in self.shelf_names:
            cause = f"{store.root}: has no shelf {shelf!r}, only {', '.join(self.shelf_names)}"
            raise InputError(cause, "rerank.shelf names the shelves to build")
        # The manifest's `data`, with this shelf's records in place of the first one's.
        self.data: dict[str, Any] = manifest["data"]
        if place := self.shelf_names.index(self.shelf):
            self.data = self.data | self.data["other_shelves"][place - 1]
        self._other_shelves: dict[str, Index] = {}
        self.catalogue: Catalogue = self.stored("catalogue", Catalogue)
        self.order: Order = self.stored("order", Order)
        self.lists: Lists = self.stored("lists", Lists)
        self.neighbors = self.view(self.lists.neighbors, holds_positions=True)
        self.scores = self.view(self.lists.scores)

    def __len__(self) -> int:
        return len(self.catalogue.ids)

    def __repr__(self) -> str:
        return f"<mtl.Index {self.store.root}, version {self.version}, {len(self):,} items>"

    @property
    def version(self) -> int:
        return self.manifest["version"]

    @property
    def build(self) -> int:
        """The first version that had these lists. Versions of one build differ only in their rules."""
        return self.manifest.get("build", self.version)

    def on_shelf(self, shelf: str | None) -> "Index":
        """This version, answering from one of its `shelf_names`. None stands for the shelf that it answers from now."""
        if shelf is None or shelf == self._chosen_shelf or self.shelf_names == (shelf,):
            return self
        if shelf not in self._other_shelves:
            self._other_shelves[shelf] = Index(self.store, self.manifest, shelf, self._among)
        return self._other_shelves[shelf]

    def each_shelf(self, only: str | None = None) -> list["Index"]:
        """This version on each of its shelves, the default first. Where `only` or `on_shelf` chose one, on that."""
        chosen = self._chosen_shelf if only is None else only
        return [self.on_shelf(name) for name in (self.shelf_names if chosen is None else [chosen])]

    def among(self, ids: Iterable[str] | None) -> "Index":
        """This version, showing only these items, as if no other were eligible. None stands for all."""
        if ids is None:
            return self
        from mtl.serving.among import marked

        allowed = marked(self.catalogue.ids, _as_ids(ids))
        if self._among is not None:
            allowed = allowed & self._among
        return Index(self.store, self.manifest, self._chosen_shelf, allowed)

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

        return self.stored("built", Built)

    @cached_property
    def spaces(self) -> tuple[Space, ...]:
        """The descriptors as they were given, by input row."""
        return self.stored("spaces", tuple[Space, ...])

    @cached_property
    def pins(self) -> Pins | None:
        return self.stored("pins", Pins)

    @cached_property
    def feature_names(self) -> tuple[Texts | None, ...]:
        """For each descriptor, the names of its columns, if its file had them."""
        return self.stored("feature_names", tuple[Texts | None, ...])

    def view(self, table: Table, holds_positions: bool = False) -> InputOrderView:
        """A table of this version, such as `built.ranking.initial.neighbors`, by input row."""
        return InputOrderView(table, self.order, holds_positions)

    def row(self, item_id: str) -> int:
        """The input row of an id."""
        (ids, order), wanted = self._directory, str(item_id)
        place = bisect_left(range(len(ids)), wanted, key=lambda place: ids[int(order[place : place + 1][0])])
        if place == len(ids) or ids[row := int(order[place : place + 1][0])] != wanted:
            near = int(order[min(place, len(ids) - 1) : place + 1][0])
            raise UnknownItemError(f"{self.store.root}: has no item {wanted!r}; its ids look like {ids[near]!r}")
        return row

    @cached_property
    def _directory(self) -> tuple[Texts, Table]:
        """The ids and their order, which every query consults dozens of times."""
        ids = self.catalogue.ids
        return Texts(held(ids.data), held(ids.offsets)), held(self.catalogue.id_order)

    def title(self, item_id: str) -> str:
        """An item's title, or "" if it has none."""
        return "" if self.catalogue.titles is None else self.catalogue.titles[self.row(item_id)]

    def query(
        self,
        item_id: str | Iterable[str],
        top: int = 10,
        *,
        shelf: str | None = None,
        among: Iterable[str] | None = None,
    ) -> list[tuple[str, float]]:
        """The items most like one of the index, best first, without itself and what may not be shown.

        Several ids are a basket, which gets one list, without any of them. With `among`, only those ids are shown.
        """
        ids = _as_ids(item_id)
        if not 0 < len(ids) <= MAX_BASKET:
            raise InputError(f"a basket must hold 1 to {MAX_BASKET:,} ids, not {len(ids):,}")
        rows = np.array(list(dict.fromkeys(map(self.row, ids))))
        index = self.on_shelf(shelf).among(among)
        if len(rows) == 1:
            neighbors, scores = index.shown(rows, top)
        else:
            from mtl.serving.basket import basket_list

            neighbors, scores = basket_list(index, rows, _checked(top))
        return self.named(neighbors[0], scores[0])

    def explain(self, item_id: str, other_id: str, *, shelf: str | None = None) -> "Explanation":
        """Why the second item is, or is not, listed under the first."""
        from mtl.serving.explain import explain

        row, other = self.row(item_id), self.row(other_id)
        if row == other:
            raise InputError("an item is never listed under itself", f"give {item_id!r} and another id")
        return explain(self.on_shelf(shelf), row, other)

    def to_arrow(self, top: int = 10, *, shelf: str | None = None) -> "pa.Table":
        """Every list as it is shown, in the columns of an export: item, rank, neighbor and score.

        Unless `shelf` or `on_shelf` chose one, it holds all shelves, and a column `shelf` if there are several.
        """
        from mtl.serving.table import lists_table

        return lists_table(self.each_shelf(shelf), _checked(top))

    def named(self, neighbors: Array, scores: Array) -> list[tuple[str, float]]:
        """One row of `shown` or `search` as ids and scores."""
        pairs = zip(neighbors.tolist(), scores.tolist(), strict=True)
        return [(self._directory[0][row], score) for row, score in pairs if row >= 0]

    def shown(self, rows: slice | Array, top: int) -> tuple[Array, Array]:
        """What `query` gives, for many input rows: min(top, L - 1) columns, padded with -1 and NaN."""
        top = min(_checked(top), self.neighbors.shape[1] - 1)
        if self.under_rules is None:
            return self.neighbors[rows, : top + 1][:, 1:], self.scores[rows, : top + 1][:, 1:]
        return self.under_rules.of_stored(rows, top)

    @overload
    def search(
        self,
        features: Features,
        top: int = 10,
        *,
        ids: Literal[False] = False,
        scope: str | None = None,
        shelf: str | None = None,
    ) -> tuple[Array, Array]: ...

    @overload
    def search(
        self,
        features: Features,
        top: int = 10,
        *,
        ids: Literal[True],
        scope: str | None = None,
        shelf: str | None = None,
    ) -> list[list[tuple[str, float]]]: ...

    def search(
        self,
        features: Features,
        top: int = 10,
        *,
        ids: bool = False,
        scope: str | None = None,
        shelf: str | None = None,
    ) -> Any:
        """The items most like new ones: input rows and scores, or with `ids` a list like `query`'s for each.

        Where too few items may be shown, rows are padded with -1, which is no item, and scores with NaN.
        Under the default method, a row of zeros has no content and gets an empty list.
        `features` has a row for each new item; for an index of several descriptors, it is a list of such arrays.
        A data frame's columns are matched by name. With a `scope`, lists hold only its items.
        """
        from mtl.config import MAX_LIST_SIZE
        from mtl.inputs.checks import descriptors_in
        from mtl.inputs.new_items import features_by_name
        from mtl.serving.new_items import lists_of_new

        names, top = chain(self.feature_names, repeat(None)), min(_checked(top), len(self))
        if top > MAX_LIST_SIZE:
            raise InputError(f"top is {top:,}, and the limit is {MAX_LIST_SIZE:,}")
        if scope is not None and self.catalogue.scope_names is None:
            raise InputError(f"{self.store.root}: has no scopes", "name their column in input.columns.scope")
        given = [features_by_name(one, next(names), self.config.input.columns) for one in descriptors_in(features)]
        neighbors, scores = lists_of_new(self.on_shelf(shelf), given, top, scope)
        return list(map(self.named, neighbors, scores)) if ids else (neighbors, scores)

    @cached_property
    def rules(self) -> Rules:
        """What hides an item or a pair."""
        rules = Rules.of(self.catalogue)
        return rules if self._among is None else rules.among(self._among)

    @cached_property
    def under_rules(self) -> "RuledLists | None":
        """What applies the rules to the lists, if there are any."""
        if not self.rules and self.catalogue.featured is None:
            return None
        from mtl.serving.ruled_lists import RuledLists

        return RuledLists(self, self._among)

    @cached_property
    def pin_sample(self) -> "PinSample | None":
        from mtl.rules.baskets import PinSample

        return self.stored("pin_sample", PinSample)

    def stored(self, name: str, hint: Any) -> Any:
        """One entry of the manifest's `data`, or None."""
        return records.decode(self.data.get(name), hint, self.store.root)


class UnknownItemError(InputError, KeyError):
    """The index has no item of this id."""


def _as_ids(given: Any) -> list[Any]:
    """One id or several, as a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _checked(top: int) -> int:
    if not isinstance(top, int | np.integer):
        raise InputError(f"top must be a whole number, not {top!r}")
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    return top
