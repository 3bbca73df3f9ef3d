from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mtl.model import Lists, Order
from mtl.rules.borrowing import HALVING_PLACE, borrowed
from mtl.rules.filters import Rules
from mtl.rules.stored import StoredLists

COUNT, SIZE, DEPTH = 40, 9, 6


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_borrowed_lists_match_a_plain_loop_on_simulated_lists(seed, knows_eligible):
    rng = np.random.default_rng(seed)
    rows = np.arange(COUNT)
    items = np.array([[row, *rng.permutation(np.delete(rows, row))[: SIZE - 1]] for row in rows])
    scores = np.tile(np.linspace(1, 0, SIZE, dtype=np.float32), (COUNT, 1))  # the last entry only fills its list
    eligible = rng.random(COUNT) < 0.4
    order = Order.of(rng.permutation(COUNT))
    lists = Lists(order.positions[items[order.rows]], scores)
    stored = StoredLists(lists, order, eligible=eligible[order.rows] if knows_eligible else None)

    found, found_scores = borrowed(stored, Rules(eligible, None, None, None), rows, DEPTH)

    leads = [[item for item in items[row, 1:] if eligible[item]][:DEPTH] for row in rows]
    weights = HALVING_PLACE / (HALVING_PLACE + np.arange(DEPTH))
    for row, lead in enumerate(leads):
        votes = Counter()
        for place, lender in enumerate(lead):
            for further, item in enumerate(leads[lender]):
                if item not in (row, *lead, items[lender, -1]):
                    votes[item] += weights[place] * weights[further]
        expected = [*lead, *(item for item, _ in votes.most_common()), *[-1] * DEPTH]
        assert found[row].tolist() == expected[:DEPTH]
    assert not (np.diff(found_scores) > 0).any()
    assert (np.isnan(found_scores) == (found < 0)).all()
