"""Finds an item's candidates, and what content and pins say about each. docs/pins.md lists the signals."""

from typing import Any, NamedTuple

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array
from mtl.pins import mates as pair_values
from mtl.pins.mates import AFFINITY, MATES, NAMED_AFFINITY, PROVEN
from mtl.pins.partners import BASE_RATE, CHANCE, PARTNER_VALUES
from mtl.pins.surroundings import SECOND_MATES, Surroundings
from mtl.pins.traits import FIRST_ATTRIBUTE, LEARNED_TRAITS, RADIUS, STEP_SHARES, STEPS

# A stored network reads signals by number, so new ones go at the end.
# The chances that two steps lead to the candidate:
MATES_OF_MATES, MATES_OF_NEIGHBORS, NEIGHBORS_OF_MATES, NEIGHBORS_OF_NEIGHBORS = range(4)
# 1 / its rank in the re-ranked and the initial list, and its score from 0 to 1 in each:
CONTENT_RANK, DISTANCE_RANK, LIKENESS, NEARNESS = range(4, 8)
# The pair's own pins:
MATE, SHARED_USERS, SHARED_SMALL_BOARDS, SHARED_HISTORIES = range(8, 12)
PRIOR = 12  # the odds where nothing is learned
PAIR_SIGNALS = 13
THEIRS = PAIR_SIGNALS  # the candidate's traits start here
OWN = THEIRS + LEARNED_TRAITS  # and the query's here
BEST_AFFINITY = OWN + LEARNED_TRAITS  # the mean of the query's first ten mates
SAME_KIND, KIND_CHANCE, KIND_LIFT = range(BEST_AFFINITY + 1, BEST_AFFINITY + 4)
ATTRIBUTES = KIND_LIFT + 1  # how alike the two are in each attribute starts here

# Each signal's floor is added before its logarithm is taken.
FLOORS = np.full(ATTRIBUTES + 1, 0.3, np.float32)  # the last is that of every attribute
FLOORS[MATES_OF_MATES : NEIGHBORS_OF_NEIGHBORS + 1] = 0.001
FLOORS[[CONTENT_RANK, DISTANCE_RANK]] = 0.003
FLOORS[MATE : PRIOR + 1] = 0.01, 1, 0.03, 0.2, 1e-5
FLOORS[THEIRS:BEST_AFFINITY] = (1, 0.03, 0.2, 1, 1, 1e-20) * 2
FLOORS[[BEST_AFFINITY, KIND_CHANCE, KIND_LIFT]] = 0.01, 0.01, 1

CONTENT_PRIOR = 0.2  # the odds of the first by content where nothing is learned; then a half of that, a third...
BEST_SELLER_PRIOR = 0.001  # likewise, of the first best-seller of the item's own kind
UNKNOWN_ATTRIBUTE = 0.5  # how alike two values are if one is missing
MOST_LIFT = 100
VECTOR = 32  # candidates that a compiled loop takes at once
_QUERY_SLOT, _FIRST_SLOT = 1, 2  # slot 0 marks an item that has not been met, and takes what is written for it


class Description(NamedTuple):
    """One query's candidates, as `describe` gives them, and the space that it works in."""

    candidates: Array
    signals: Array  # signals x candidates
    kind_values: Array  # candidates x PARTNER_VALUES: of its kind, if that is a partner of the query's, or else 0
    slots: Array  # of each item
    slot_items: Array
    pairs: Array  # slots x PAIR_SIGNALS
    partner_places: Array  # of each kind and then of no kind: 1 + its place among the query's partners, or 0
    inverse_ranks: Array
    keys: Array
    ties: Array
    sorting: Array


@kernel
def new_description(around: Surroundings) -> Description:
    quotas = around.quotas
    length = around.queries.content.shape[1]
    pooled = around.links.pooled.shape[1]
    width = min(quotas.by_content, length) + min(quotas.by_distance, length) + MATES + pooled + quotas.by_steps
    width = in_whole_vectors(width)
    slot_count = width + 2 * STEPS * (SECOND_MATES + STEPS) + _FIRST_SLOT + 1
    signal_count = ATTRIBUTES + around.traits.shape[1] - FIRST_ATTRIBUTE
    return Description(
        candidates=np.zeros(width, np.int32),
        signals=np.zeros((signal_count, width), np.float32),
        kind_values=np.zeros((width, PARTNER_VALUES), np.float32),
        slots=np.zeros(len(around.positions), np.int32),
        slot_items=np.zeros(slot_count, np.int32),
        pairs=np.zeros((slot_count, PAIR_SIGNALS), np.float32),
        partner_places=np.zeros(around.kind_count + 1, np.int8),
        inverse_ranks=(1 / np.arange(1, length + 1)).astype(np.float32),
        keys=np.empty(slot_count),
        ties=np.empty(slot_count, np.int64),
        sorting=new_scratch(slot_count),
    )


@kernel
def describe(around: Surroundings, row: int, found: Description) -> int:
    """Write one query's candidates and their signals into `found`, and return how many there are."""
    item = around.queries.items[row]
    if item >= 0:
        found.slots[item] = _QUERY_SLOT
    sure_slots = _meet_sure_candidates(around, row, found)
    used_slots = _take_two_steps(around, row, found, sure_slots)
    _note_content(around, row, found)

    # Of the items that only steps have met, those that they reach most often are candidates too.
    pairs = found.pairs
    reached = 0
    for slot in range(sure_slots, used_slots):
        chance = pairs[slot, MATES_OF_MATES] + pairs[slot, MATES_OF_NEIGHBORS] + pairs[slot, NEIGHBORS_OF_MATES]
        found.keys[reached] = -chance
        found.ties[reached] = slot
        reached += chance > 0
    sort_smallest(found.keys, found.ties, reached, around.quotas.by_steps, found.sorting)
    sure_count = sure_slots - _FIRST_SLOT
    count = sure_count + min(reached, around.quotas.by_steps)
    for column in range(count):
        slot = _FIRST_SLOT + column if column < sure_count else found.ties[column - sure_count]
        found.candidates[column] = found.slot_items[slot]
        pairs[slot, PRIOR] += CONTENT_PRIOR * pairs[slot, CONTENT_RANK]
        for signal in range(PAIR_SIGNALS):
            found.signals[signal, column] = pairs[slot, signal]
    _note_traits(around, row, found, count)
    _note_kinds(around, row, found, count)

    for slot in range(_FIRST_SLOT, used_slots):
        found.slots[found.slot_items[slot]] = 0
    if item >= 0:
        found.slots[item] = 0
    pairs[:used_slots] = 0
    return count


@kernel
def _meet_sure_candidates(around: Surroundings, row: int, found: Description) -> int:
    """Give a slot to the query's neighbours, mates and best-sellers, and return the first unused slot."""
    queries = around.queries
    quotas = around.quotas
    slots = found.slots
    slot_items = found.slot_items
    pairs = found.pairs
    used = _FIRST_SLOT
    for other in queries.content[row, : quotas.by_content]:
        if other >= 0:
            _, used = _meet(slots, slot_items, used, other)
    for other in queries.nearest[row, : quotas.by_distance]:
        if other >= 0:
            _, used = _meet(slots, slot_items, used, other)
    values = queries.values[row]
    for place, other in enumerate(queries.mates[row]):
        if other >= 0:
            slot, used = _meet(slots, slot_items, used, other)
            pairs[slot, MATE] = values[AFFINITY, place]
            pairs[slot, SHARED_USERS] = values[pair_values.SHARED_WEIGHT, place]
            pairs[slot, SHARED_SMALL_BOARDS] = values[pair_values.SHARED_SMALL_BOARDS, place]
            pairs[slot, SHARED_HISTORIES] = values[pair_values.SHARED_HISTORIES, place]
            pairs[slot, PRIOR] = values[PROVEN, place]
    for place, other in enumerate(around.links.pooled[row]):
        if other >= 0:
            slot, used = _meet(slots, slot_items, used, other)
            if place < quotas.own_best_sellers:
                pairs[slot, PRIOR] += BEST_SELLER_PRIOR / (1 + place)
    return used


@kernel
def _take_two_steps(around: Surroundings, row: int, found: Description, used: int) -> int:
    """Add up where two steps lead, each to a mate or to a neighbour by content. Returns the first unused slot."""
    slots = found.slots
    slot_items = found.slot_items
    pairs = found.pairs
    their_mates = around.links.their_mates
    their_neighbors = around.links.their_neighbors
    their_shares = around.their_shares
    affinities = around.queries.values[row, NAMED_AFFINITY]
    total_affinity = max(affinities[:STEPS].sum(), np.float32(1e-30))
    for place, via in enumerate(around.first_steps[row]):
        if via < 0:
            continue
        if place < STEPS:
            share = affinities[place] / total_affinity
            to_mates = MATES_OF_MATES
            to_neighbors = NEIGHBORS_OF_MATES
            has_content = around.traits[around.queries.mates[row, place], RADIUS] < np.inf
        else:
            share = STEP_SHARES[place - STEPS]
            to_mates = MATES_OF_NEIGHBORS
            to_neighbors = NEIGHBORS_OF_NEIGHBORS
            has_content = True
        for second in range(their_mates.shape[1]):
            if their_mates[via, second] < 0:
                break
            slot, used = _meet(slots, slot_items, used, their_mates[via, second])
            pairs[slot, to_mates] += share * np.float32(1 / 255) * np.float32(their_shares[via, second])
        for second in range(their_neighbors.shape[1] if has_content else 0):
            slot, used = _meet(slots, slot_items, used, their_neighbors[via, second])
            pairs[slot, to_neighbors] += share * STEP_SHARES[second]
    return used


@kernel
def _note_content(around: Surroundings, row: int, found: Description) -> None:
    """Write the ranks and scores that the query's two lists give to the items that were met."""
    queries = around.queries
    slots = found.slots
    pairs = found.pairs
    tiny = np.float32(1e-30)
    content = queries.content[row]
    scores = queries.scores[row]
    length = _length(content)
    if length:
        last_score = scores[length - 1]
        per_score = np.float32(1) / (scores[0] - last_score + tiny)
        for place in range(length):
            slot = np.uint32(slots[np.uint32(content[place])])
            pairs[slot, CONTENT_RANK] = found.inverse_ranks[place]
            pairs[slot, LIKENESS] = (scores[place] - last_score) * per_score
    nearest = queries.nearest[row]
    distances = queries.distances[row]
    length = _length(nearest)
    if length:
        per_distance = np.float32(1) / (distances[length - 1] + tiny)
        for place in range(length):
            slot = np.uint32(slots[np.uint32(nearest[place])])
            pairs[slot, DISTANCE_RANK] = found.inverse_ranks[place]
            pairs[slot, NEARNESS] = max(np.float32(1) - distances[place] * per_distance, np.float32(0))


@kernel
def _note_traits(around: Surroundings, row: int, found: Description, count: int) -> None:
    signals = found.signals
    traits = around.traits
    own_traits = around.queries.traits[row]
    for column in range(count):
        other = found.candidates[column]
        for trait in range(LEARNED_TRAITS):
            signals[THEIRS + trait, column] = traits[other, trait]
    for trait in range(LEARNED_TRAITS):
        signals[OWN + trait, :count] = own_traits[trait]
    signals[BEST_AFFINITY, :count] = around.queries.values[row, AFFINITY, :10].mean()
    for trait in range(FIRST_ATTRIBUTE, traits.shape[1]):
        for column in range(count):
            gap = abs(own_traits[trait] - traits[found.candidates[column], trait])
            likeness = UNKNOWN_ATTRIBUTE if np.isnan(gap) else max(1 - gap, 0)
            signals[ATTRIBUTES + trait - FIRST_ATTRIBUTE, column] = likeness


@kernel
def _note_kinds(around: Surroundings, row: int, found: Description, count: int) -> None:
    signals = found.signals
    partners = around.partners[row, : _length(around.partners[row])]
    own_kind = around.queries.kinds[row]
    for place, partner in enumerate(partners):
        found.partner_places[partner] = 1 + place
    for column in range(count):
        kind = around.kinds[found.candidates[column]]
        place = found.partner_places[kind] - 1
        for value in range(PARTNER_VALUES):
            found.kind_values[column, value] = around.partner_values[row, max(place, 0), value] * (place >= 0)
        chance = found.kind_values[column, CHANCE]
        base_rate = found.kind_values[column, BASE_RATE]
        signals[SAME_KIND, column] = kind == own_kind and kind >= 0
        signals[KIND_CHANCE, column] = chance
        signals[KIND_LIFT, column] = chance / (base_rate + chance / MOST_LIFT + np.float32(1e-30))
    for partner in partners:
        found.partner_places[partner] = 0


@inlined_kernel
def in_whole_vectors(count: int) -> int:
    """Round a number of candidates up. A loop would spend longer on an odd remainder than on all its vectors."""
    return -(-count // VECTOR) * VECTOR


@inlined_kernel
def _meet(slots: Array, slot_items: Array, used: int, item: Any) -> tuple[Any, int]:
    """Return the item's slot, which may be new, and the first unused slot. It takes no branch."""
    index = np.uint32(item)
    is_new = slots[index] == 0
    slot_items[np.uint64(used)] = item
    slots[index] += is_new * used
    return np.uint32(slots[index]), used + is_new


@inlined_kernel
def _length(padded: Array) -> int:
    """Return the length of a list without the -1 at its end."""
    length = len(padded)
    while length and padded[length - 1] < 0:
        length -= 1
    return length


@kernel
def take_logs(signals: Array, count: int, logs: Array) -> None:
    """Write the natural logarithms of the first `count` columns. They are read off the floats' bits, to within 0.03."""
    bits = logs.view(np.int32)
    for signal in range(len(signals)):
        floor = FLOORS[min(signal, ATTRIBUTES)]
        for column in range(count):
            logs[signal, column] = signals[signal, column] + floor
        for column in range(count):
            logs[signal, column] = np.float32(bits[signal, column] - 0x3F7A7EFA) * np.float32(np.log(2) / 2**23)
