"""Every constant of the default re-ranking. docs/recipe.md explains them, and how they were chosen."""

from dataclasses import dataclass

# These bound the work, and more changes little.
NEAR = 100  # the affinities that an item keeps, out of twice as many of its initial list
WHOLE, STEP = 32, 4  # a walk goes on from its first 32 ends, and from every fourth after them
SPARE = 64  # candidates beyond the length of a list
NEW_ITEM_SOURCES = 32

# Past so many items, long walks go between groups.
UNGROUPED_ITEMS = 20_000
LEADER_PLACES = 6  # an item votes for the best-connected of so many, itself included
GROUP_EDGES, GROUP_WIDTH, DOUBLINGS = 24, 64, 4  # the groups that one step keeps, and that longer walks do
ONWARD = 48  # the ends of a long walk from which it goes on to items

# These keep the arithmetic safe.
COPY = 0.001  # radii
FARTHEST = 3  # radii; farther items weigh the same, which keeps products within float32
WEAKEST = 1e-6  # correlation

GROWTH_PLACES = 8, 64  # between which the growth of distances gives the dimension
LISTS_DIMENSION = 6  # assumed for ranked lists that come without distances


@dataclass(frozen=True)
class Recipe:
    """The constants that were chosen for the quality of the lists."""

    # Affinities
    radius_places: int = 16
    sharpness: float = 6  # of the Gaussian of a distance in radii
    # k, the number of edges
    edges_per_dimension: float = 10
    items_per_edge: float = 40
    fewest_edges: int = 25
    most_edges: int = 64
    # The correlation graph
    profile_power: float = 0.3
    correlation_power: float = 0.25
    affinity_power: float = 0.15
    decay: float = 1.5  # of a weight's logarithm over the k places of a list
    # Walks
    damping: float = 0.3
    walk_width: int = 192
    walk_power: float = 0.75
    # Shares of a score
    affinities: float = 0.2
    profiles: float = 0.25
    short_walks: float = 0.15
    long_walks: float = 0.3
    arrivals: float = 0.1
    plain_cosine: float = 0.25  # under cosine, the share of plain nearness beside all those


RECIPE = Recipe()
