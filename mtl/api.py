"""`mtl.rerank`: the job's ranking stages on arrays, without a store."""

from collections.abc import Sequence
from typing import Any, Literal, Never

import numpy as np
from numpy.typing import ArrayLike

from mtl.config import Config, Embed, Neighbors, Rerank, S, check_ranking, parse, unknown_key
from mtl.errors import InputError
from mtl.inputs.checks import Kind, checked_array, descriptors_in
from mtl.inputs.lazy import tabular
from mtl.model import METRICS, Array, Pins, Space
from mtl.pipeline.build import Built, build
from mtl.pipeline.gallery import rank_queries
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory
from mtl.storage.views import input_rows

Arrays = ArrayLike | Sequence[ArrayLike]
_KINDS: dict[str, Kind] = {**dict.fromkeys(METRICS, "features"), "precomputed": "distances", "lists": "lists"}


def rerank(
    data: Arrays,
    *,
    gallery: Arrays | None = None,
    pins: Any = None,
    metric: str | Sequence[str] = "euclidean",
    size: int = 200,
    search: Literal["auto", "exact", "approximate"] = "auto",
    method: str = "auto",
    k: int | Literal["auto"] = "auto",
    variant: Literal["udlf", "paper"] = "udlf",
    correlation: Literal["pearson", "rbo"] = "pearson",
    start: float = 0.35,
    step: float = 0.005,
    shelf: Literal["related", "similar", "together"] = "related",
    popularity: float = 0.0,
    min_users: int = 2,
    seed: int = 0,
    **misspelt: Never,
) -> tuple[Array, Array]:
    """Each item's re-ranked neighbours (n x `size` row numbers, the item itself first) and their scores.

    A list that ends early is padded with -1, which is no item, and its scores with NaN.

    `data` is n x d features, an n x n matrix with `metric="precomputed"`, ranked lists with `metric="lists"`, or a
    list of such arrays to fuse, with one metric for all or one for each. With a `gallery` of features, `data` holds
    queries, and their lists hold rows of the gallery alone. `pins` is a table or file with a column `item` of row
    numbers, and `board` or `user`. The other keywords are the keys of the [neighbors] and [rerank] settings.
    """
    if misspelt:
        raise InputError(f"rerank(): {unknown_key(min(misspelt), list(rerank.__kwdefaults__ or ()))}")
    table = None if isinstance(pins, bool) else pins
    neighbors = _settings(Neighbors, size=size, search=search)
    graph = {"variant": variant, "correlation": correlation, "start": start, "step": step}
    use_pins = None if table is None else True
    by_pins = {"pins": use_pins, "shelf": shelf, "popularity": popularity, "min_users": min_users}
    reranking = _settings(Rerank, method=method, k=k, **by_pins, **graph)
    if len(reranking.shelves) > 1:
        raise InputError(f"rerank(): takes one shelf, not {shelf!r}", "mtl.run builds several at once")
    check_ranking(neighbors, reranking, table is not None)
    metrics = [metric] if isinstance(metric, str) else list(metric)
    if gallery is None:
        spaces = _spaces(data, metrics)
        pinned = None if table is None else tabular.pins_of_rows(table, len(spaces[0].values))
        return _by_input_row(_build(spaces, pinned, neighbors, reranking, seed))
    if table is not None:
        raise InputError(
            "rerank(): give a gallery or pins, not both", "mtl.run and index.search rank new items by pins"
        )
    spaces, count = _with_queries(data, gallery, metrics)
    with thread_runner() as runner:
        return rank_queries(in_memory(runner), spaces, count, neighbors, reranking, seed)


def _settings(section: type[S], **given: Any) -> S:
    """Only what differs from a default counts as set."""
    changed = {key: value for key, value in given.items() if value != section.model_fields[key].default}
    return parse(section, changed, "rerank()")


def _build(spaces: Sequence[Space], pins: Pins | None, neighbors: Neighbors, reranking: Rerank, seed: int) -> Built:
    config = Config.model_construct(seed=seed, embed=Embed(), neighbors=neighbors, rerank=reranking)
    with thread_runner() as runner:
        return build(in_memory(runner), spaces, None, pins, config)[reranking.shelves[0]]


def _by_input_row(built: Built) -> tuple[Array, Array]:
    lists, first = built.lists, built.ranking.searched[0]
    if first.in_input_order:
        return lists.neighbors[:], lists.scores[:]
    positions = first.order.positions[:]
    return input_rows(first.order, lists.neighbors[:][positions]), lists.scores[:][positions]


def _spaces(data: Arrays, metrics: list[Any], role: str | None = None) -> list[Space]:
    arrays, spaces = descriptors_in(data), []
    if len(metrics) not in (1, len(arrays)):
        raise InputError(f"metric names {len(metrics)} metrics for {len(arrays)} descriptors")
    for number, (array, metric) in enumerate(zip(arrays, metrics * len(arrays), strict=False)):
        if metric not in _KINDS:
            raise InputError(f"metric: {metric!r} is not one of {', '.join(_KINDS)}")
        name = ", ".join(filter(None, (role, f"descriptor {number}" if len(arrays) > 1 else None)))
        spaces.append(Space(checked_array(array, _KINDS[metric], name, queries=role == "queries"), metric))
        if len(spaces[-1].values) != len(spaces[0].values):
            raise InputError(f"{name}: has {len(spaces[-1].values)} rows, but descriptor 0 has {len(spaces[0].values)}")
    return spaces


def _with_queries(queries: Arrays, gallery: Arrays, metrics: list[Any]) -> tuple[list[Space], int]:
    """The gallery's rows followed by the queries', and how many the gallery has."""
    if {"precomputed", "lists"} & set(metrics):
        raise InputError("rerank(): a gallery needs features", "re-rank one matrix over queries and gallery instead")
    known, asked = _spaces(gallery, metrics, "gallery"), _spaces(queries, metrics, "queries")
    widths = [" and ".join(str(space.values.shape[1]) for space in spaces) for spaces in (asked, known)]
    if widths[0] != widths[1]:
        raise InputError(f"queries have {widths[0]} values each, and the gallery's rows have {widths[1]}")
    pairs = zip(known, asked, strict=True)
    return [Space(np.vstack([one.values[:], more.values[:]]), one.metric) for one, more in pairs], len(known[0].values)
