"""Which items are of one kind, for the measures that ask."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from mtl.index import Index
from mtl.model import Array

KindSource = Literal["category", "content"]


class Kinds(NamedTuple):
    """Both are None where no kinds are known."""

    source: KindSource | None
    of_items: Array | None  # int32 by input row, -1 for none


def kinds_of(shelves: Iterable[Index]) -> Kinds:
    """Return the named categories of a version's shelves, or else the kinds that their ranking derived."""
    for index in shelves:
        if index.catalogue.categories is not None:
            return Kinds("category", index.catalogue.categories[:])
        if (ranker := index.built.ranker) and ranker.kinds:
            return Kinds("content", ranker.kinds.of_items[:][index.order.positions[:]])
    return Kinds(None, None)
