"""The one top-k: a radix sort that adapts to the keys' range and drops what cannot make the cut.

Comparison sorts spend most of their time on mispredicted branches at these sizes.
"""

import numpy as np

from mtl.kernels.jit import kernel
from mtl.model import Array

_INSERTION_SIZE = 16
_MAX_BUCKETS = 2048
_BISECTIONS = 24


@kernel
def new_scratch(capacity: int) -> Array:
    """Working space for `sort_smallest` on up to `capacity` entries."""
    return np.empty(3 * capacity + _MAX_BUCKETS + 8, np.int64)


@kernel
def sort_smallest(values: Array, ties: Array, count: int, keep: int, scratch: Array) -> None:
    """Of the first `count` entries, move the `keep` smallest to the front, ordered by value and then tie.

    `values` is float64 without NaN; negate it to get the largest. `ties` is int64, distinct and not negative: it
    carries each entry's identity, as `(tie-breaker << 32) | id` where those differ. Entries past `keep` are lost.
    """
    keys = values.view(np.int64)
    for i in range(count):
        values[i] += 0.0  # -0.0 becomes 0.0
        keys[i] = _monotone(keys[i])
    pending = scratch[2 * count + _MAX_BUCKETS + 1 :]
    pending[0], pending[1] = 0, count
    depth = 2 if count > _INSERTION_SIZE else 0
    end = count
    while depth:
        depth -= 2
        start, stop = pending[depth], pending[depth + 1]
        kept, depth = _distribute(keys, ties, start, stop, keep, scratch, count, pending, depth)
        if stop == end:
            end = kept
    for i in range(1, end):
        key, tie, j = keys[i], ties[i], i
        while j and (keys[j - 1] > key or (keys[j - 1] == key and ties[j - 1] > tie)):
            keys[j], ties[j] = keys[j - 1], ties[j - 1]
            j -= 1
        keys[j], ties[j] = key, tie
    for i in range(end):
        keys[i] = _monotone(keys[i])


@kernel
def thin(values: Array, ties: Array, count: int, keep: int, scratch: Array) -> tuple[int, float]:
    """Drop most entries past the `keep` smallest without sorting. Returns how many are left, and a bound on them."""
    if count <= keep:
        return count, values[:count].max()
    keys = values.view(np.int64)
    low = high = _monotone(keys[0])
    for i in range(count):
        low, high = min(low, _monotone(keys[i])), max(high, _monotone(keys[i]))
    scratch[0], scratch[1] = _monotone(low), _monotone(high)
    extremes = scratch.view(np.float64)
    least, bound = extremes[0], extremes[1]
    for _ in range(_BISECTIONS):
        middle, below = (least + bound) / 2, 0
        for i in range(count):
            below += values[i] <= middle
        least, bound = (least, middle) if below >= keep else (middle, bound)
        if keep <= below <= keep + keep // 16:
            break
    left = np.uint64(0)
    for i in range(count):
        value = values[i]
        values[left], ties[left] = value, ties[i]
        left += np.uint64(value <= bound)
    if left <= keep + (count - keep) // 2:
        return np.intp(left), bound  # type: ignore[return-value]
    sort_smallest(values, ties, np.intp(left), keep, scratch)  # ties, or an outlier
    return keep, values[keep - 1]


@kernel
def _monotone(bits: int) -> int:
    """A float's bits as an integer of the same order; its own inverse."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel
def _distribute(
    keys: Array, ties: Array, start: int, stop: int, keep: int, scratch: Array, count: int, pending: Array, depth: int
) -> tuple[int, int]:
    """Bucket one range and queue its large buckets. Returns the end of the last bucket that starts before `keep`."""
    size = stop - start
    old_keys, old_ties, ends = scratch[:size], scratch[count : count + size], scratch[2 * count :]
    new_keys, new_ties = keys[start:stop], ties[start:stop]
    low = high = new_keys[0]
    for i in range(size):
        old_keys[i], old_ties[i] = new_keys[i], new_ties[i]
        low, high = min(low, new_keys[i]), max(high, new_keys[i])
    digits = old_keys
    if low == high:
        digits, low, high = old_ties, old_ties.min(), old_ties.max()
        if low == high:
            return stop, depth
    span, shift = np.uint64(high - low), np.uint64(0)
    while span >> shift >= np.uint64(min(2 * size, _MAX_BUCKETS)):
        shift += np.uint64(1)
    buckets = np.int64(span >> shift) + 1
    ends[:buckets] = 0
    for i in range(size):
        ends[np.uint64(digits[i] - low) >> shift] += 1
    filled = used = 0
    while used < buckets and start + filled < keep:
        members = ends[used]
        ends[used] = filled
        if members > _INSERTION_SIZE:
            pending[depth], pending[depth + 1] = start + filled, start + filled + members
            depth += 2
        filled += members
        used += 1
    ends[used] = filled  # all later buckets share this one
    for i in range(size):
        bucket = min(np.uint64(digits[i] - low) >> shift, np.uint64(used))
        place = np.uint64(ends[bucket])
        ends[bucket] += 1
        new_keys[place], new_ties[place] = old_keys[i], old_ties[i]
    return start + filled, depth
