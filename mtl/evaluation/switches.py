"""Finds users who went from one item of a kind to another."""

from dataclasses import dataclass

import numpy as np

from mtl.evaluation.exam import Exam
from mtl.evaluation.holdout import draws
from mtl.model import Array, Pins

MAX_SWITCHES = 5_000


@dataclass(frozen=True)
class Switches:
    """Input rows: a user's last known item of a kind, and the different one of that kind that they pinned next."""

    last: Array
    following: Array


@dataclass(frozen=True)
class _History:
    """Pins in order of time. A key is a hash of the user and the kind."""

    keys: Array
    items: Array


def draw_switches(exam: Exam, kinds: Array, lots: Array, seed: int) -> Switches | None:
    """Sample the switches from the known pins to later held-out ones. Both need users and times."""
    known, held = exam.known, exam.held
    if known is None or held is None or known.time is None or held.time is None:
        return None
    if any(pins.user is None or pins.owner_lots is None for pins in (known, held)):
        return None
    is_later = held.time[:] > known.time[:].max()
    # An item that lost its pins may be the very one that the user had last, which would pass for a switch.
    after = _history(held, is_later & ~exam.made_new[held.item[:]], kinds, lots)
    if exam.held_out == "given":  # an index keeps no names, so only the file itself can tell its users' past
        before = _history(held, ~is_later, kinds, lots)
    else:
        before = _history(known, np.ones(len(known.item), bool), kinds, lots)

    # Each key is found at its first place, so the known pins are searched from the latest back.
    keys, last_places, following_places = np.intersect1d(before.keys[::-1], after.keys, return_indices=True)
    last = before.items[::-1][last_places]
    following = after.items[following_places]
    changed = np.flatnonzero(last != following)
    chosen = changed[np.argsort(draws(keys[changed], "switches", seed))[:MAX_SWITCHES]]
    return Switches(last[chosen], following[chosen]) if len(chosen) else None


def _history(pins: Pins, chosen: Array, kinds: Array, lots: Array) -> _History:
    """Take the chosen pins whose item has a kind. Equal times follow the items' hashes."""
    assert pins.user is not None
    assert pins.time is not None
    assert pins.owner_lots is not None
    items = pins.item[:]
    places = np.flatnonzero(chosen & (kinds[items] >= 0))
    places = places[np.lexsort((lots[items[places]], pins.time[:][places]))]
    # Kinds are numbered by input row, which must decide nothing, so each goes by the least hash of its items.
    kind_hashes = np.full(kinds.max() + 2, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(kind_hashes, kinds, lots)
    user_hashes = draws(pins.owner_lots[:], "owners", 0)
    return _History(user_hashes[pins.user[:][places]] ^ kind_hashes[kinds[items[places]]], items[places])
