"""Reads stored pins as the records that the ranking counts: with stored positions, hashes and capped weights."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mtl.kernels.lots import mixed, uniform
from mtl.model import Array, Pins, Table, spans
from mtl.pins.holdout import HoldOut, OnlyPeriod
from mtl.pins.records import PIN, as_matrix, as_records, selected, sorted_by_user
from mtl.pins.scales import TASK_PINS, Timeline, WeightScale
from mtl.runtime.halo import looked_up
from mtl.runtime.workspace import Workspace

SAMPLED_PINS = 2**21
LEAST_WEIGHT = 1e-9


@dataclass(frozen=True)
class PinReader:
    pins: Pins
    id_hashes: Table  # of each input row
    positions: Table  # the number that each input row has in the records
    seed: int
    scale: WeightScale
    timeline: Timeline | None
    kinds: Table | None = None  # of each position. With these, a board is all that one user pinned of one kind
    hold_out: HoldOut | OnlyPeriod | None = None  # hides some pins

    @property
    def first_guest(self) -> int:
        """The number of the first user who stands for a guest's cart."""
        owners = self.pins.boards if self.pins.user is None else self.pins.users
        return owners - self.pins.guests

    def read(self, rows: slice) -> Array:
        """Return a `PIN` record for each of these pins that counts."""
        pins = self.pins
        input_rows = pins.item[rows]
        # Pins are sorted by item, so one range of each table serves them all.
        covered = slice(int(input_rows[0]), int(input_rows[-1]) + 1)
        offsets = input_rows - covered.start
        users = pins.board[rows] if pins.user is None else pins.user[rows]
        user_hashes = users if pins.owner_lots is None else looked_up(pins.owner_lots, users)

        records = np.empty(len(input_rows), PIN)
        records["item"] = self.positions[covered][offsets]
        records["board"] = pins.board[rows] if self.kinds is None else looked_up(self.kinds, records["item"])
        records["user"] = users
        records["weight"] = 1 if pins.weight is None else np.maximum(self.scale.apply(pins.weight[rows]), LEAST_WEIGHT)
        records["age"] = 0 if pins.time is None or self.timeline is None else self.timeline.ages(pins.time[rows])
        records["item_hash"] = mixed(self.id_hashes[covered], self.seed).astype(np.uint32)[offsets]
        records["user_hash"] = mixed(user_hashes, self.seed)
        if self.kinds is not None:
            records = selected(records, records["board"] >= 0)
        return records if self.hold_out is None else self.hold_out.known(records)

    def sample(self, work: Workspace) -> Array:
        """Return the records of the first users by hash, up to about `SAMPLED_PINS`, sorted by user and board."""
        count = len(self.pins.item)
        parts = work.map(partial(self._of_first_users, SAMPLED_PINS / count), spans(count, TASK_PINS))
        records = as_records(np.concatenate([as_matrix(part) for part in parts]), PIN)
        # One user may hold most of the pins, and so swell the sample.
        return sorted_by_user(records)[: 2 * SAMPLED_PINS]

    def _of_first_users(self, share: float, rows: slice) -> Array:
        records = self.read(rows)
        return selected(records, uniform(records["user_hash"]) < share)
