"""Every constant of fusion. docs/recipe.md explains them."""

# The weights
NEAR, FAR = 8, 32  # the places between which the growth of distances is measured
MATCHES = 2  # one descriptor's nearest, which another should have within NEAR
MISS_POWER = 3
MIN_LIFT, MIN_SIGMAS = 1.25, 4  # over chance, for two descriptors to count as related
CLEAR_UNEVENNESS, CLEAR_GAP = 0.02, 0.3  # beyond which distances are not those of noise
MAX_GROWTH_RATIO = 1.5

# The fused distance
FLOOR = 0.05  # units: one descriptor's 0 must not silence the others
BEYOND = 1.1  # times a list's last distance, for an item that is not in it
