"""Every constant of fusion. docs/recipe.md explains them."""

# The weights
NEAR, FAR = 8, 32  # the places between which the growth of distances is measured
MISS_POWER = 3  # of the share of another descriptor's nearest neighbours that one lacks in its first NEAR
MIN_LIFT, MIN_SIGMAS = 1.25, 4  # over chance, for two descriptors to count as related
CLEAR_UNEVENNESS, CLEAR_GAP = 0.02, 0.3  # beyond which distances are not those of noise
STRUCTURE_RANGE = 0.1, 4  # of unevenness over the clear one, as far as it counts towards a weight
MAX_GROWTH_RATIO = 1.5

# The worth of a descriptor that tells few items apart
DETAIL_OCTAVES = 3  # of places, down from 4 FAR, in which the growth of distances gives its dimension
ENOUGH_DIMENSIONS = 5
WORTH_POWER = 4
LEAST_WORTH = 0.1  # below which it is left out

# The fused distance
FLOOR = 0.05  # units: one descriptor's 0 must not silence the others
BEYOND = 1.1  # times a list's last distance, for an item that is not in it
