import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtl.kernels import renumber as renumbering
from mtl.kernels.renumber import renumber, within_slots
from mtl.kernels.rounding import rounded

INDICES = st.lists(st.integers(-1, 99), max_size=30).map(lambda values: np.array(values, np.int32))


@given(INDICES, st.sampled_from([100, 2**31 - 1]))
def test_rows_are_numbered_in_order_however_many_there_could_be(indices, count):
    rows, local = renumber(indices, count)
    np.testing.assert_array_equal(rows, np.unique(indices[indices >= 0]))
    np.testing.assert_array_equal(np.append(rows, -1)[local], indices)


@given(INDICES, INDICES)
def test_slots_follow_the_arrays_in_a_huge_collection(first, second):
    (one, other), slots, names = within_slots(renumbering.MAX_SLOTS + 1, first, second[:, None])
    assert slots <= len(first) + len(second)
    np.testing.assert_array_equal(np.append(names, -1)[one], first)
    np.testing.assert_array_equal(np.append(names, -1)[other], second[:, None])


def test_rounded_scores_keep_their_order_and_four_digits():
    scores = np.sort(np.r_[0, 1, np.random.default_rng(0).random(1000) ** 9]).astype(np.float32)
    short = rounded(scores.copy())
    assert (short[0], short[-1]) == (0, 1)
    assert (np.diff(short) >= 0).all()
    assert short == pytest.approx(scores, rel=2e-5)
