"""The one scatter routine: a tile's share of the two matrices whose eigenvectors are T.

For a group g of n_g items of class c, let C be its scatter about its mean and W = X'(diag(A 1) - A)X / n_g. Then
Sw = sum W, and Sb = the scatter of the groups' means + sum (1 - n_c / n)(C - W): no pair from two classes is visited.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array

from mtl.embedding.local_affinity import local_product
from mtl.embedding.side_affinity import side_product
from mtl.model import Array, spans


@dataclass(frozen=True)
class Weighting:
    """How pairs of items are weighted."""

    method: str
    width: float = np.inf  # 2 sigma^2 of the side affinity
    scale: Array | None = None  # of each column, where features give the affinity

    @property
    def uniform(self) -> bool:
        return self.method not in ("lfda", "lpp", "lpp-side") and self.width == np.inf


@dataclass(frozen=True)
class Tile:
    """Whole groups of training items. A group is a class, or a random part of a large one."""

    places: Array  # in the training set
    groups: Array  # of each row, ascending from 0
    class_sizes: Array  # of each group
    divided: csr_array  # classes that have several groups, by groups: 1 for a part
    count: int  # of training items in all tiles


def sums_length(width: int, divided: int) -> int:
    return 1 + width * (1 + 2 * width + divided)


def _sums(numerator: Array, denominator: Array, total: Array, weight: float, divided: Array) -> Array:
    """What tiles add up, as one vector: the weighted sum of the rows, and that of each class with several groups."""
    return np.concatenate([[weight], total, numerator.ravel(), denominator.ravel(), divided.ravel()])


def tile_sums(x: Array, side: csr_array | None, tile: Tile, weighting: Weighting) -> Array:
    """`x` holds the tile's rows in float64, less one common origin near the data, and is overwritten."""
    sizes = np.bincount(tile.groups)
    unused = np.zeros((tile.divided.shape[0], x.shape[1]))
    if weighting.method.startswith("lpp"):
        degrees, product = _affinity_product(x, side, tile, weighting)
        # A part of the collection sees only its share of each item's partners.
        partners = ((tile.class_sizes - 1) / np.maximum(sizes - 1, 1))[tile.groups]
        degrees = np.maximum(degrees - 1, 0) * partners
        numerator = _symmetric_product(x, (product - x) * partners[:, None])
        return _sums(numerator, _symmetric_product(x, x * degrees[:, None]), degrees @ x, degrees.sum(), unused)

    totals = csc_array((np.ones(len(x)), tile.groups, np.arange(len(x) + 1))) @ x
    means = totals / sizes[:, None]
    x -= means if len(means) == 1 else means[tile.groups]
    if weighting.uniform:
        parts = tile.class_sizes > sizes
        between, within = means[~parts].T @ totals[~parts], x.T @ x + means[parts].T @ totals[parts]
        return _sums(between, within, totals.sum(axis=0), len(x), tile.divided @ totals)
    degrees, product = _affinity_product(x, side, tile, weighting)
    for rows in spans(len(x), 64):  # a strip at a time stays in the cache
        product[rows] = (degrees[rows, None] * x[rows] - product[rows]) / sizes[tile.groups[rows], None]
    within = _symmetric_product(x, product)
    others = 1 - tile.class_sizes / tile.count
    if others.min() == others.max():
        local = others[0] * (x.T @ x - within)
    else:
        np.subtract(x, product, out=product)
        product *= others[tile.groups, None]
        local = _symmetric_product(x, product)
    return _sums(means.T @ totals + local, within, totals.sum(axis=0), len(x), unused)


def finish(sums: Array, width: int, weighting: Weighting, divided_sizes: Array) -> tuple[Array, Array]:
    """Sb and Sw; X'AX and X'DX for `lpp`; the total scatter and zero for `pca`."""
    (total,), numerator, denominator, divided = np.split(sums[1:].reshape(-1, width), [1, 1 + width, 1 + 2 * width])
    centre = np.outer(total, total / (sums[0] or 1))
    if weighting.method.startswith("lpp"):
        return numerator - centre, denominator - centre
    between, within = numerator - centre, denominator
    if weighting.uniform:
        classes = divided.T @ (divided / divided_sizes[:, None])
        between, within = between + classes, within - classes
    return (between + within, np.zeros_like(within)) if weighting.method == "pca" else (between, within)


def _affinity_product(x: Array, side: csr_array | None, tile: Tile, weighting: Weighting) -> tuple[Array, Array]:
    if side is not None:
        return side_product(side, tile.groups, weighting.width, x)
    points = x if weighting.scale is None else x * weighting.scale
    return local_product(points, tile.groups, x, neighbors_only=weighting.method == "lpp")


def _symmetric_product(a: Array, b: Array) -> Array:
    """a'b where that is known to be symmetric, from its blocks on and above the diagonal."""
    size = a.shape[1]
    upper = np.zeros((size, size))
    for rows in spans(size, max(128, -(-size // 4))):
        upper[rows, rows.start :] = a[:, rows].T @ b[:, rows.start :]
    return np.triu(upper) + np.triu(upper, 1).T
