"""Pins to side vectors."""

from mtl.embedding.side_vectors import SideVectors
from mtl.model import Pins
from mtl.runtime.workspace import Workspace


def side(work: Workspace, pins: Pins, count: int, kind: str, resolution: float, seed: int) -> SideVectors:
    """A sparse vector for each of `count` items, over boards, users or clusters of boards."""
    from mtl.embedding.side import side_matrix

    matrix = side_matrix(pins, count, kind, resolution, seed)
    return SideVectors(matrix.indptr, matrix.indices, matrix.data, int(matrix.shape[1]))
