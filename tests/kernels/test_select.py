import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mtl.kernels.renumber import renumber
from mtl.kernels.select import new_scratch, sort_smallest

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(-2, 3, n) * rng.choice([-1.0, 1.0], n),
    "skewed": lambda rng, n: np.exp(rng.normal(size=n) * 80),
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.3, rng.choice([-np.inf, np.inf], n), rng.random(n)),
}


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(0, 3000), st.integers(1, 400), st.sampled_from(list(SHAPES)))
def test_sort_smallest_equals_lexsort(seed, count, keep, shape):
    rng = np.random.default_rng(seed)
    values, ties = SHAPES[shape](rng, count), rng.permutation(count) << rng.choice([0, 32])
    order = np.lexsort((ties, values))[:keep]
    expected = values[order], ties[order]
    sort_smallest(values, ties, count, keep, new_scratch(count))
    np.testing.assert_array_equal((values[:keep], ties[:keep]), expected)


def test_renumber_keeps_order_and_padding():
    rows, local = renumber(np.array([7, -1, 2, 7, 9], np.int32), 10)
    assert (rows.tolist(), local.tolist()) == ([2, 7, 9], [1, -1, 0, 1, 2])
