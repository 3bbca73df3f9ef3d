"""Side vectors: what people's pins say about each item."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from mtl.embedding.boards import board_graph, incidence, shares
from mtl.embedding.clusters import board_clusters
from mtl.errors import InputError
from mtl.model import Pins, Table
from mtl.runtime.workspace import Workspace


@dataclass(frozen=True)
class SideVectors:
    """One sparse row per input row, in CSR form."""

    indptr: Table
    indices: Table
    data: Table
    columns: int

    def matrix(self) -> csr_array:
        return csr_array((self.data[:], self.indices[:], self.indptr[:]), (len(self.indptr) - 1, self.columns))


def side(work: Workspace, pins: Pins, count: int, kind: str, resolution: float, seed: int) -> SideVectors:
    """A sparse vector for each of `count` items, over boards, users or clusters of boards."""
    matrix = side_matrix(pins, count, kind, resolution, seed)
    return SideVectors(matrix.indptr, matrix.indices, matrix.data, int(matrix.shape[1]))


def board_matrix(pins: Pins, count: int) -> csr_array:
    """1 where an item is on a board."""
    return incidence(pins.item[:], pins.board[:], (count, pins.boards))


def side_matrix(pins: Pins, count: int, kind: str, resolution: float, seed: int) -> csr_array:
    if kind == "boards":
        return board_matrix(pins, count)
    if kind == "users":
        if pins.user is None:
            raise InputError('embed.side = "users" needs a user column in the pins')
        return incidence(pins.item[:], pins.user[:], (count, pins.users))
    clusters = board_clusters(board_graph(board_matrix(pins, count), seed), resolution, seed)
    return shares(pins.item[:], clusters[pins.board[:]], (count, int(clusters.max(initial=0)) + 1))
