"""What the ranking knows of each item on its own: how popular it is, where it lies, and its attributes."""

import numpy as np

from mtl.model import Array, Attributes, Order, Table
from mtl.pins import votes
from mtl.runtime.halo import gather

STEPS = 16  # a step by content goes to so many neighbours, and a first step by pins to so many mates
STEP_SHARES = 1 / np.arange(3, 3 + STEPS, dtype=np.float32)
STEP_SHARES /= STEP_SHARES.sum()
RADIUS_PLACE = 20
POPULAR_SHARE = 1 / 3

# Columns of the table of traits. The first four are sums of the votes of named users: guests make no item popular.
USERS, SMALL_BOARDS, HISTORIES, RECENT_USERS = range(4)
NEARBY_USERS = 4  # those of its neighbours by content
RADIUS = 5  # the distance to its neighbour at RADIUS_PLACE, which is infinite for an item without content
LEARNED_TRAITS = 6  # those so far are signals of the network
BASE_RATE = 6  # the chance that it is on a board, whatever else is on it
FIRST_ATTRIBUTE = 7  # a column follows for each attribute
_FROM_SUMS = [votes.WEIGHT, votes.ON_SMALL_BOARDS, votes.IN_HISTORIES, votes.RECENT]


def traits_of(named_sums: Array, base_rates: Array, nearest: Array, distances: Array, others: Table) -> Array:
    """Return items x FIRST_ATTRIBUTE traits.

    `nearest` and `distances` are the items' initial lists without themselves. `others` has a row for every item of the
    collection, which starts with its users.
    """
    traits = np.zeros((len(named_sums), FIRST_ATTRIBUTE), np.float32)
    traits[:, :NEARBY_USERS] = named_sums[:, _FROM_SUMS]
    [theirs], local = gather([others], np.maximum(nearest[:, :STEPS], 0))
    logs = np.log1p(theirs[local, USERS]) * np.isfinite(distances[:, :STEPS])
    traits[:, NEARBY_USERS] = np.expm1((logs * STEP_SHARES[: logs.shape[1]]).sum(axis=1))
    traits[:, RADIUS] = distances[:, :RADIUS_PLACE].max(axis=1, initial=0)
    traits[:, BASE_RATE] = base_rates
    return traits


def typical_users(recent_users: Array) -> float:
    """Return the popularity above which items together hold `POPULAR_SHARE` of all votes."""
    descending = np.sort(recent_users)[::-1].astype(np.float64)
    return float(descending[np.searchsorted(descending.cumsum(), POPULAR_SHARE * descending.sum())])


def comparable(attributes: Attributes, order: Order) -> Array:
    """Return items x attributes by stored position, so that 1 - |a - b| says how alike two values are.

    A number becomes its quantile, which neither its unit nor an outlier moves. Words stay whole numbers.
    """
    values = attributes.values[:][order.rows[:]]
    for column in np.flatnonzero(attributes.is_number):
        is_given = ~np.isnan(values[:, column])
        _, places, counts = np.unique(values[is_given, column], return_inverse=True, return_counts=True)
        quantiles = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
        values[is_given, column] = quantiles[places]
    return values
