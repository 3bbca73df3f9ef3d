"""Blends pins into the content lists. docs/pins.md explains the score."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mtl.model import Array, Column, Lists, Order, Pins, Table, row_bytes, spans
from mtl.pins.copins import blend_lists, neighbors_within
from mtl.pins.trust import MAX_PILES, MAX_TRUST, pile_mates, trust
from mtl.runtime.workspace import Workspace, block_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HALF_RANK = 30  # the content rank that scores half as much as the item itself
SIZE_EXPONENT = 0.25
SHRINKAGE = 1.0  # keeps two items on one pile from looking as alike as two on twenty
LENT = 0.5  # what the piles of an item's best neighbours count, together, against its own
COHERENCE_PRIOR = 10.0
TOP, FIRST_PLACES = 10, 10**7
SAMPLE_RUNS, RUN_ITEMS = 32, 128
MIN_VISITS, MAX_VISITS, TOTAL_VISITS = 512, 8192, 10**8
log = logging.getLogger("mtl")


@dataclass(frozen=True)
class Blended:
    """The final lists, and what a shared board and a shared user were each found to be worth against content."""

    lists: Lists
    trust: dict[str, float]


@dataclass(frozen=True)
class Piles:
    """Boards and users alike, numbered from the smallest. A shared one adds its weight times both items' scales."""

    item_starts: Table  # where each position's `piles` start
    piles: Table
    pile_starts: Table  # where each pile's `members` start
    members: Table  # sorted positions
    weights: Table
    kinds: Table  # each pile's row of `scales`
    scales: Table  # kinds x n


def blend(work: Workspace, content: Lists, order: Order, pins: Pins, seed: int = 0) -> Blended:
    """Rank by content rank plus the evidence of shared boards and users. Items without pins keep their order."""
    count, size = content.neighbors.shape
    kinds = _incidences(pins, order)
    if not kinds:
        return Blended(content, {})
    first = _first_places(work, content.neighbors)
    trusts, piles = _weigh(work, kinds, first, np.random.default_rng(seed))
    log.info("trust in pins: %s", ", ".join(f"{kind} {worth:.2g}" for kind, worth in trusts.items()))
    visits = min(max(TOTAL_VISITS // count, MIN_VISITS), MAX_VISITS)
    reserved = _reserve(first[:, :TOP], order.rows[:], np.diff(piles.item_starts[:]) > 0)
    task = partial(_blend_block, content.neighbors, work.put("reserved", reserved), order.rows, piles, visits)
    tables = work.fill(task, count, neighbors=Column(np.int32, size), scores=Column(np.float32, size))
    return Blended(Lists(*tables), trusts)


def _incidences(pins: Pins, order: Order) -> dict[str, "csr_array"]:
    """For boards and for users, stored positions x the piles that hold at least two items."""
    from scipy.sparse import csr_array

    positions = order.positions[:][pins.item[:]]
    kinds = {}
    for kind, pile, count in (("boards", pins.board, pins.boards), ("users", pins.user, pins.users)):
        if pile is not None and len(pile):
            matrix = csr_array((np.ones(len(pile), bool), (positions, pile[:])), shape=(len(order.rows), count))
            matrix.data = (np.bincount(matrix.indices) > 1)[matrix.indices]
            matrix.eliminate_zeros()
            if matrix.nnz:
                kinds[kind] = matrix
    return kinds


def _weigh(
    work: Workspace, kinds: dict[str, "csr_array"], first: Array, rng: np.random.Generator
) -> tuple[dict[str, float], Piles]:
    from scipy.sparse import vstack

    trusts, weights, scales, transposed = {}, [], [], []
    for kind, piles in kinds.items():
        members = piles.T.tocsr()
        weight = np.maximum(np.diff(members.indptr) - 1, 1).astype(np.float32) ** -SIZE_EXPONENT
        scale = (piles @ weight + SHRINKAGE) ** -0.5
        weight *= _coherence(members, first)
        items = _sample(np.diff(piles.indptr))
        near = first[items, :TOP]
        mates = pile_mates(piles, members, items.repeat(TOP), rng)
        trusts[kind] = trust(piles, np.column_stack([items.repeat(near.shape[1]), near.ravel()]), mates)
        weights.append(weight / _typical_evidence(piles, weight, scale, mates))
        scales.append(scale)
        transposed.append(members)
    shared_cap = min(1, MAX_TRUST / sum(trusts.values()))
    trusts = {kind: worth * shared_cap for kind, worth in trusts.items()}
    weights = [weight * worth for weight, worth in zip(weights, trusts.values(), strict=True)]
    members = vstack(transposed, format="csr")
    by_size = np.argsort(np.diff(members.indptr), kind="stable")
    members = members[by_size]
    piles = members.T.tocsr()
    arrays = {
        "item_starts": piles.indptr.astype(np.int64),
        "piles": piles.indices.astype(np.int32, copy=False),
        "pile_starts": members.indptr.astype(np.int64),
        "members": members.indices.astype(np.int32, copy=False),
        "weights": np.concatenate(weights, dtype=np.float32)[by_size],
        "kinds": np.repeat(np.arange(len(weights), dtype=np.uint8), [*map(len, weights)])[by_size],
        "scales": np.array(scales, np.float32),
    }
    return trusts, Piles(**{name: work.put(name, array) for name, array in arrays.items()})


def _coherence(members: "csr_array", first: Array) -> Array:
    """How often a pile's items are content neighbours, against the usual pile of its size. Thin evidence gives 1."""
    observed, sizes = neighbors_within(members.indptr, members.indices, first), np.diff(members.indptr).astype(float)
    pairs = sizes * (sizes - 1)
    usual = pairs * np.average(observed / np.maximum(pairs, 1), weights=sizes)
    return np.sqrt((observed + COHERENCE_PRIOR) / (usual + COHERENCE_PRIOR))


def _sample(degrees: Array) -> Array:
    """Pinned items, in runs spread over the stored order so that few chunks are read."""
    pinned = np.flatnonzero((degrees > 0) & (degrees <= MAX_PILES))
    return np.concatenate([run[:RUN_ITEMS] for run in np.array_split(pinned, SAMPLE_RUNS)])


def _typical_evidence(piles: "csr_array", weight: Array, scale: Array, mates: Array) -> float:
    """The mean score of two items that share a pile."""
    first, second, _ = mates[(np.diff(piles.indptr)[mates[:, :2]] <= MAX_PILES).all(axis=1)].T
    evidence = (piles[first].multiply(piles[second]) @ weight) * scale[first] * scale[second]
    return float(evidence.mean()) if len(evidence) else 1.0


def _reserve(first: Array, rows: Array, pinned: Array) -> Array:
    """Which of the first ten places to keep. Pins cannot bring in an item that has none, but could crowd it out of
    every list; one that only pinned items list keeps its best place."""
    at_risk = ~pinned
    at_risk[first[~pinned]] = False
    queries, places = np.nonzero(at_risk[first])
    by_place = np.lexsort((rows[queries], places))
    best = by_place[np.unique(first[queries, places][by_place], return_index=True)[1]]
    reserved = np.zeros(first.shape, bool)
    reserved[queries[best], places[best]] = True
    return reserved


def _first_places(work: Workspace, neighbors: Table) -> Array:
    """Every item's first ten neighbours, and more where the collection is small."""
    blocks = spans(len(neighbors), block_rows(len(neighbors), row_bytes(neighbors)))
    return np.concatenate(work.map(partial(_cut, neighbors, max(TOP, FIRST_PLACES // len(neighbors))), blocks))


def _cut(neighbors: Table, depth: int, block: slice) -> Array:
    return neighbors[block][:, 1 : depth + 1].copy()


def _blend_block(
    content: Table, reserved: Table, rows: Table, piles: Piles, visits: int, block: slice
) -> tuple[Array, Array]:
    neighbors = content[block].copy()
    scores = np.empty(neighbors.shape, np.float32)
    by_rank = (HALF_RANK / (HALF_RANK + np.arange(neighbors.shape[1]))).astype(np.float32)
    whole = tuple(table[:] for table in vars(piles).values())
    blend_lists(neighbors, scores, by_rank, reserved[block], whole, rows[:], visits, LENT)
    return neighbors, scores
