"""An item's candidates, and what content and pins say about each. docs/pins.md lists the signals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.renumber import renumber
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array, Lists, Nearest, Table
from mtl.pins.mates import AFFINITY, IN_HISTORIES, MATES, ON_SMALL_BOARDS, PINS, PROVEN, WEIGHT
from mtl.runtime.halo import gather
from mtl.runtime.memory import require

STEPS, SECOND_MATES = 16, 32  # a first step goes to so many mates or neighbours, and a second to so many mates
BY_CONTENT, BY_DISTANCE, BY_STEPS = 64, 32, 64  # candidates, beside the mates
CANDIDATES = BY_CONTENT + BY_DISTANCE + MATES + BY_STEPS
RADIUS_PLACE = 20

# Traits of an item: four of its sums, the weight of its neighbours, and the distance to them.
USERS, SMALL_BOARDS, HISTORIES, POPULARITY, NEARBY_USERS, RADIUS = range(6)
TRAITS, FROM_SUMS = 6, [WEIGHT, ON_SMALL_BOARDS, IN_HISTORIES, PINS]
# Signals of a pair. Those from MATES_OF_MATES to NEIGHBORS_OF_NEIGHBORS are the chances of two-step walks.
MATES_OF_MATES, MATES_OF_NEIGHBORS, NEIGHBORS_OF_MATES, NEIGHBORS_OF_NEIGHBORS = range(4)
CONTENT, DISTANCE_RANK, LIKENESS, NEARNESS = range(4, 8)  # 1 / rank and a score from 0 to 1, by both content lists
MATE, SHARED_USERS, SHARED_SMALL_BOARDS, SHARED_HISTORIES, PRIOR = range(8, 13)
PAIR_SIGNALS = 13
THEIRS, OWN, BEST_AFFINITY = PAIR_SIGNALS, PAIR_SIGNALS + TRAITS, PAIR_SIGNALS + 2 * TRAITS
SIGNALS = BEST_AFFINITY + 1
# Each signal's floor is added before its logarithm is taken.
_PAIR_FLOORS, _TRAIT_FLOORS = (
    [*[0.001] * 4, 0.003, 0.003, 0.3, 0.3, 0.01, 1, 0.03, 0.2, 1e-5],
    [1, 0.03, 0.2, 1, 1, 1e-20],
)
FLOORS = np.array([*_PAIR_FLOORS, *_TRAIT_FLOORS, *_TRAIT_FLOORS, 0.01], np.float32)
CONTENT_PRIOR = 0.2  # the chance given to the first by content where nothing is learned; then a half, a third...
_STEP_SHARES = 1 / np.arange(3, 3 + STEPS, dtype=np.float32)
_STEP_SHARES /= _STEP_SHARES.sum()
StepsOf = Callable[[Array], tuple[Array, Array]]


class Queries(NamedTuple):
    """A row for each item that is to get a list. Its lists leave out the item itself."""

    items: Array  # -1 for one outside the collection
    content: Array
    nearest: Array
    scores: Array
    distances: Array
    mates: Array
    values: Array
    traits: Array

    @classmethod
    def stored(
        cls, items: Array, content: Lists, initial: Nearest, mates: Array, values: Array, traits: Array
    ) -> "Queries":
        tables = content.neighbors, initial.neighbors, content.scores, initial.distances
        ranked, nearest, scores, distances = (table.take(items, axis=0)[:, 1:] for table in tables)
        return cls(items, ranked, nearest, scores, distances, mates, values, traits)


class Surroundings(NamedTuple):
    """Queries with all that their signals need. Items have local numbers, which index `names`, `lots` and `traits`."""

    queries: Queries
    steps: Array  # for each query's first mates and then neighbours, a row of the next three; -1 for none
    their_mates: Array
    their_shares: Array
    their_neighbors: Array
    names: Array
    lots: Array
    traits: Array


class Reach(NamedTuple):
    """All the items that some queries' signals speak of."""

    names: Array
    steps: Array
    shares: Array
    numbered: list[Array]  # by `names`: the queries, their three lists, and the mates and neighbours of their steps


class Scratch(NamedTuple):
    """`candidates` and `signals` are what `describe` gives. The rest is its working space."""

    candidates: Array
    signals: Array  # SIGNALS x CANDIDATES
    slots: Array
    found: Array
    pairs: Array
    keys: Array
    ties: Array
    sorting: Array


def own_traits(sums: Array, nearest: Array, distances: Array, others: Table) -> Array:
    """For lists without the item itself. `others` is every item's sums or traits, which both start with its users."""
    traits = np.zeros((len(sums), TRAITS), np.float32)
    traits[:, :NEARBY_USERS] = sums[:, FROM_SUMS]
    (theirs,), local = gather([others], nearest[:, :STEPS])
    logs = np.log1p(theirs[local, USERS]) * np.isfinite(distances[:, :STEPS])
    traits[:, NEARBY_USERS] = np.expm1((logs * _STEP_SHARES[: logs.shape[1]]).sum(axis=1))
    traits[:, RADIUS] = distances[:, :RADIUS_PLACE].max(axis=1, initial=0)
    return traits


def second_steps(mates: Array, values: Array) -> tuple[Array, Array]:
    """Each item's first mates, and their shares of a step in 255ths."""
    affinities = values[:, AFFINITY, :SECOND_MATES]
    shares = 255 * affinities / np.maximum(affinities.sum(axis=1, keepdims=True), 1e-30)
    return mates[:, :SECOND_MATES], np.rint(shares).astype(np.uint8)


def query_bytes(count: int, size: int) -> int:
    """What ranking takes for so many lists of a size, beside their second steps."""
    return count * (4000 + 40 * size)


def reach(queries: Queries, steps_of: StepsOf, nearest: Table) -> Reach:
    """`steps_of` gives `second_steps` for any ascending items."""
    near = np.where(np.isfinite(queries.distances[:, :STEPS]), queries.nearest[:, :STEPS], -1)
    first = np.hstack([queries.mates[:, :STEPS], near], dtype=np.int32)
    visited, steps = renumber(first.ravel(), len(nearest))
    require(query_bytes(*queries.content.shape) + len(visited) * (800 + 4 * nearest.shape[1]))
    (mates, shares), neighbors = steps_of(visited), nearest.take(visited, axis=0)[:, 1 : STEPS + 1]
    parts = queries.items, queries.content, queries.nearest, queries.mates, mates, neighbors
    names, local = renumber(np.concatenate([part.ravel() for part in parts], dtype=np.int32), len(nearest))
    pieces = np.split(local, np.cumsum([part.size for part in parts[:-1]]))
    return Reach(
        names, steps.reshape(first.shape), shares, [x.reshape(p.shape) for x, p in zip(pieces, parts, strict=True)]
    )


def surround(queries: Queries, steps_of: StepsOf, nearest: Table, lots: Table, traits: Table) -> Surroundings:
    names, steps, shares, (items, content, near, own, mates, neighbors) = reach(queries, steps_of, nearest)
    scores, distances, values, its_traits = (
        np.array(each, np.float32, order="C")
        for each in (queries.scores, queries.distances, queries.values, queries.traits)
    )
    theirs = lots.take(names, axis=0), traits.take(names, axis=0)
    queries = Queries(items, content, near, scores, distances, own, values, its_traits)
    return Surroundings(queries, steps, mates, np.array(shares), neighbors, names, *theirs)


@kernel
def new_space(around: Surroundings) -> Scratch:
    size = 2 * around.queries.content.shape[1] + MATES + 2 * STEPS * (SECOND_MATES + STEPS) + 3
    return Scratch(
        np.zeros(CANDIDATES, np.int32),
        np.zeros((SIGNALS, CANDIDATES), np.float32),
        np.zeros(len(around.lots), np.int32),
        np.zeros(size, np.int32),
        np.zeros((size, PAIR_SIGNALS), np.float32),
        np.empty(size),
        np.empty(size, np.int64),
        new_scratch(size),
    )


@kernel
def describe(around: Surroundings, row: int, space: Scratch) -> int:
    """Find one query's candidates and their signals, and return how many there are.

    Each item met gets a slot in `space.pairs`. Slot 1 is the query's, and the sure candidates come next.
    """
    queries, slots, found, pairs = around.queries, space.slots, space.found, space.pairs
    content, nearest, distances = queries.content[row], queries.nearest[row], queries.distances[row]
    scores, tiny = queries.scores[row], np.float32(1e-30)
    mates, values, item = queries.mates[row], queries.values[row], queries.items[row]
    if item >= 0:
        slots[item] = 1
    real, count = int(np.searchsorted(distances, np.inf)), 2  # past `real`, the lists hold only filling
    for place in range(min(real, BY_CONTENT)):
        _, count = _slot(slots, found, count, content[place])
    for place in range(min(real, BY_DISTANCE)):
        _, count = _slot(slots, found, count, nearest[place])
    for place in range(np.count_nonzero(mates >= 0)):
        slot, count = _slot(slots, found, count, mates[place])
        pairs[slot, MATE], pairs[slot, PRIOR] = values[AFFINITY, place], values[PROVEN, place]
        pairs[slot, SHARED_USERS] = values[WEIGHT, place]
        pairs[slot, SHARED_SMALL_BOARDS] = values[ON_SMALL_BOARDS, place]
        pairs[slot, SHARED_HISTORIES] = values[IN_HISTORIES, place]
    sure = count
    count = _walk(around, row, space, count)
    for place in range(real):  # slot 0 takes those that were not met
        pairs[slots[content[place]], CONTENT] = 1 / (1 + place)
        pairs[slots[nearest[place]], DISTANCE_RANK] = 1 / (1 + place)
        pairs[slots[nearest[place]], NEARNESS] = 1 - distances[place] / (distances[real - 1] + tiny)
        pairs[slots[content[place]], LIKENESS] = (scores[place] - scores[real - 1]) / (
            scores[0] - scores[real - 1] + tiny
        )

    keys, ties, reached = space.keys, space.ties, 0
    for slot in range(sure, count):
        keys[reached] = -(
            pairs[slot, MATES_OF_MATES] + pairs[slot, MATES_OF_NEIGHBORS] + pairs[slot, NEIGHBORS_OF_MATES]
        )
        ties[reached] = slot
        reached += keys[reached] < 0
    sort_smallest(keys, ties, reached, BY_STEPS, space.sorting)
    size, candidates, signals, traits = (
        sure - 2 + min(reached, BY_STEPS),
        space.candidates,
        space.signals,
        around.traits,
    )
    for column in range(size):
        slot = column + 2 if column + 2 < sure else ties[column + 2 - sure]
        candidates[column] = found[slot]
        pairs[slot, PRIOR] += CONTENT_PRIOR * pairs[slot, CONTENT]
        for signal in range(PAIR_SIGNALS):
            signals[signal, column] = pairs[slot, signal]
        for trait in range(TRAITS):
            signals[THEIRS + trait, column] = traits[found[slot], trait]
    for trait in range(TRAITS):
        signals[OWN + trait, :size] = queries.traits[row, trait]
    signals[BEST_AFFINITY, :size] = values[AFFINITY, :10].mean()

    for slot in range(2, count):
        slots[found[slot]] = 0
    slots[max(item, 0)], pairs[:count] = 0, 0
    return size


@kernel
def _walk(around: Surroundings, row: int, space: Scratch, count: int) -> int:
    """Two steps from the query, each to a mate or to a neighbour by content."""
    slots, found, pairs, affinities = space.slots, space.found, space.pairs, around.queries.values[row, AFFINITY]
    mates, shares, neighbors = around.their_mates, around.their_shares, around.their_neighbors
    total = affinities[:STEPS].sum()
    for place, via in enumerate(around.steps[row]):
        if via < 0:
            continue
        by_content = place >= STEPS
        first = _STEP_SHARES[place - STEPS] if by_content else affinities[place] / max(total, np.float32(1e-30))
        for second in range(mates.shape[1]):
            if mates[via, second] < 0:
                break
            slot, count = _slot(slots, found, count, mates[via, second])
            pairs[slot, MATES_OF_MATES + by_content] += first * np.float32(1 / 255) * np.float32(shares[via, second])
        if by_content or around.traits[around.queries.mates[row, place], RADIUS] < np.inf:
            for second in range(neighbors.shape[1]):
                slot, count = _slot(slots, found, count, neighbors[via, second])
                pairs[slot, NEIGHBORS_OF_MATES + by_content] += first * _STEP_SHARES[second]
    return count


@inlined_kernel
def _slot(slots: Array, found: Array, count: int, item: Any) -> tuple[Any, int]:
    """The item's slot, and the first unused one."""
    index = np.uint32(item)
    found[np.uint64(count)], is_new = item, slots[index] == 0
    slots[index] += is_new * count
    return np.uint32(slots[index]), count + is_new


@kernel
def take_logs(signals: Array, size: int, logs: Array) -> None:
    """Natural logarithms of the first `size` columns, read off the floats' bits, which is exact to 0.03."""
    bits = logs.view(np.int32)
    for signal in range(SIGNALS):
        floor = FLOORS[signal]
        for column in range(size):
            logs[signal, column] = signals[signal, column] + floor
        for column in range(size):
            logs[signal, column] = np.float32(bits[signal, column] - 0x3F7A7EFA) * np.float32(np.log(2) / 2**23)
