"""What a version stores so that rules leave no list short."""

from dataclasses import dataclass

from mtl.model import Table

DEPTH = 20  # a list that the rules leave shorter is made anew, among what may be shown


@dataclass(frozen=True)
class Refilled:
    """The lists that were made anew: input rows and scores, padded with -1 and NaN where too few items exist."""

    places: Table  # int32: each input row's row in the other two, or -1
    neighbors: Table
    scores: Table
