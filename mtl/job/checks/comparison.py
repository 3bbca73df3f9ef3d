"""Today's inputs beside the live version's, matched by id."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mtl.config import Config
from mtl.index import Index
from mtl.inputs.collection import Collection
from mtl.job.checks.finding import Finding, Flag
from mtl.kernels.lots import mixed
from mtl.model import Array, Catalogue, lots_of
from mtl.runtime.runner import Runner
from mtl.storage.records import fingerprint

EXAMPLES = 3


class Shared(NamedTuple):
    """The items that both sides hold: their input rows in the live version, ascending, and their rows today."""

    old: Array
    new: Array


class Matching:
    """The items of two catalogues, matched by id."""

    def __init__(self, old: Catalogue, new: Catalogue) -> None:
        self.old = old
        self.new = new

    @cached_property
    def same_ids(self) -> bool:
        return is_same(self.old.ids, self.new.ids)

    @cached_property
    def shared(self) -> Shared:
        if self.same_ids:
            rows = np.arange(len(self.old.ids))
            return Shared(rows, rows)
        old_hashes = _id_hashes(self.old)
        new_hashes = _id_hashes(self.new)
        _, old_rows, new_rows = np.intersect1d(old_hashes, new_hashes, assume_unique=True, return_indices=True)
        order = np.argsort(old_rows)
        return Shared(old_rows[order], new_rows[order])

    @cached_property
    def draws(self) -> Array:
        """A random uint64 for each shared item. It follows the id, so that the order of rows decides no sample."""
        return mixed(_id_hashes(self.new)[self.shared.new], 0)

    def sample(self, size: int) -> Array:
        """Return the places in `shared` of at most so many items, drawn at random."""
        if size >= len(self.draws):
            return np.argsort(self.draws)
        places = np.argpartition(self.draws, size)[:size]
        return places[np.argsort(self.draws[places])]

    def is_unchanged(self, old: Any, new: Any) -> bool:
        """Say whether two stored records hold the same for each id. Only their hashes are read."""
        return self.same_ids and is_same(old, new)

    def such_as(self, places: Array) -> str:
        """Name the first few of some places in `shared`."""
        return such_as(self.new, self.shared.new[places[:EXAMPLES]])


class Comparison(Matching):
    """What each judge is given."""

    def __init__(self, live: Index, today: Collection, config: Config, runner: Runner) -> None:
        super().__init__(live.catalogue, today.catalogue)
        self.live = live
        self.today = today
        self.config = config
        self.runner = runner

    def finding(self, key: str, cause: str, flag: Flag, doubts_rules: bool = False, number: int = 0) -> Finding:
        """Return a finding about one input. `number` tells several files under one key apart."""
        sources = self.today.sources.get(key)
        name = sources[number].name if sources else f"input.{key}"
        return Finding(key, f"{name}: {cause}", flag, doubts_rules)


def is_same(old: Any, new: Any) -> bool:
    return fingerprint(old) == fingerprint(new)


def such_as(catalogue: Catalogue, rows: Array) -> str:
    """Name the first few of some input rows, as the end of a sentence."""
    names = [repr(catalogue.ids[row]) for row in rows[:EXAMPLES].tolist()]
    return f", such as {', '.join(names)}" if names else ""


def _id_hashes(catalogue: Catalogue) -> Array:
    return lots_of(catalogue.ids) if catalogue.lots is None else catalogue.lots[:]
