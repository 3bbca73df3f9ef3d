"""Says when features that are compared by Euclidean distance look like embeddings that were made for cosine."""

import logging
from collections.abc import Sequence

import numpy as np

from mtl.model import Array, Space, row_bytes

SAMPLE_ROWS, SAMPLE_BYTES, FEWEST_ROWS, FEWEST_VALUES = 512, 2**24, 100, 16
NEIGHBORS, CLEAR_RATIO = 10, 1.1

log = logging.getLogger("mtl")


def advise_on_metric(spaces: Sequence[Space]) -> None:
    """Where lengths differ for no reason, short rows are everybody's neighbours, and few neighbours are mutual."""
    for number, space in enumerate(spaces):
        count, width = space.values.shape
        rows = min(count, SAMPLE_ROWS, SAMPLE_BYTES // row_bytes(space.values))
        if space.metric != "euclidean" or rows < FEWEST_ROWS or width < FEWEST_VALUES:
            continue
        sample = space.values.take(np.arange(rows) * count // rows, axis=0).astype(np.float64)
        sample = np.array(list({row.tobytes(): row for row in sample if row.any()}.values()))  # copies would tie
        if len(sample) < FEWEST_ROWS:
            continue
        plain = _mutual_share(sample - sample.mean(axis=0))
        by_cosine = _mutual_share(sample / np.linalg.norm(sample, axis=1, keepdims=True))
        if by_cosine > CLEAR_RATIO * plain:
            log.warning(
                "cosine looks right for %s: %.0f%% of neighbours are mutual by it, and %.0f%% by Euclidean distance. "
                'Set neighbors.metric = "cosine" unless the lengths of rows mean something',
                f"descriptor {number}" if len(spaces) > 1 else "these features",
                100 * by_cosine,
                100 * plain,
            )


def _mutual_share(points: Array) -> float:
    distances = (points**2).sum(axis=1) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, NEIGHBORS, axis=1)[:, :NEIGHBORS]
    return float((nearest[nearest] == np.arange(len(points))[:, None, None]).any(axis=2).mean())
