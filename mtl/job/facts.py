"""Each input as a set of hashed facts, such as "this id has this vector".

Facts follow ids and not rows, so any two days can be compared by them. None of them involves a user or a board's name.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mtl.config import Config
from mtl.index import Index
from mtl.kernels.lots import mixed
from mtl.model import Array, Attributes, Catalogue, Pairs, Pins, Space, Table, Texts, lots_of, row_bytes, spans
from mtl.rules.filters import unpacked
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import block_rows
from mtl.storage.records import fingerprint

PINS_AT_ONCE = 2**20
ROUNDED_BITS = 14  # of a float32's 23, so that a model's rounding errors do not make a vector a new one
LIST_SETTINGS = ("embed", "neighbors", "rerank")
PIN_SETTINGS = ("board_scope", "window_days", "half_life_days")


@dataclass
class Inputs:
    """What a version was built from, or a run is about to build from."""

    catalogue: Catalogue
    spaces: tuple[Space, ...]
    pins: Pins | None
    config: Config
    code: str  # a hash of the code that shapes the lists
    runner: Runner

    @classmethod
    def of(cls, index: Index, runner: Runner) -> "Inputs":
        return cls(index.catalogue, index.spaces, index.pins, index.config, index.manifest.get("code", ""), runner)

    @cached_property
    def id_hashes(self) -> Array:
        return lots_of(self.catalogue.ids) if self.catalogue.lots is None else self.catalogue.lots[:]


class Facts(NamedTuple):
    """Some facts: the input row that each is about, and a uint64 hash of what it says."""

    rows: Array
    values: Array


class Aspect(NamedTuple):
    """One thing about the inputs that can change by itself."""

    stored: Callable[[Inputs], Any]  # the records that hold it
    read: Callable[[Inputs], Iterator[Facts]]

    def is_stored_alike(self, one: Inputs, other: Inputs) -> bool:
        """Say whether the stored hashes alone show that both have the same facts."""
        held = (fingerprint([side.catalogue.ids, self.stored(side)]) for side in (one, other))
        return len(set(held)) == 1

    def hashes(self, inputs: Inputs, about: Array | None = None) -> Iterator[Array]:
        """Yield the facts as uint64 hashes, some at a time. `about` (bool, by input row) keeps those of some items."""
        for rows, values in self.read(inputs):
            hashes = mixed(inputs.id_hashes[rows], values)
            yield hashes if about is None else hashes[about[rows]]

    def as_set(self, inputs: Inputs, about: Array | None = None, one_in: int = 1) -> Array:
        """Return the distinct hashes in ascending order, or a sample of them that any other day would draw too."""
        drawn = [hashes[hashes % np.uint64(one_in) == 0] for hashes in self.hashes(inputs, about)]
        return np.unique(np.concatenate([np.empty(0, np.uint64), *drawn]))


def changed_rules(old: Inputs, new: Inputs) -> list[str]:
    """Name the rules that differ, however their values are numbered or stored."""
    return [
        name
        for name, rule in RULES.items()
        if not rule.is_stored_alike(old, new) and not np.array_equal(rule.as_set(old), rule.as_set(new))
    ]


def settings_of(config: Config) -> dict[str, Any]:
    """Return the settings that shape the lists, by their dotted names."""
    given = config.model_dump(mode="json")
    settings = {f"{section}.{key}": value for section in LIST_SETTINGS for key, value in given[section].items()}
    settings |= {f"input.{key}": given["input"][key] for key in PIN_SETTINGS}
    return settings | {"seed": given["seed"]}


def constant(value: Callable[[Inputs], Any]) -> Aspect:
    """Make the aspect of a value, such as a setting, that holds for every item alike."""

    def read(inputs: Inputs) -> Iterator[Facts]:
        yield _of_each(np.repeat(lots_of(Texts.of([repr(value(inputs))])), len(inputs.id_hashes)))

    return Aspect(value, read)


def _of_each(values: Array) -> Facts:
    return Facts(np.arange(len(values)), values.astype(np.uint64))


def _column(read: Callable[..., Iterator[Facts]], *fields: str) -> Aspect:
    """Make the aspect of some fields of the catalogue. Where the first is None, there are no facts."""

    def stored(inputs: Inputs) -> list[Any]:
        return [getattr(inputs.catalogue, field) for field in fields]

    def facts(inputs: Inputs) -> Iterator[Facts]:
        if stored(inputs)[0] is not None:
            yield from read(inputs, *stored(inputs))

    return Aspect(stored, facts)


def _flags(_: Inputs, flags: Table) -> Iterator[Facts]:
    yield _of_each(flags[:])


def _texts(_: Inputs, texts: Texts) -> Iterator[Facts]:
    yield _of_each(lots_of(texts))


def _names(_: Inputs, codes: Table, names: Texts) -> Iterator[Facts]:
    yield _of_each(np.append(lots_of(names), np.uint64(0))[codes[:]])


def _groups(inputs: Inputs, groups: Table) -> Iterator[Facts]:
    """Groups have no stored names, so each is known by the least hash among its items."""
    codes = groups[:]
    least = np.full(codes.max() + 2, np.iinfo(np.uint64).max)
    np.minimum.at(least, codes, inputs.id_hashes)
    yield _of_each(np.where(codes < 0, inputs.id_hashes, least[codes]))


def _blocked(inputs: Inputs, keys: Table) -> Iterator[Facts]:
    items, neighbors = unpacked(keys[:])
    yield Facts(items, inputs.id_hashes[neighbors])


def _featured(inputs: Inputs, featured: Pairs) -> Iterator[Facts]:
    """Each fact also holds the pair before it, because their order counts."""
    items, neighbors = unpacked(featured.keys[:][np.argsort(featured.places[:])])
    pairs = mixed(inputs.id_hashes[items], inputs.id_hashes[neighbors])
    yield Facts(items, mixed(pairs, np.append(np.uint64(0), pairs[:-1])))


def _attributes(_: Inputs, attributes: Attributes) -> Iterator[Facts]:
    for name_hash, column in zip(lots_of(Texts.of(attributes.names)), attributes.values[:].T, strict=True):
        yield _of_each(mixed(column.view(np.uint32), name_hash))


def _vectors(inputs: Inputs) -> Iterator[Facts]:
    for space in inputs.spaces:
        blocks = spans(len(space.values), block_rows(len(space.values), row_bytes(space.values)))
        yield _of_each(np.concatenate(inputs.runner.map(partial(_vector_hashes, space.values), blocks)))


def _vector_hashes(values: Table, rows: slice) -> Array:
    """Know each vector by its rounded products with two fixed directions."""
    directions = np.random.default_rng(0).normal(size=(values.shape[1], 2))
    products = np.nan_to_num(values[rows], posinf=0) @ directions
    rounded = products.astype(np.float32).view(np.uint32) >> ROUNDED_BITS
    return mixed(rounded[:, 0], rounded[:, 1])


def _pins(inputs: Inputs) -> Iterator[Facts]:
    """A board is known by the least hash among its items, which a further pin seldom changes."""
    if (pins := inputs.pins) is None:
        return
    least = np.full(pins.boards, np.iinfo(np.uint64).max)
    for some in spans(len(pins.item), PINS_AT_ONCE):
        np.minimum.at(least, pins.board[some], inputs.id_hashes[pins.item[some]])
    for some in spans(len(pins.item), PINS_AT_ONCE):
        yield Facts(pins.item[some], least[pins.board[some]])


def _weights(inputs: Inputs) -> Iterator[Facts]:
    if inputs.pins and inputs.pins.weight is not None:
        for some in spans(len(inputs.pins.item), PINS_AT_ONCE):
            yield Facts(inputs.pins.item[some], inputs.pins.weight[some].view(np.uint32))


IDS = constant(lambda _: None)
RULES = {
    "eligible": _column(_flags, "eligible"),
    "scope": _column(_names, "scopes", "scope_names"),
    "group": _column(_groups, "groups"),
    "blocked": _column(_blocked, "blocked"),
    "featured": _column(_featured, "featured"),
    "withdrawn": _column(_flags, "withdrawn"),
}
CONTENT = {
    "descriptors": Aspect(lambda inputs: [space.values for space in inputs.spaces], _vectors),
    "pins": Aspect(lambda inputs: inputs.pins, _pins),
    "weight": Aspect(lambda inputs: inputs.pins, _weights),
    "label": _column(_names, "labels", "label_names"),
    "category": _column(_names, "categories", "category_names"),
    "attributes": _column(_attributes, "attributes"),
    "title": _column(_texts, "titles"),
    "image": _column(_texts, "images"),
}
