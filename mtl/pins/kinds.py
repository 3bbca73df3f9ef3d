"""Gives each item a kind: its category where one is named, and otherwise a cluster of the neighbour graph.

Clusters come from label propagation: in each round, an item takes the label that its neighbours' votes favour.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.lots import mixed, uniform
from mtl.kernels.renumber import renumber
from mtl.model import Array, Column, Nearest, Order, Table
from mtl.runtime.halo import gather
from mtl.runtime.workspace import Workspace

NO_KIND = -1
FEWEST_VOTERS, MOST_VOTERS = 8, 64
ITEMS_PER_VOTER = 80  # in a small collection, more voters would reach beyond the item's kind
HORIZON = 3  # votes fall with the distance, to nothing at the neighbour whose place is this times the voters
ROUNDS = 6
MOVING_SHARE = 0.75  # of the items in a round: if all moved at once, two could swap labels for ever
CROWDING = 4  # a label loses this times its share of all items, so that no kind swallows the collection
TIE_BREAK = 1e-5


@dataclass(frozen=True)
class Kinds:
    of_items: Table  # int32, by stored position; NO_KIND for an item with neither a category nor content
    count: int
    are_named: bool  # whether the collection has categories


def find_kinds(work: Workspace, initial: Nearest, order: Order, categories: Table | None) -> Kinds:
    """`categories` are by input row. An item without one takes its neighbours' category, or joins a cluster."""
    count = len(initial.neighbors)
    # A label is the position of one of its items, so neither names nor the order of rows decide a tie.
    labels = np.arange(count, dtype=np.int32)
    is_named = np.zeros(count, bool)
    if categories is not None:
        codes = categories[:][order.rows[:]]
        is_named = codes >= 0
        _, first_places, inverse = np.unique(codes, return_index=True, return_inverse=True)
        labels[is_named] = first_places[inverse[is_named]]
    if not is_named.all():
        labels = _propagate(work, initial, labels, is_named)
    distinct, kinds = renumber(labels, count)
    return Kinds(work.put("kinds", kinds), len(distinct), are_named=bool(is_named.any()))


def kinds_of_new(kinds: Kinds, initial: Nearest) -> Array:
    """Return the kind that the neighbours of each new item vote for. `initial` holds those items' lists."""
    width = _voter_count(len(kinds.of_items), initial.neighbors.shape[1])
    votes = _votes(initial.distances[:], width)
    [their_kinds], voters = gather([kinds.of_items], np.maximum(initial.neighbors[:][:, :width], 0))
    return _winners(voters, votes, their_kinds, np.zeros(len(their_kinds), np.float32), kinds.count)


def _voter_count(item_count: int, list_length: int) -> int:
    return int(min(np.clip(item_count // ITEMS_PER_VOTER, FEWEST_VOTERS, MOST_VOTERS), list_length))


def _propagate(work: Workspace, initial: Nearest, labels: Array, is_named: Array) -> Array:
    count, size = initial.neighbors.shape
    width = _voter_count(count, size - 1)
    if not width:
        return labels
    voters, votes, has_content = work.fill(
        partial(_voters, initial, width),
        count,
        voters=Column(np.int32, width),
        votes=Column(np.uint8, width),
        has_content=Column(np.bool_),
    )
    keep = work.keeper()
    hashes = mixed(np.arange(count), 0)
    tie_breaks = (TIE_BREAK * uniform(hashes)).astype(np.float32)
    for number in range(ROUNDS):
        shares = np.bincount(labels, minlength=count).astype(np.float32) / count
        handicaps = (CROWDING * shares + tie_breaks)[labels]
        moves = ~is_named & (uniform(mixed(hashes, number)) < MOVING_SHARE)
        task = partial(_elect_rows, voters, votes, keep(labels), keep(handicaps), keep(moves))
        labels = work.fill(task, count, labels=Column(np.int32))[0][:]
    return np.where(is_named | has_content[:], labels, np.int32(NO_KIND))


def _voters(initial: Nearest, width: int, rows: slice) -> tuple[Array, Array, Array]:
    """Return each item's voters, their votes, and whether it has content."""
    votes = _votes(initial.distances[rows][:, 1:], width)
    return initial.neighbors[rows][:, 1 : width + 1], votes, votes[:, 0] > 0


def _votes(distances: Array, width: int) -> Array:
    """Return the votes of the first `width` neighbours: from 255 at no distance to 1, and 0 for the infinitely far."""
    within = distances[:, : HORIZON * width]
    last_real = np.maximum(np.count_nonzero(within < np.inf, axis=1, keepdims=True) - 1, 0)
    horizon = np.take_along_axis(within, last_real, axis=1).clip(np.finfo(np.float32).tiny, np.finfo(np.float32).max)
    voters = distances[:, :width]
    votes = 1 + 254 * (1 - np.fmin(voters, horizon) / horizon)
    return (votes * np.isfinite(voters)).astype(np.uint8)


def _elect_rows(
    voters: Table, votes: Table, labels: Table, handicaps: Table, moves: Table, rows: slice
) -> tuple[Array]:
    """Return the labels of these rows after one round, in which those marked by `moves` may change theirs."""
    moving = np.flatnonzero(moves[rows])
    (their_labels, their_handicaps), local_voters = gather([labels, handicaps], voters[rows].take(moving, axis=0))
    winners = _winners(local_voters, votes[rows].take(moving, axis=0), their_labels, their_handicaps, len(labels))
    elected = labels[rows].copy()
    elected[moving] = np.where(winners >= 0, winners, elected[moving])
    return (elected,)


def _winners(voters: Array, votes: Array, labels: Array, handicaps: Array, label_count: int) -> Array:
    """Return the label that each row of voters elects, or NO_KIND. The voters index `labels` and `handicaps`."""
    distinct, local_labels = renumber(np.array(labels), label_count)
    winners = _elect(np.ascontiguousarray(voters), np.ascontiguousarray(votes), local_labels, np.array(handicaps))
    return np.append(distinct, np.int32(NO_KIND))[winners]


@kernel
def _elect(voters: Array, votes: Array, labels: Array, handicaps: Array) -> Array:
    """Return each row's label with the greatest share of the votes less its handicap, or -1 if no one votes."""
    winners = np.full(len(voters), -1, np.int32)
    tallies = np.zeros(len(labels) + 1, np.int32)  # the last is for voters without a label
    delegates = np.empty(voters.shape[1] + 1, np.uint32)  # one voter for each label that has votes
    for row in range(len(voters)):
        total = 0
        label_count = 0
        for place in range(voters.shape[1]):
            voter = np.uint32(voters[row, place])
            tally = tallies[labels[voter]]
            tallies[labels[voter]] = tally + votes[row, place]
            total += votes[row, place]
            delegates[label_count] = voter
            label_count += (tally == 0) & (votes[row, place] > 0)
        best = -np.inf
        for voter in delegates[:label_count]:
            standing = tallies[labels[voter]] / total - handicaps[voter]
            tallies[labels[voter]] = 0
            if standing > best:
                best = standing
                winners[row] = labels[voter]
    return winners
