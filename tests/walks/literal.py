"""docs/recipe.md as slow, dense code in float64, for features that have no copies or placeholders."""

import numpy as np
from scipy.spatial.distance import cdist

from mtl.walks.recipe import (
    DOUBLINGS,
    FARTHEST,
    GROUP_EDGES,
    GROUP_WIDTH,
    LEADER_PLACES,
    NEAR,
    ONWARD,
    RECIPE,
    SPARE,
    STEP,
    WEAKEST,
    WHOLE,
)
from mtl.walks.sparse_rows import pack, unpack


def ranks(keys):
    """The place of each entry in its row, smallest first."""
    return keys.argsort(axis=1, kind="stable").argsort(axis=1)


def stored(matrix):
    """Tables keep 8 binary digits, and the order that the entries had before."""
    return unpack(pack(matrix)) + 1e-9 * matrix


def heaviest(matrix, width):
    return matrix * (ranks(-matrix) < width)


def thinned(matrix, width, whole, step=STEP):
    """The heaviest entries as they are; of the rest, the first of each few takes the weight of them all."""
    result, order = np.zeros_like(matrix), (-matrix).argsort(axis=1, kind="stable")
    for place in range(min(width, len(matrix))):
        taker = place if place < whole else place - (place - whole) % step
        result[range(len(matrix)), order[:, taker]] += matrix[range(len(matrix)), order[:, place]]
    return result


def with_loops(edges):
    np.fill_diagonal(edges, 0)
    np.fill_diagonal(edges, edges.max(axis=1))
    return stored(edges), edges.sum(axis=1)


def cosines(matrix, power):
    unit = stored(matrix**power / np.linalg.norm(matrix**power, axis=1, keepdims=True))
    return unit @ unit.T, unit


def two_steps(edges, totals, width):
    scales = totals**-RECIPE.damping
    return heaviest(scales[:, None] * edges * scales**2 @ edges, width) * scales


def damped(walks, times=1):
    return walks / walks.sum(axis=1, keepdims=True) ** (times * RECIPE.damping)


def automatic_k(ordered):
    dimension = np.log(64 / 8) / np.median(np.log(ordered[:, 64] / ordered[:, 8]))
    k = min(RECIPE.edges_per_dimension * dimension, len(ordered) / RECIPE.items_per_edge)
    return round(np.clip(k, RECIPE.fewest_edges, RECIPE.most_edges))


def long_walks(edges, totals):
    """The ends of 4 steps and of 16, their number, and the arrivals of 32."""
    width = RECIPE.walk_width
    walks = {2: damped(two_steps(edges, totals, width))}
    for steps in (2, 4, 8):
        shorter = stored(walks[steps])
        walks[2 * steps] = damped(heaviest(thinned(shorter, width, WHOLE) @ shorter, width))
    ends = cosines(walks[16], RECIPE.walk_power)[1]
    return walks[4], ends, width, thinned(ends, width, 0, 2 * STEP) @ ends


def long_walks_by_groups(edges, totals, chosen):
    """`chosen` is the place of each edge among its item's."""
    scales, width, is_early = totals**-RECIPE.damping, GROUP_WIDTH, chosen < LEADER_PLACES
    first = scales[:, None] * edges * scales**2
    two = stored(damped(heaviest(first * (chosen < WHOLE) @ edges, width) * scales))
    leaders = np.unique((totals * is_early).argmax(axis=1))
    membership = np.eye(len(leaders))[chosen[:, leaders].argmin(axis=1)]
    start = stored(damped(heaviest(first @ stored(heaviest(edges * scales @ membership, GROUP_EDGES)), width)))
    between = start[leaders]
    for _ in range(DOUBLINGS):
        between = stored(damped(heaviest(between @ between, width), 2))
    ends = cosines(heaviest(heaviest(start, WHOLE) @ between, width), RECIPE.walk_power)[1]
    return heaviest(two, WHOLE) @ two, ends, width, heaviest(ends, ONWARD) @ cosines(two, RECIPE.walk_power)[1][leaders]


def scores(points, size=200, k=None, cosine=False, grouped=False):
    """The score of every pair; -1 where the second is no candidate for the first."""
    if cosine:
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
    distances = cdist(points, points)
    places, ordered = np.minimum(ranks(distances), size), np.sort(distances)
    k = k or automatic_k(ordered)
    narrow = RECIPE.radius_places + k // 4

    radii = ordered[:, : RECIPE.radius_places].mean(axis=1)
    relative = 2 * distances / (radii[:, None] + radii)
    near = ranks(np.where(places < min(2 * NEAR, size), relative, np.inf))
    gaussian = np.exp(RECIPE.sharpness * (1 - np.minimum(relative, FARTHEST) ** 2))
    affinities, totals = with_loops(gaussian / np.sqrt((1 + places) * (1 + places.T)) * (near < NEAR))

    profiles = two_steps(affinities * (near < narrow), totals, narrow)
    correlations = cosines(profiles, RECIPE.profile_power)[0]
    chosen = ranks(np.where(near < NEAR, -correlations + 1e-12 * near - np.eye(len(near)), np.inf))
    mutual = np.exp(-RECIPE.decay / k * (chosen + np.where(k > chosen.T, chosen.T, 2 * k)))
    strengths = np.maximum(correlations, WEAKEST) ** RECIPE.correlation_power * affinities**RECIPE.affinity_power
    edges, totals = with_loops(stored(strengths) * mutual * (chosen < k))

    four, ends, width, arrivals = long_walks_by_groups(edges, totals, chosen) if grouped else long_walks(edges, totals)
    arrivals = heaviest(arrivals, size + SPARE)
    compared = (
        RECIPE.profiles * correlations
        + RECIPE.short_walks * cosines(heaviest(four, narrow), RECIPE.walk_power)[0]
        + RECIPE.long_walks * ends @ heaviest(ends, width // 2).T
    )
    total = compared * ((arrivals > 0) | (places < narrow))
    total += RECIPE.arrivals * arrivals / arrivals.max(axis=1, keepdims=True)
    total += RECIPE.affinities * affinities / affinities.max(axis=1, keepdims=True)
    if cosine:
        nearness = np.maximum(1 - (distances / ordered[:, size - 1, None]) ** 2, 0)
        total += RECIPE.plain_cosine * (nearness - total)
    np.fill_diagonal(total, 1)
    return np.where((arrivals > 0) | (places < size), total, -1)
