"""A learned projection as it is stored, and how any rows go through it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mtl.embedding.project import project
from mtl.kernels.distance import unit_rows
from mtl.model import Array, Table

Metric = Literal["euclidean", "cosine", "manhattan", "precomputed", "lists"]


@dataclass(frozen=True)
class Projection:
    """z = weight * T'(x - origin), in place of the features or joined to them. Without `components` there is none."""

    metric: Metric  # of the features. Under cosine, x is scaled to length one first
    method: str = "none"
    components: Table | None = None  # T', m x d, float64
    origin: Table | None = None  # moves no distance, but keeps float32 precise
    weight: float = 1.0
    joined: bool = False
    facts: dict[str, Any] = field(default_factory=dict)  # what was chosen, and why

    @property
    def searched_metric(self) -> Metric:
        """The metric of the rows that `project_rows` gives."""
        if self.components is None or (self.joined and self.metric == "manhattan"):
            return self.metric
        return "euclidean"

    @property
    def summary(self) -> str:
        if self.components is None:
            return f"none; {self.facts.get('reason', 'not asked for')}"
        use = (
            f"joined to the features at weight {self.facts['weight']:g}" if self.joined else "in place of the features"
        )
        text = f"{self.method} in {len(self.components)} dimensions, {use}"
        if held_out := self.facts.get("held_out"):
            before, after = (held_out[part]["precision"] for part in ("features", "embedding"))
            text += f"; held-out precision at 10 goes from {before:.1%} to {after:.1%}"
        return text


def project_rows(projection: Projection, x: Array) -> Array:
    """Rows of the searched table for these features, in their float type. Each depends on its own row alone."""
    if projection.components is None or projection.origin is None:
        return x
    features = unit_rows(np.ascontiguousarray(x)) if projection.metric == "cosine" else x
    z = projection.weight * project(features, projection.origin[:], projection.components[:])
    parts = [kept_features(features, projection.metric), z] if projection.joined else [z]
    return np.concatenate(parts, axis=1, dtype=np.result_type(x.dtype, np.float32))


def kept_features(x: Array, metric: Metric) -> Array:
    """The features' part of a joined row. Euclidean distance between unit rows ranks as cosine does.

    An all-zero row gets an axis of its own; at the origin it would be near to everything.
    """
    return np.column_stack([x, ~x.any(axis=1)]) if metric == "cosine" else x
