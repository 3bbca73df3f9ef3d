"""The three metrics, summed directly: no offset or batch size can change a distance."""

from typing import Any

import numpy as np

from mtl.kernels.jit import inlined_kernel, kernel, summing_kernel
from mtl.kernels.lanes import LANES, absolute, lane_count, load, multiply_add, root, spread, store, where_at_least
from mtl.model import METRICS, Array

METRIC_CODES: dict[str, int] = {metric: code for code, metric in enumerate(METRICS)}
EUCLIDEAN, COSINE, MANHATTAN = METRIC_CODES.values()
TILE_ROWS = 4
_COSINE_NOISE, _SINGLE_COSINE_NOISE = 4e-15, 2e-6  # a unit vector's product with itself is 1 only up to rounding


@summing_kernel
def unit_rows(values: Array) -> Array:
    """Rows of length 1, as cosine needs them. A zero row stays zero, and so is at distance 1 from all."""
    units = values.astype(np.float64)
    for row in units:
        squares = 0.0
        for column in range(len(row)):
            squares += row[column] * row[column]
        if squares > 0:
            length = np.sqrt(squares)
            for column in range(len(row)):
                row[column] /= length
    return units


@kernel
def pack(points: Array, rows: Array, panels: Array) -> None:
    """Transpose some rows into `panels[number, column, lane]`. Lanes past the last row keep what they held."""
    for place in range(len(rows)):
        panel, lane, row = place // lane_count(panels), place % lane_count(panels), np.uint64(rows[place])
        for column in range(points.shape[1]):
            panels[np.uint64(panel), column, np.uint64(lane)] = points[row, column]


@inlined_kernel
def tile(points: Array, rows: Array, first: int, panels: Array, panel: int, metric: int) -> tuple[Any, Any, Any, Any]:
    """Distances from four of `rows` to one panel; Euclidean ones are still squared. The last row repeats to fill."""
    last, width = len(rows) - 1, points.shape[1]
    row_a, row_b = np.uint64(rows[first]), np.uint64(rows[min(first + 1, last)])
    row_c, row_d = np.uint64(rows[min(first + 2, last)]), np.uint64(rows[min(first + 3, last)])
    a = b = c = d = spread(0.0, panels)
    for column in range(width):
        others = load(panels, (panel * width + column) * lane_count(panels))
        a = _accumulate(a, points[row_a, column], others, metric)
        b = _accumulate(b, points[row_b, column], others, metric)
        c = _accumulate(c, points[row_c, column], others, metric)
        d = _accumulate(d, points[row_d, column], others, metric)
    if metric == COSINE:
        return _from_product(a), _from_product(b), _from_product(c), _from_product(d)
    return a, b, c, d


@inlined_kernel
def _accumulate(sums: Any, value: float, others: Any, metric: int) -> Any:
    if metric == COSINE:
        return multiply_add(spread(value, sums), others, sums)
    gap = spread(value, sums) - others
    return multiply_add(gap, gap, sums) if metric == EUCLIDEAN else sums + absolute(gap)


@inlined_kernel
def _from_product(product: Any) -> Any:
    distance = spread(1.0, product) - product
    noise = _COSINE_NOISE if lane_count(product) == LANES else _SINGLE_COSINE_NOISE
    return where_at_least(distance, spread(noise, product), distance)


@kernel
def distances_to_panels(points: Array, rows: Array, panels: Array, metric: int, out: Array, skip: int) -> None:
    """Fill `out[place, skip:]` for each of `rows`. `out` has a multiple of four rows."""
    width = out.shape[1]
    for panel in range(len(panels)):
        for first in range(0, len(rows), TILE_ROWS):
            a, b, c, d = tile(points, rows, first, panels, panel, metric)
            if metric == EUCLIDEAN:
                a, b, c, d = root(a), root(b), root(c), root(d)
            offset = first * width + skip + panel * LANES
            store(out, offset, a)
            store(out, offset + width, b)
            store(out, offset + 2 * width, c)
            store(out, offset + 3 * width, d)


@summing_kernel
def distances_to_rows(point: Array, points: Array, rows: Array, metric: int, out: Array) -> None:
    """Fill `out[place]` with the distance from one float64 point to each of `rows`."""
    for place in range(len(rows)):
        row, value = np.uint64(rows[place]), 0.0
        if metric == EUCLIDEAN:
            for column in range(len(point)):
                value += (point[column] - points[row, column]) ** 2
        elif metric == MANHATTAN:
            for column in range(len(point)):
                value += abs(point[column] - points[row, column])
        else:
            for column in range(len(point)):
                value += point[column] * points[row, column]
            value = 1 - value if 1 - value >= _COSINE_NOISE else 0.0
        out[place] = value
    if metric == EUCLIDEAN:
        for place in range(len(rows)):
            out[place] = np.sqrt(out[place])


@kernel
def list_distances(points: Array, lists: Array, metric: int) -> Array:
    """The distance from each list's first item to all of its items."""
    out = np.empty(lists.shape)
    for row in range(len(lists)):
        distances_to_rows(points[lists[row, 0]].astype(np.float64), points, lists[row], metric, out[row])
        out[row, 0] = 0
    return out
