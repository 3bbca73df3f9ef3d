"""Sets labels and pins aside, so that what builds an index never scores it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from xxhash import xxh3_64_intdigest

from mtl.kernels.lots import mixed
from mtl.model import Array, Catalogue, Pins, lots_of

HELD_ONE_IN, NEW_ONE_IN = 5, 10
HeldOut = Literal["latest", "users", "boards"]


@dataclass(frozen=True)
class Split:
    held_out: HeldOut
    kept: Pins  # these build the lists
    held: Pins  # and these score them
    made_new: Array  # for each item, whether its pins were taken away


def item_lots(catalogue: Catalogue) -> Array:
    """The hashes of the ids, which an index of row numbers, or an old one, does not store."""
    return lots_of(catalogue.ids) if catalogue.lots is None else catalogue.lots[:]


def draws(lots: Array, purpose: str, seed: int) -> Array:
    """Hashes hashed again, so that no two choices agree, here or within a build."""
    return mixed(lots, xxh3_64_intdigest(purpose.encode(), seed))


def hold_out_items(labels: Array, lots: Array, seed: int) -> Array:
    """Marks half of each class. Held-out items are scored among themselves, so a smaller share would thin the lists."""
    order, held = np.argsort(draws(lots, "held-out labels", seed)), np.zeros(len(labels), bool)
    order = order[labels[order] >= 0]
    for_class = np.zeros(labels.max() + 1, np.int64)
    for_class[labels[order]] = np.arange(len(order))  # classes are numbered by input row, which must decide nothing
    held[order[np.argsort(for_class[labels[order]], kind="stable")][::2]] = True
    return held


def owners_of(pins: Pins) -> Array:
    """Each pin's user or, where there are none, its board."""
    return (pins.board if pins.user is None else pins.user)[:]


def splits(pins: Pins, lots: Array, seed: int, half_life: float | None = None) -> Iterator[Split]:
    """Ways to set a fifth of the pins aside, best first: a later one is for pins that leave an earlier one no board."""
    item, owners = pins.item[:], owners_of(pins)
    names = np.arange(owners.max() + 1) if pins.owner_lots is None else pins.owner_lots[:]
    by_owner = _one_in(HELD_ONE_IN, draws(names, "held-out owners", seed))[owners]
    ways: list[tuple[HeldOut, Array]] = [("boards" if pins.user is None else "users", by_owner)]
    if pins.time is not None:
        latest = pins.time[:] > np.quantile(pins.time[:], 1 - 1 / HELD_ONE_IN)
        if latest.mean() >= 0.5 / HELD_ONE_IN:  # equal times may leave far fewer than a fifth
            ways.insert(0, ("latest", latest))
    new = _one_in(NEW_ONE_IN, draws(lots, "new items", seed))
    for name, held in ways:
        # An item that has only held-out pins is not scored: lists that favoured items without pins would gain by it.
        scored = held & (np.bincount(item[~held], minlength=len(lots)) > 0)[item]
        if scored.any() and (kept := ~held & ~new[item]).any():
            yield Split(name, _subset(pins, kept, half_life), _subset(pins, scored), new)
    if by_owner.any():  # boards that share no items
        yield Split(ways[-1][0], _subset(pins, ~by_owner, half_life), _subset(pins, by_owner), np.zeros_like(new))


def _one_in(share: int, drawn: Array) -> Array:
    chosen = np.zeros(len(drawn), bool)
    chosen[np.argsort(drawn)[: len(drawn) // share]] = True
    return chosen


def _subset(pins: Pins, chosen: Array, half_life: float | None = None) -> Pins:
    """As if the other pins had never been: owners are numbered afresh, and ages count from the newest that is left."""
    user, weight, time = (None if table is None else table[:][chosen] for table in (pins.user, pins.weight, pins.time))
    boards, board = np.unique(pins.board[:][chosen], return_inverse=True)
    if half_life and weight is not None and time is not None and pins.time is not None:
        faded = min((pins.time[:].max() - time.max()) / half_life, 100)  # float32 holds little more
        weight = (weight * np.exp2(faded)).astype(np.float32)
    subset = Pins(pins.item[:][chosen], board.astype(np.int32), None, len(boards), 0, weight=weight, time=time)
    owners = boards
    if user is not None:
        owners, user = np.unique(user, return_inverse=True)
        guests = int(np.count_nonzero(owners >= pins.users - pins.guests))
        subset = replace(subset, user=user.astype(np.int32), users=len(owners), guests=guests)
    return replace(subset, owner_lots=None if pins.owner_lots is None else pins.owner_lots[:][owners])
