"""`mtl.rerank`: the job's ranking stages on arrays, without a store."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from mtl.config import Neighbors, Rerank, parse, unknown_key
from mtl.errors import InputError
from mtl.inputs.checks import Kind, checked_array, descriptors_in
from mtl.model import METRICS, Array, Space
from mtl.pipeline.ranking import rank, search
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import in_memory

_KINDS: dict[str, Kind] = {**dict.fromkeys(METRICS, "features"), "precomputed": "distances", "lists": "lists"}


def rerank(
    data: ArrayLike | Sequence[ArrayLike], *, metric: str | Sequence[str] = "euclidean", seed: int = 0, **settings: Any
) -> tuple[Array, Array]:
    """Each item's re-ranked neighbours (n x L row numbers, the item itself first) and their scores.

    `data` is n x d features, an n x n matrix with `metric="precomputed"`, ranked lists with `metric="lists"`, or a
    list of such arrays to fuse, with one metric for all or one for each. Other keywords are the keys of the
    [neighbors] and [rerank] settings.
    """
    keywords = ["seed", *Neighbors.model_fields, *Rerank.model_fields]
    if unknown := settings.keys() - keywords:
        raise InputError(f"rerank(): {unknown_key(min(unknown), keywords)}")
    for_search = {key: settings.pop(key) for key in Neighbors.model_fields if key in settings}
    neighbors, reranking = parse(Neighbors, for_search, "rerank()"), parse(Rerank, settings, "rerank()")
    spaces = _spaces(data, [metric] if isinstance(metric, str) else list(metric))
    with thread_runner() as runner:
        run_stage = in_memory(runner)
        ranking = rank(
            run_stage, search(run_stage, spaces, neighbors, seed, None, reranking.method == "auto"), reranking
        )
    lists, order = ranking.lists, ranking.searched[0].order
    if ranking.searched[0].in_input_order:
        return lists.neighbors[:], lists.scores[:]
    return order.rows[:][lists.neighbors[:][order.positions[:]]], lists.scores[:][order.positions[:]]


def _spaces(data: Any, metrics: list[Any]) -> list[Space]:
    arrays = descriptors_in(data)
    if len(metrics) not in (1, len(arrays)):
        raise InputError(f"metric names {len(metrics)} metrics for {len(arrays)} descriptors")
    spaces = []
    for number, (array, metric) in enumerate(zip(arrays, metrics * len(arrays), strict=False)):
        if metric not in _KINDS:
            raise InputError(f"metric: {metric!r} is not one of {', '.join(_KINDS)}")
        name = f"descriptor {number}" if len(arrays) > 1 else None
        spaces.append(Space(checked_array(array, _KINDS[metric], name), metric))
        if len(spaces[-1].values) != len(spaces[0].values):
            raise InputError(f"{name}: has {len(spaces[-1].values)} rows, but descriptor 0 has {len(spaces[0].values)}")
    return spaces
