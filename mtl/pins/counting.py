"""How the pins are counted, and the counts that the projection and the rules ask for."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mtl.kernels.lots import mixed
from mtl.model import Array, Order, Pins, Table, spans
from mtl.pins.evidence import count_pins
from mtl.pins.holdout import OnlyPeriod, latest_period
from mtl.pins.kinds import Kinds
from mtl.pins.mates import NAMED_AFFINITY, Counter
from mtl.pins.reader import PinReader
from mtl.pins.scales import Timeline, WeightScale
from mtl.pins.votes import SUMMED_ROWS, WEIGHT
from mtl.runtime.workspace import Workspace

FirstMates = tuple[Array, Array]  # items x mates, padded with -1, and their affinities


@dataclass(frozen=True)
class Counting:
    pins: Pins
    id_hashes: Table  # by input row
    min_users: int
    seed: int

    @property
    def fewest_users(self) -> int:
        """How many users a pair needs. Where pins name none, one board is enough."""
        return 1 if self.pins.user is None else self.min_users

    def reader(self, work: Workspace, positions: Table, within: Kinds | None = None) -> PinReader:
        """Return a reader that gives the item of input row r the number `positions[r]`.

        Its boards are those of the pins or, `within` some kinds, all that one user pinned of one kind.
        """
        return PinReader(
            pins=self.pins,
            id_hashes=self.id_hashes,
            positions=positions,
            seed=self.seed,
            scale=WeightScale.of(work, self.pins),
            timeline=Timeline.of(work, self.pins),
            kinds=within.of_items if within else None,
        )


def counter_of(work: Workspace, counting: Counting, order: Order, within: Kinds | None = None) -> Counter:
    """Count all pins. It is a stage of its own, which a change of rules does not repeat."""
    return count_pins(work, counting.reader(work, order.positions, within), counting.fewest_users).counter


def sample_mates(work: Workspace, counting: Counting, most: int, width: int) -> tuple[Array, FirstMates, FirstMates]:
    """Return up to `most` pinned items by hash, the mates to learn from, and those to judge by, all as input rows.

    Where pins have times, the latest period judges what the earlier ones teach. Otherwise all pins do both.
    """
    by_hash = Order.of(np.argsort(mixed(counting.id_hashes[:], counting.seed), kind="stable"))
    rows = by_hash.rows[:]
    reader = counting.reader(work, work.put("positions", by_hash.positions[:]))
    period = latest_period(reader.sample(work), reader.timeline) if reader.timeline else None
    counters = [count_pins(work, replace(reader, hold_out=period), counting.fewest_users).counter]
    if period:  # it only says yes or no to a projection, so one user's pair may count
        counters.append(count_pins(work, replace(reader, hold_out=OnlyPeriod(period)), min_users=1).counter)

    drawn = np.empty(0, np.int64)
    for some in spans(len(rows), SUMMED_ROWS):
        if len(drawn) < most:
            weights = sum(counter.sums[some][:, WEIGHT] for counter in counters)
            drawn = np.r_[drawn, some.start + np.flatnonzero(weights)][:most]
    found = []
    for counter in counters:
        parts = work.map(partial(_first_mates, counter, width), np.array_split(drawn, max(2, len(drawn) // 4096)))
        mates, affinities = map(np.concatenate, zip(*parts, strict=True))
        found.append((np.where(affinities > 0, rows[mates], -1), affinities))
    return rows[drawn], found[0], found[-1]


def _first_mates(counter: Counter, width: int, items: Array) -> FirstMates:
    """Return the mates that named users give, by descending affinity."""
    mates = counter.mates(items)
    affinities = mates.values[:, NAMED_AFFINITY]
    order = np.argsort(-affinities, axis=1, kind="stable")[:, :width]
    return np.take_along_axis(mates.items, order, axis=1), np.take_along_axis(affinities, order, axis=1)
