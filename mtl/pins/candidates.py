"""Gives each candidate its chance, and turns the scores that a shelf makes of that into lists."""

from typing import NamedTuple

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.select import new_scratch, sort_smallest
from mtl.model import Array
from mtl.pins import partners, signals
from mtl.pins.network import Network, corrections
from mtl.pins.signals import Description, describe, in_whole_vectors, new_description, take_logs
from mtl.pins.surroundings import Surroundings
from mtl.pins.traits import BASE_RATE, RECENT_USERS


class Candidates(NamedTuple):
    """Arrays of queries x candidates. `items` are local numbers, padded with -1, and the others are padded with 0."""

    items: Array
    chances: Array  # that the candidate is on the query's next board
    base_rates: Array  # that it is on any board
    kinds: Array
    is_same_kind: Array
    kind_chances: Array  # the same two for its kind, if that is a partner of the query's kind
    kind_base_rates: Array
    kind_errors: Array  # the standard error of that chance
    content_ranks: Array  # 1 / its rank by content, or 0
    likeness: Array
    nearness: Array
    recent_users: Array
    shared_users: Array


@kernel
def assess(around: Surroundings, first_row: int, last_row: int, network: Network, trust: float) -> Candidates:
    """Return the candidates of a range of queries. `trust` scales what the network adds to the prior."""
    found = new_description(around)
    width = len(found.candidates)
    result = _no_candidates(last_row - first_row, width)
    logs = np.empty_like(found.signals)
    inner = np.empty(width, np.float32)
    learned = np.zeros(width, np.float32)
    for row in range(last_row - first_row):
        count = describe(around, first_row + row, found)
        if trust:
            take_logs(found.signals, in_whole_vectors(count), logs)
            corrections(network, logs, in_whole_vectors(count), inner, learned)
        for column in range(count):
            prior = found.signals[signals.PRIOR, column]
            if trust:
                prior += signals.FLOORS[signals.PRIOR]
            odds = prior * np.exp(np.float32(trust) * learned[column])
            result.chances[row, column] = odds / (1 + odds)
        _copy_facts(around, found, count, result, row)
    return result


@kernel
def _no_candidates(rows: int, width: int) -> Candidates:
    shape = rows, width
    return Candidates(
        items=np.full(shape, -1, np.int32),
        chances=np.zeros(shape, np.float32),
        base_rates=np.zeros(shape, np.float32),
        kinds=np.zeros(shape, np.int32),
        is_same_kind=np.zeros(shape, np.bool_),
        kind_chances=np.zeros(shape, np.float32),
        kind_base_rates=np.zeros(shape, np.float32),
        kind_errors=np.zeros(shape, np.float32),
        content_ranks=np.zeros(shape, np.float32),
        likeness=np.zeros(shape, np.float32),
        nearness=np.zeros(shape, np.float32),
        recent_users=np.zeros(shape, np.float32),
        shared_users=np.zeros(shape, np.float32),
    )


@kernel
def _copy_facts(around: Surroundings, found: Description, count: int, result: Candidates, row: int) -> None:
    for column in range(count):
        item = found.candidates[column]
        result.items[row, column] = item
        result.base_rates[row, column] = around.traits[item, BASE_RATE]
        result.recent_users[row, column] = around.traits[item, RECENT_USERS]
        result.kinds[row, column] = around.kinds[item]
        result.is_same_kind[row, column] = found.signals[signals.SAME_KIND, column] > 0
        result.kind_chances[row, column] = found.kind_values[column, partners.CHANCE]
        result.kind_base_rates[row, column] = found.kind_values[column, partners.BASE_RATE]
        result.kind_errors[row, column] = found.kind_values[column, partners.ERROR]
        result.content_ranks[row, column] = found.signals[signals.CONTENT_RANK, column]
        result.likeness[row, column] = found.signals[signals.LIKENESS, column]
        result.nearness[row, column] = found.signals[signals.NEARNESS, column]
        result.shared_users[row, column] = found.signals[signals.SHARED_USERS, column]


@kernel
def places_within_kinds(kinds: Array, scores: Array, kind_count: int) -> Array:
    """Return how many candidates of its own kind each one has ahead of it, among those with a score above 0."""
    width = scores.shape[1]
    places = np.zeros(scores.shape, np.int32)
    ahead = np.zeros(kind_count + 1, np.int32)  # the last is for items without a kind, and stays 0
    keys = np.empty(width)
    columns = np.empty(width, np.int64)
    scratch = new_scratch(width)
    for row in range(len(scores)):
        kept = _sort_by_score(scores[row], width, keys, columns, scratch)
        for column in columns[:kept]:
            kind = kinds[row, column]
            places[row, column] = ahead[kind]
            ahead[kind] += kind >= 0
        for column in columns[:kept]:
            ahead[kinds[row, column]] = 0
    return places


@kernel
def make_lists(items: Array, scores: Array, spare: Array, positions: Array, length: int) -> tuple[Array, Array]:
    """Return lists of stored positions and their scores, padded with -1 and NaN.

    A list holds the `items` with a score above 0, and then what it lacks of its row of `spare`.
    """
    neighbors = np.full((len(items), length), -1, np.int32)
    list_scores = np.full((len(items), length), np.nan, np.float32)
    is_listed = np.zeros(len(positions), np.bool_)
    keys = np.empty(items.shape[1])
    columns = np.empty(items.shape[1], np.int64)
    scratch = new_scratch(items.shape[1])
    for row in range(len(items)):
        scored = _sort_by_score(scores[row], length, keys, columns, scratch)
        for place in range(scored):
            neighbors[row, place] = items[row, columns[place]]
            list_scores[row, place] = -keys[place]
            is_listed[neighbors[row, place]] = True
        last_score = list_scores[row, scored - 1] if scored else 0.0
        filled = scored
        for item in spare[row]:
            if filled < length and item >= 0 and not is_listed[item]:
                neighbors[row, filled] = item
                list_scores[row, filled] = last_score * scored / (filled + 1)
                filled += 1
        for place in range(filled):
            is_listed[neighbors[row, place]] = False
            neighbors[row, place] = positions[neighbors[row, place]]
    return neighbors, list_scores


@kernel
def _sort_by_score(scores: Array, most: int, keys: Array, columns: Array, scratch: Array) -> int:
    """Put the best columns with a score above 0 first in `columns`, and return how many there are, up to `most`."""
    kept = 0
    for column in range(len(scores)):
        keys[kept] = -scores[column]
        columns[kept] = column
        kept += scores[column] > 0
    sort_smallest(keys, columns, kept, most, scratch)
    return min(kept, most)
