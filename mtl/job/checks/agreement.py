"""Whether today's boards agree with what the live version's pins taught.

A board that the live pins hold as it is says nothing new, and is set aside. Each pair on the other boards is put into a
class, by how often the live pins have it and by how far that exceeds what popularity explains. The classes' counts
are then fitted as a mixture of three known sources:

- repeated: live pairs seen again, on a board that has gained or lost an item;
- fresh: new boards of the usual kind. A live board stands in for one, when it is left out of what was taught;
- chance: today's pairs with their second items shuffled.

The boards are resampled, so that pins which are too few or too aimless to tell fresh from chance prove nothing.
"""

from typing import NamedTuple

import numpy as np

from mtl.job.checks.pairs import Pairs, PairSample
from mtl.model import Array

COUNT_EDGES = np.array([1, 2, 3, 6])  # of the live boards that hold a pair
LIFT_EDGES = np.array([0.25, 1, 2, 4, 8, 32])  # of its weight there, over what popularity explains
CLASSES = (len(COUNT_EDGES) + 1) * (len(LIFT_EDGES) + 1)
POPULARITY_EDGES = 2 ** np.arange(12)  # of an item's live pins
GROUPS = 64  # of boards, which are resampled
DRAWS = 100
FEW_BOARDS = 100  # fewer may all be a few customers' orders
LEAST_REPEATED = 0.2  # a smaller share cannot be told from fresh pairs that happen to have been seen before
MOST_BY_CHANCE = 0.15  # of the pairs on new boards, however few: the ranking leans on the newest pins
MOST_OF_NEW = 0.75  # and of those that are not repeated. A new season brings some strange pairs
MOST_UNSEEN = 0.3  # of all pairs, beyond the share that is on live boards without a twin
CLEAR = 3  # standard errors by which fresh pairs must have more lift than chance ones
LEAST_SURE = 0.95  # of the draws


class Noise(NamedTuple):
    """Pairs that only chance explains."""

    share: float  # of those on today's new boards
    anchors: Array  # the items that show it best come first


class Lessons:
    """What the live pairs say of any pair."""

    def __init__(self, pairs: Pairs, items: int) -> None:
        self.keys, which, self.counts = np.unique(pairs.keys, return_inverse=True, return_counts=True)
        self.weights = np.bincount(which, pairs.weight)
        self.anchor_weights = np.bincount(pairs.anchor, pairs.weight, items)
        self.popularity = np.bincount(pairs.other, pairs.weight, items) / pairs.weight.sum()

    def classes(self, pairs: Pairs, left_out: bool = False) -> Array:
        """Return each pair's class, which is 0 if it was never seen. With `left_out`, a live pair forgets itself."""
        keys = pairs.keys
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        counts = np.where(self.keys[places] == keys, self.counts[places] - left_out, 0)
        own_weight = left_out * pairs.weight
        expected = (self.anchor_weights[pairs.anchor] - own_weight) * self.popularity[pairs.other]
        lifts = np.divide(self.weights[places] - own_weight, expected, out=np.zeros(len(keys)), where=counts > 0)
        return np.digitize(counts, COUNT_EDGES) * (len(LIFT_EDGES) + 1) + np.digitize(lifts, LIFT_EDGES)


def noise_in(sample: PairSample) -> Noise | None:
    """Return what shows that today's pins are scrambled, or None if nothing does beyond doubt."""
    old = sample.old
    pin_counts = sample.old_pins
    known = sample.new.only((pin_counts[sample.new.anchor] > 0) & (pin_counts[sample.new.other] > 0))
    today = known.only(~np.isin(known.content, old.content))
    if min(_board_count(old), _board_count(today)) < FEW_BOARDS:
        return None
    lessons = Lessons(old, len(pin_counts))
    is_unique = ~_has_twin(old)
    unseen = np.bincount(today.anchor, today.weight * (lessons.classes(today) == 0))
    strangest = np.argsort(-unseen, kind="stable")

    # Where nearly all live boards have a twin, few can stand in. But then few of today's pairs should be unseen.
    surplus = unseen.sum() / known.weight.sum() - old.weight[is_unique].sum() / old.weight.sum()
    if surplus > MOST_UNSEEN:
        return Noise(float(unseen.sum() / today.weight.sum()), strangest)

    # The stand-ins meet the same conditions as today's pairs, once their own board is left out.
    stand_ins = old.only((pin_counts[old.anchor] > 1) & (pin_counts[old.other] > 1) & is_unique)
    if _board_count(stand_ins) < FEW_BOARDS:
        return None
    of_repeated, _, of_chance = _mixtures(lessons, old, stand_ins, today, pin_counts).T
    is_noise = (of_chance > MOST_BY_CHANCE) & (of_chance > MOST_OF_NEW * (1 - of_repeated))
    return Noise(float(of_chance.mean()), strangest) if is_noise.mean() >= LEAST_SURE else None


def _mixtures(lessons: Lessons, old: Pairs, stand_ins: Pairs, today: Pairs, pin_counts: Array) -> Array:
    """Return draws x 3: the shares of repeated, fresh and chance pairs, or zeros if the live pins taught nothing."""
    rng = np.random.default_rng(0)
    shuffled = today._replace(other=rng.choice(today.other, len(today.other), p=today.weight / today.weight.sum()))
    today_draws, live_draws = rng.exponential(size=(2, DRAWS, GROUPS))
    matched_weights = _matched(stand_ins, today, pin_counts)
    observed = _shares(today_draws, today, lessons.classes(today), today.weight)
    repeated = _shares(live_draws, old, lessons.classes(old), old.weight)
    fresh = _shares(live_draws, stand_ins, lessons.classes(stand_ins, left_out=True), matched_weights)
    chance = _shares(today_draws, shuffled, lessons.classes(shuffled), shuffled.weight)

    lift_of_class = np.arange(CLASSES) % (len(LIFT_EDGES) + 1)
    fresh_lifts = fresh @ lift_of_class
    chance_lifts = chance @ lift_of_class
    # Where today has fewer boards than stand in for them, it would show the same lesson less clearly.
    fresh_variance = fresh_lifts.var() * max(1, _board_count(stand_ins) / _board_count(today))
    error = np.sqrt(fresh_variance + chance_lifts.var())
    if fresh_lifts.mean() - chance_lifts.mean() <= CLEAR * error:
        return np.zeros((DRAWS, 3))
    return np.array(list(map(_fit, observed, repeated, fresh, chance)))


def _board_count(pairs: Pairs) -> int:
    return len(np.unique(pairs.board))


def _has_twin(pairs: Pairs) -> Array:
    """Say for each pair whether another board has the same items as its own."""
    firsts = np.unique(pairs.board, return_index=True)[1]
    contents, copies = np.unique(pairs.content[firsts], return_counts=True)
    return np.isin(pairs.content, contents[copies > 1])


def _matched(stand_ins: Pairs, today: Pairs, pin_counts: Array) -> Array:
    """Weigh the stand-ins so that their items are as well known as today's. What sells changes with the season."""
    levels = len(POPULARITY_EDGES) + 1

    def strata(pairs: Pairs, left_out: int) -> Array:
        level = np.digitize(pin_counts - left_out, POPULARITY_EDGES)
        return level[pairs.anchor] * levels + level[pairs.other]

    own_strata = strata(stand_ins, left_out=1)
    wanted = np.bincount(strata(today, left_out=0), today.weight, levels**2)
    held = np.bincount(own_strata, stand_ins.weight, levels**2)
    return stand_ins.weight * wanted[own_strata] / held[own_strata]


def _shares(draws: Array, pairs: Pairs, classes: Array, weights: Array) -> Array:
    """Return draws x classes: each class's share of the weights, where a draw gives each group of boards a factor."""
    cells = pairs.content % GROUPS * CLASSES + classes
    sums = draws @ np.bincount(cells, weights, GROUPS * CLASSES).reshape(GROUPS, CLASSES)
    return sums / np.maximum(sums.sum(axis=1, keepdims=True), np.finfo(float).tiny)


def _fit(observed: Array, repeated: Array, fresh: Array, chance: Array) -> Array:
    """Return the shares of the three sources that best explain the observed share of each class."""
    from scipy.optimize import nnls

    errors = np.sqrt(observed + fresh + chance + 1e-3)  # a rare class is known more exactly
    sources = np.column_stack([repeated, fresh, chance]) / errors[:, None]
    mixture = nnls(sources, observed / errors)[0]
    if mixture[0] < LEAST_REPEATED:
        mixture = np.append(0, nnls(sources[:, 1:], observed / errors)[0])
    return mixture / mixture.sum()
