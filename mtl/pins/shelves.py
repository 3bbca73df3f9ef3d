"""The three shelves: which candidates each considers, and how it scores them. docs/pins.md gives the reasons.

Each score function returns queries x candidates. A candidate with a score of 0 is not listed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mtl.model import Array
from mtl.pins.candidates import Candidates, places_within_kinds
from mtl.pins.partners import OVER_BASE_RATE
from mtl.pins.surroundings import Quotas
from mtl.pins.votes import TOP

TINY = np.float32(1e-20)
MARGIN = 1.2  # times the base rate: a chance is an estimate, and a staple's error would outweigh a true pair
FAME_COST = 0.75  # the most popular candidates' scores are divided by 1 + this

# `related`
FLAT_PLACE = 4 * TOP  # chances are flat where they are nearly as high at this place as at the tenth
FLAT_POWER = 8
NOISE = 0.1  # of the base rate of a popular item
FLAT_BONUS = 100  # on flat chances, the closest item by content is favoured by 1 + this


# `together`
KIND_SHARE = 0.3  # what the excess chance of a whole kind counts, for the item that stands for it
DOUBT = 0.5  # more standard errors by which a partner kind must exceed its base rate
REPEAT_COST = 9  # an item's score is divided by 1 + this for each better one of its kind

# `similar`
KIND_LIKENESS = 0.3  # what being of the same kind adds to likeness. Being the closest by content adds 2
OTHER_CATEGORY = 0.1  # the factor for an item of another category
FEW_USERS = 5  # differences in sales below this say little
SWITCHER_WEIGHT = 10  # a user who pinned both counts as so many who pinned the candidate


@dataclass(frozen=True)
class Setting:
    """What scores depend on, beside the candidates."""

    popularity: float  # from -1 for fewer best-sellers to 1 for more
    trust: float
    typical_users: float  # see `traits.typical_users`
    kind_count: int
    has_categories: bool

    @property
    def strictness(self) -> float:
        """How much popularity counts against a candidate. Where nothing was learned, chances do not hold it."""
        return (1 - self.popularity) * self.trust


def beyond_popularity(found: Candidates, setting: Setting, margin: float) -> Array:
    """Return how far each chance exceeds `margin` times the base rate, with an edge for rarer candidates."""
    excess = np.maximum(found.chances - setting.strictness * margin * found.base_rates, 0)
    squared_users = np.square(found.recent_users)
    fame = squared_users / (squared_users + np.float32(setting.typical_users**2) + TINY)
    return excess / (1 + setting.strictness * FAME_COST * fame)


def related_scores(found: Candidates, setting: Setting) -> Array:
    """Score what the same people want. Content counts for more where pins are scarce, or tell no one apart."""
    ordered = np.sort(found.chances, axis=1)
    flatness = (ordered[:, -FLAT_PLACE, None] / (ordered[:, -TOP, None] + TINY)) ** FLAT_POWER
    scarcity = 1 / (1 + found.shared_users.max(axis=1, keepdims=True))
    content_bonus = FLAT_BONUS * flatness + scarcity
    scores = beyond_popularity(found, setting, MARGIN) * (1 + content_bonus * found.likeness)
    # An excess far below the base rate of a popular item is mostly noise, and must not displace the closest items.
    all_users = found.recent_users.sum(axis=1, keepdims=True)
    base_rate_per_user = found.base_rates.sum(axis=1, keepdims=True) / (all_users + 1)
    noise = NOISE * setting.trust * setting.typical_users * base_rate_per_user
    scores += noise * found.likeness * (found.items >= 0)
    scores = np.minimum(scores / (1 + content_bonus), 1)  # so that lists with and without a bonus can be compared

    # An item with neither content nor mates gets the best-sellers of its category.
    is_unknown = ~(found.content_ranks.any(axis=1) | found.shared_users.any(axis=1))
    if is_unknown.any():
        sales = found.recent_users[is_unknown] * found.is_same_kind[is_unknown]
        scores[is_unknown] = sales / (sales.sum(axis=1, keepdims=True) + TINY)
    return scores


def together_scores(found: Candidates, setting: Setting) -> Array:
    """Score complements: the best item of each other kind, by its own excess chance and by its kind's."""
    otherness = ((found.items >= 0) & ~found.is_same_kind).astype(np.float32)
    if not setting.has_categories:  # clusters may split a kind, so whatever is close by content counts for less
        otherness *= np.square(1 - found.nearness)
    # A kind that only a few users brought is no reason to list an item that none of the query's own users pinned.
    is_doubtful = found.kind_chances - DOUBT * found.kind_errors < found.kind_base_rates
    otherness *= ~is_doubtful | (found.shared_users > 0)
    item_scores = beyond_popularity(found, setting, OVER_BASE_RATE) * otherness
    over_base_rate = OVER_BASE_RATE * (1 - setting.popularity)
    kind_scores = np.maximum(found.kind_chances - over_base_rate * found.kind_base_rates, 0) * otherness

    # Where no item of a partner kind stands out, the one that sells best stands for it.
    standings = item_scores + TINY * (kind_scores > 0) * found.recent_users
    places = places_within_kinds(found.kinds, standings, setting.kind_count)
    scores = item_scores + KIND_SHARE * kind_scores * ((places == 0) & (standings > 0))
    return scores / (1 + REPEAT_COST * places.astype(np.float32))


def similar_scores(found: Candidates, setting: Setting) -> Array:
    """Score substitutes: what is alike and of the same kind, by the chance that the item's users turn to it."""
    likeness = found.nearness + found.likeness + np.float32(KIND_LIKENESS) * found.is_same_kind
    scores = likeness * (found.items >= 0) * found.chances**setting.trust
    if setting.has_categories:
        scores[~found.is_same_kind] *= OTHER_CATEGORY
    if setting.trust < 1:  # sales stand in for the chance, as far as that was not learned
        sales = FEW_USERS + found.recent_users + SWITCHER_WEIGHT * found.shared_users
        scores *= sales ** ((1 - setting.trust) / 2)
    if setting.popularity:
        scores *= (FEW_USERS + found.recent_users) ** (setting.popularity / 2)
    return scores / (scores.max(axis=1, keepdims=True) + TINY)


@dataclass(frozen=True)
class Shelf:
    score: Callable[[Candidates, Setting], Array]
    quotas: Quotas
    learns_within_kinds: bool  # whether its boards are all that a user pinned of one kind
    is_projected: bool  # whether its content goes through the default projection
    ends_with_content: bool  # whether the rest of the content list follows its candidates


BOARD_MATES = Quotas(
    by_content=48,
    by_distance=32,
    by_steps=48,
    own_best_sellers=8,
    partners=16,
    partners_best_sellers=3,
)
SUBSTITUTES = Quotas(
    by_content=48,
    by_distance=200,
    by_steps=0,
    own_best_sellers=16,
    partners=0,
    partners_best_sellers=0,
)
SHELVES = {
    "related": Shelf(
        related_scores,
        BOARD_MATES,
        learns_within_kinds=False,
        is_projected=True,
        ends_with_content=True,
    ),
    "together": Shelf(
        together_scores,
        BOARD_MATES,
        learns_within_kinds=False,
        is_projected=False,
        ends_with_content=False,
    ),
    "similar": Shelf(
        similar_scores,
        SUBSTITUTES,
        learns_within_kinds=True,
        is_projected=False,
        ends_with_content=True,
    ),
}
