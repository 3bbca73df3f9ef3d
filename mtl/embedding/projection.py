"""A learned projection as it is stored, and how any rows go through it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtl.embedding.project import project
from mtl.kernels.distance import unit_rows
from mtl.model import PLACEHOLDER_WIDTH, Array, Measure, Table


@dataclass(frozen=True)
class Provenance:
    """A sketch of what a projection was learned from, which tells whether it still fits."""

    lots: Table  # of a few items
    features: Table  # of those
    pins: Table  # the smallest hashes of the pins
    labels: Table  # and of the items' labels
    metric: Measure


@dataclass(frozen=True)
class Projection:
    """z = T'(x - origin), in place of the features. Without `components` there is none."""

    metric: Measure  # of the features. Under cosine, x is scaled to length one first
    method: str = "none"
    components: Table | None = None  # T', m x d, float64
    origin: Table | None = None  # moves no distance, but keeps float32 precise
    weight: float = 1.0  # an index of format 1 may have z times this, joined to the features
    joined: bool = False
    facts: dict[str, Any] = field(default_factory=dict)  # what was chosen, and why
    angular: bool = False  # whether z is searched by cosine
    trained: Table | None = None  # the ascending lots of the items whose labels taught it
    provenance: Provenance | None = field(default=None, compare=False)

    @property
    def searched_metric(self) -> Measure:
        """The metric of the rows that `project_rows` gives."""
        if self.components is None or (self.joined and self.metric == "manhattan"):
            return self.metric
        return "cosine" if self.angular else "euclidean"

    @property
    def summary(self) -> str:
        if self.components is None:
            return f"none; {self.facts.get('reason', 'not asked for')}"
        text = f"{self.method} in {len(self.components)} dimensions" + ", joined to the features" * self.joined
        if found := self.facts.get("held_out_mates"):
            text = f"from {text}; held-out items find {found['embedding']:.1%} of their mates"
            text += f", against {found['features']:.1%} by the features"
        return text


def project_rows(projection: Projection, x: Array) -> Array:
    """Rows of the searched table for these features, in their float type. Each depends on its own row alone."""
    if projection.components is None or projection.origin is None:
        return x
    features = unit_rows(np.ascontiguousarray(x)) if projection.metric == "cosine" else x
    z = projection.weight * project(features, projection.origin[:], projection.components[:])
    z[x.any(axis=1) & ~z.any(axis=1)] = np.finfo(np.float32).tiny  # a row at the origin still has content
    if projection.angular or (projection.method.startswith("pins") and x.shape[1] >= PLACEHOLDER_WIDTH):
        z[~x.any(axis=1)] = 0  # a row without content stays one
    parts = [_kept_features(features, projection.metric), z] if projection.joined else [z]
    return np.concatenate(parts, axis=1, dtype=np.result_type(x.dtype, np.float32))


def _kept_features(x: Array, metric: Measure) -> Array:
    """The features' part of a joined row. Euclidean distance between unit rows ranks as cosine does.

    An all-zero row gets an axis of its own; at the origin it would be near to everything.
    """
    return np.column_stack([x, ~x.any(axis=1)]) if metric == "cosine" else x
