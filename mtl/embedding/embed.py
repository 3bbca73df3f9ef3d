"""Features to the space that is searched."""

from functools import partial

import numpy as np

from mtl.embedding.projection import Projection, project_rows
from mtl.model import Array, Column, Space, row_bytes, spans
from mtl.runtime.arrays import chunked
from mtl.runtime.workspace import Workspace, block_rows


def embed(work: Workspace, space: Space, projection: Projection) -> Space:
    """Without a projection, the space is returned as it is."""
    if projection.components is None:
        return space
    width = len(projection.components) + projection.joined * (space.values.shape[1] + (space.metric == "cosine"))
    column = Column("float64" if space.values.dtype == "float64" else "float32", width)
    block = block_rows(len(space.values), max(column.row_bytes, row_bytes(space.values)))
    features = chunked(work.runner, space.values, block)
    project, meta = work.runner.task(partial(_project_block, projection)), np.empty((0, 0), column.dtype)
    [values] = work.store(features.map_blocks(project, chunks=(features.chunks[0], width), meta=meta), values=column)
    return Space(values, projection.searched_metric)


def _project_block(projection: Projection, x: Array) -> Array:
    """In strips, since the float64 copies are several times the size of the rows."""
    return np.concatenate([project_rows(projection, x[rows]) for rows in spans(len(x), 2**19 // x.shape[1] + 1)])
