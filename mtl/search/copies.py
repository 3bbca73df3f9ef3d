"""Large blocks of equal rows, such as products that share a title. They are real content, but must not flood lists."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array, Column, Table, row_bytes, spans
from mtl.runtime.halo import looked_up
from mtl.runtime.workspace import Workspace, block_rows

MOST_COPIES = 32  # of one vector that the search finds for other items
MOST_COPIES_FOR_NEW = 8  # a new item is ranked from its nearest few, which one vector must not fill


@dataclass(frozen=True)
class Copies:
    """The blocks of more than `MOST_COPIES` equal rows, by stored position."""

    blocks: Table  # int32, n: each item's block, or -1
    places: Table  # int32, n: its place among the members of that block
    hidden: Table  # bool, n: whether the search passes over it
    members: Table  # int32: the positions of the members, block by block
    starts: Table  # int64, blocks + 1: where each block begins in `members`

    def hidden_in(self, positions: slice) -> Array:
        return self.hidden[positions]

    def restore(self, neighbors: Array, distances: Array, own: Array) -> None:
        """Begin the lists (queries x L) of the members among the positions `own` with their whole block, in place.

        A block is a ring, and each member starts with those on either side of it. So all members are listed equally
        often, and list each other.
        """
        blocks = looked_up(self.blocks, own)
        queries = np.flatnonzero(blocks >= 0)
        if not len(queries):
            return
        blocks = blocks[queries, None]
        starts = looked_up(self.starts, blocks)
        sizes = looked_up(self.starts, blocks + 1) - starts
        columns = np.arange(neighbors.shape[1])
        steps = np.where(columns % 2, (columns + 1) // 2, -(columns // 2))  # 0, 1, -1, 2, -2 ...
        places = (looked_up(self.places, own[queries, None]) + steps) % sizes
        ring = looked_up(self.members, starts + places)

        outsiders_first = np.argsort(looked_up(self.blocks, neighbors[queries]) == blocks, axis=1, kind="stable")
        sources = np.take_along_axis(outsiders_first, np.maximum(columns - sizes, 0), axis=1)
        is_member = columns < sizes
        neighbors[queries] = np.where(is_member, ring, neighbors[queries[:, None], sources])
        distances[queries] = np.where(is_member, 0, distances[queries[:, None], sources])


def hash_rows(work: Workspace, features: Table) -> Array:
    """Give 64 bits for each row of features, which are 0 for a row of zeros."""
    block = block_rows(len(features), row_bytes(features))
    return work.fill(partial(_hash_block, features), len(features), block, hashes=Column(np.uint64))[0][:]


def places_among_equals(hashes: Array) -> Array:
    """Count, for each row, the earlier rows that equal it."""
    order = np.argsort(hashes, kind="stable")
    ascending = hashes[order]
    places = np.empty(len(hashes), np.int32)
    places[order] = np.arange(len(hashes)) - np.searchsorted(ascending, ascending)
    return places


def find_copies(work: Workspace, hashes: Array, count: int, size: int) -> Copies | None:
    """Find the blocks, if any. `hashes` are of the rows with content, which lead the `count` stored positions."""
    places = places_among_equals(hashes)
    repeated = np.sort(hashes[places == MOST_COPIES])
    if not len(repeated):
        return None
    members = np.flatnonzero(np.isin(hashes, repeated)).astype(np.int32)
    blocks = np.full(count, -1, np.int32)
    blocks[members] = np.searchsorted(repeated, hashes[members])
    can_fill_lists = (places < MOST_COPIES).sum() >= size
    places = np.pad(places, (0, count - len(places)))
    return Copies(
        blocks=work.put("copy-blocks", blocks),
        places=work.put("copy-places", places),
        hidden=work.put("hidden", places >= (MOST_COPIES if can_fill_lists else size)),
        members=work.put("copy-members", members[np.argsort(blocks[members], kind="stable")]),
        starts=work.put("copy-starts", np.r_[0, np.bincount(blocks[members]).cumsum()]),
    )


def is_flooded(distances: Array) -> Array:
    """Tell which lists (queries x L) hold so many equal distances that a block of copies may be the cause."""
    later = distances[:, MOST_COPIES:]
    return ((later == distances[:, : later.shape[1]]) & np.isfinite(later)).any(axis=1)


def hidden_from_new(features: Table, rows: slice) -> Array:
    """Tell which of a range of rows are surplus copies for a new item. A cell holds all copies of its vectors."""
    blocks = spans(rows.stop, block_rows(len(features), row_bytes(features)), rows.start)
    hashes = np.concatenate([np.empty(0, np.uint64), *(_hash_block(features, block)[0] for block in blocks)])
    return places_among_equals(hashes) >= MOST_COPIES_FOR_NEW


def _hash_block(features: Table, rows: slice) -> tuple[Array]:
    values = np.add(features[rows], 0, order="C")  # -0.0 becomes 0.0
    return (_hashes(values.view(np.uint32)),)


@kernel
def _hashes(words: Array) -> Array:
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        bits = np.uint64(0)
        for word in words[row]:
            bits = (bits ^ (bits >> np.uint64(29)) ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = bits
    return hashes
