"""From each candidate's chance to a list, for the shelf that was asked for."""

from typing import NamedTuple

import numpy as np

from mtl.kernels.jit import kernel
from mtl.kernels.select import sort_smallest
from mtl.model import Array
from mtl.pins.mates import pair_lot
from mtl.pins.network import Network, corrections
from mtl.pins.signals import (
    CANDIDATES,
    CONTENT,
    CONTENT_PRIOR,
    LIKENESS,
    MATE,
    OWN,
    POPULARITY,
    PRIOR,
    SIGNALS,
    THEIRS,
    USERS,
    Surroundings,
    describe,
    new_space,
    take_logs,
)

TOP, CLOSEST = 10, 5
HEAD, TAIL = 1 / 3, 0.35  # shares of all pins, counted from the most pinned item: best-sellers, and the others


class Shelf(NamedTuple):
    best_sellers: float  # the log of what their chances are divided by
    popularity: float  # the power of 1 + its pins over the usual that any chance is divided by
    lift: float  # if not 0, the list is by content, whose scores the best chance raises by this share
    closest: float  # over 1 + an item's users: the places in its first ten that its CLOSEST by content keep
    unproven: int  # the most best-sellers in the first ten that neither content nor a proven pair explains


SHELVES = {
    "related": Shelf(0.65, 0.05, 0.0, 18.0, 8),
    "similar": Shelf(0.7, 0.5, 1.0, 0.0, TOP),
    "together": Shelf(0.0, 0.0, 0.0, 0.0, TOP),
}


def popularity_marks(weights: Array) -> list[float]:
    """The popularity at which the tail ends and the best-sellers start, and half of that at the median pin."""
    descending = np.sort(weights)[::-1].astype(np.float64)
    places = np.searchsorted(descending.cumsum(), descending.sum() * np.array([TAIL, HEAD, 0.5]))
    return (descending[places] * [1, 1, 0.5]).tolist()


@kernel
def rank(around: Surroundings, network: Network, trust: float, shelf: Shelf, marks: Array) -> tuple[Array, Array]:
    """Lists as long as those of the queries. Where candidates run out, the rest of the content list follows."""
    count, length = around.queries.content.shape
    neighbors, scores = np.empty((count, length), np.int32), np.empty((count, length), np.float32)
    space, is_listed = new_space(around), np.zeros(len(around.lots), np.bool_)
    candidates, signals, keys, ties = space.candidates, space.signals, space.keys, space.ties
    queries, lots, names = around.queries, around.lots, around.names
    logs = np.empty((SIGNALS, CANDIDATES), np.float32)
    inner, learned = np.empty(CANDIDATES, np.float32), np.zeros(CANDIDATES, np.float32)
    discounts = np.full(len(around.lots), np.nan, np.float32)
    for row in range(count):
        size, kept = describe(around, row, space), 0
        own_lot = lots[queries.items[row]] if queries.items[row] >= 0 else np.uint32(0)
        if trust:
            take_logs(signals, size, logs)
            corrections(network, logs, size, inner, learned)
        for column in range(size):
            item, by_content = candidates[column], signals[CONTENT, column]
            if by_content == 0 and (shelf.lift or not (trust or signals[PRIOR, column])):
                continue
            if np.isnan(discounts[item]):
                discounts[item] = _discount(signals[THEIRS + POPULARITY, column], shelf, marks) ** trust
            odds = (signals[PRIOR, column] + np.float32(1e-5)) * np.exp(np.float32(trust) * learned[column])
            keys[kept], ties[kept] = -odds / (1 + odds) * discounts[item], pair_lot(own_lot, lots[item]) << 32 | column
            kept += 1
        if shelf.lift and kept:
            best = keys[:kept].min() - 1e-30
            for place in range(kept):
                column = ties[place] & 0xFFFFFFFF
                likeness = max(signals[LIKENESS, column], 1e-3 * signals[CONTENT, column])
                keys[place] = -likeness * (1 + shelf.lift * keys[place] / best) / (1 + shelf.lift)
        sort_smallest(keys, ties, kept, kept, space.sorting)
        _limit_best_sellers(keys[:kept], ties, signals, marks[0], shelf.unproven if trust else TOP)
        closest = min(round(shelf.closest / (1 + queries.traits[row, USERS])), CLOSEST)
        _keep_closest(keys[:kept], ties, signals, closest)

        kept = min(kept, length)
        for place in range(kept):
            neighbors[row, place], scores[row, place] = candidates[ties[place] & 0xFFFFFFFF], -keys[place]
            is_listed[neighbors[row, place]] = True
        last, filled = scores[row, kept - 1] if kept else 0.0, kept
        for item in queries.content[row]:
            if item >= 0 and filled < length and not is_listed[item]:
                neighbors[row, filled], scores[row, filled] = item, last * kept / (filled + 1)
                filled += 1
        neighbors[row, filled:] = -1
        scores[row, filled:] = np.nan
        for place in range(filled):
            is_listed[neighbors[row, place]] = False
            neighbors[row, place] = names[neighbors[row, place]]
    return neighbors, scores


@kernel
def _discount(pins: float, shelf: Shelf, marks: Array) -> float:
    tail, head, usual = marks[0], marks[1], marks[2] + 1e-9
    fame = min(max((pins - tail) / (head - tail + 1e-9), 0), 1)
    return np.exp(-shelf.best_sellers * fame) * (1 + pins / usual) ** -shelf.popularity


@kernel
def _limit_best_sellers(keys: Array, ties: Array, signals: Array, tail: float, allowed: int) -> None:
    """Fill the first ten, passing over unexplained best-sellers once `allowed` of them are in."""
    taken = 0
    for place in range(len(keys)):
        tie = ties[place]
        column = tie & 0xFFFFFFFF
        if signals[THEIRS + POPULARITY, column] > tail and signals[PRIOR, column] < CONTENT_PRIOR / (TOP + 0.5):
            allowed -= 1
            if allowed < 0:
                continue
        _move_up(keys, ties, place, taken)
        taken += 1
        if taken == TOP:
            break


@kernel
def _move_up(keys: Array, ties: Array, place: int, latest: int) -> None:
    """It takes the score of the one that it displaces, so that scores still descend."""
    tie = ties[place]
    for later in range(place, latest, -1):
        keys[later], ties[later] = keys[later - 1], ties[later - 1]
    ties[min(place, latest)] = tie


@kernel
def _keep_closest(keys: Array, ties: Array, signals: Array, wanted: int) -> None:
    """Spread the best `wanted` of the closest by content over the first ten, so that popularity cannot fill them.

    A mate that is about as rare as the query needs no such help, and stands for one of them.
    """
    for place in range(min(TOP, len(keys))):
        column = ties[place] & 0xFFFFFFFF
        is_rare = signals[THEIRS + POPULARITY, column] <= signals[OWN + POPULARITY, column] + 2
        wanted -= signals[MATE, column] > 0 and is_rare and signals[CONTENT, column] * (CLOSEST + 0.5) < 1
    kept = 0
    for place in range(len(keys)):
        if kept < wanted and signals[CONTENT, ties[place] & 0xFFFFFFFF] * (CLOSEST + 0.5) > 1:
            _move_up(keys, ties, place, (2 * kept + 1) * TOP // (2 * wanted))
            kept += 1
