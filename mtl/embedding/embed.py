"""Features to the space that is searched."""

from functools import partial

from mtl.embedding.projection import Projection, project_rows
from mtl.model import Array, Column, Space, Table, row_bytes
from mtl.runtime.memory import require
from mtl.runtime.workspace import Workspace, block_rows


def embed(work: Workspace, space: Space, projection: Projection) -> Space:
    """Without a projection, the space is returned as it is."""
    if projection.components is None:
        return space
    width = len(projection.components) + projection.joined * (space.values.shape[1] + (space.metric == "cosine"))
    column = Column("float64" if space.values.dtype == "float64" else "float32", width)
    block = block_rows(len(space.values), max(column.row_bytes, row_bytes(space.values)))
    [values] = work.fill(partial(_embed_rows, space.values, projection), len(space.values), block, values=column)
    return Space(values, projection.searched_metric)


def _embed_rows(features: Table, projection: Projection, rows: slice) -> tuple[Array]:
    require(24 * (rows.stop - rows.start) * features.shape[1])
    return (project_rows(projection, features[rows]),)
