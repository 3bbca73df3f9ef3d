from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from mtl.config import Cluster
from mtl.runtime.runner import LONGEST_RUN, dealt, open_runner


@given(st.integers(0, 500), st.integers(1, 40))
def test_runs_keep_the_order_and_end_in_single_items(count, slots):
    runs = dealt(list(range(count)), slots)
    assert list(chain.from_iterable(runs)) == list(range(count))
    assert all(1 <= len(run) <= LONGEST_RUN for run in runs)
    assert [len(run) for run in runs[-slots:]] == [1] * min(slots, count)


def test_workers_give_results_in_order_for_few_tasks_and_for_many():
    with open_runner(Cluster(workers=2)) as runner:
        for count in (0, 1, 30, 1000):
            assert runner.map(hex, range(count)) == list(map(hex, range(count)))
