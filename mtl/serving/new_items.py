"""Lists for items outside the collection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mtl.inputs.checks import checked_array
from mtl.model import PLACEHOLDER_WIDTH, Array
from mtl.pipeline.build import rank_new_items
from mtl.rules.merging import Listed, continued, doubling
from mtl.storage.views import input_rows

if TYPE_CHECKING:
    from mtl.index import Index


def lists_of_new(index: "Index", features: Sequence[Array], top: int, scope: str | None) -> Listed:
    """Return padded lists of input rows. `features` has an array for each descriptor, with a row for each item."""
    stored = index.neighbors.shape[1]
    lists = _ranked(index, features, stored)
    if index.rules and index.under_rules:
        return index.under_rules.of_new(features, lists, top, scope)
    for size in doubling(stored, top, len(index))[1:]:
        longer = _ranked(index, features, size)
        lists = continued(lists, longer, longer[0].shape[1])
    return lists[0][:, :top], lists[1][:, :top]


def _ranked(index: "Index", features: Sequence[Array], size: int) -> Listed:
    lists = rank_new_items(index.built, index.spaces, features, index.config, size)
    neighbors = input_rows(index.order, lists.neighbors[:])
    if index.config.rerank.method != "auto":
        return neighbors, lists.scores[:]
    is_blank = _without_content(features)[:, None]
    return np.where(is_blank, -1, neighbors), np.where(is_blank, np.nan, lists.scores[:])


def _without_content(descriptors: Sequence[Array]) -> Array:
    """Which new items are all zeros in every descriptor. In a few dimensions, the origin is an ordinary point."""
    arrays = [checked_array(values, queries=True) for values in descriptors]
    return np.all([~values.any(axis=1) & (values.shape[1] >= PLACEHOLDER_WIDTH) for values in arrays], axis=0)
