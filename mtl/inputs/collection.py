"""From the configured files to descriptors, a catalogue and pins that all speak of the same rows."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from mtl.config import Columns, Config, InMemory, Input
from mtl.errors import InputError
from mtl.inputs.catalogue import merge_pairs, number_items
from mtl.inputs.checks import Kind
from mtl.inputs.ingest import Ingested, ingest_features, ingest_lists, ingest_matrix, take_rows
from mtl.inputs.lazy import tabular
from mtl.inputs.matrices import peek
from mtl.inputs.roles import ITEM_COLUMNS, PIN_COLUMNS, check_none_named
from mtl.inputs.sources import Location, Source, hashed, locate
from mtl.model import Catalogue, Pins, Space, Texts
from mtl.runtime.runner import Runner
from mtl.runtime.workspace import RunStage

log = logging.getLogger("mtl")
KINDS: tuple[Kind, ...] = get_args(Kind)
PAIRS = ("blocked", "featured")
TABLES = ("items", "pins", *PAIRS)  # the other keys of [input] that name data


@dataclass(frozen=True)
class Collection:
    spaces: tuple[Space, ...]  # features first, then distances, similarities and lists
    catalogue: Catalogue
    pins: Pins | None  # None also for a file without rows
    sources: dict[str, list[Source]]  # by key of [input]
    skipped: list[dict[str, Any]]  # the file, row and id of each invalid row of features
    item_rows: int  # of the items file, which may cover only some of the items
    feature_names: tuple[Texts | None, ...]  # of each descriptor's columns
    rules: Catalogue  # the catalogue as the user's files give it, without `fillers`

    @classmethod
    def of_items(cls, catalogue: Catalogue, sources: dict[str, list[Source]]) -> "Collection":
        """Make a collection without descriptors or pins."""
        return cls((), catalogue, None, sources, [], len(catalogue.ids), (), catalogue)

    @property
    def counts(self) -> dict[str, int]:
        pins = len(self.pins.item) if self.pins else 0
        return {"items": len(self.catalogue.ids), "item_rows": self.item_rows, "pins": pins}

    def describe(self) -> dict[str, list[dict[str, Any]]]:
        """What an index records about its inputs. It holds no credentials."""
        return {key: [source.describe() for source in found] for key, found in self.sources.items()}


def named_inputs(given: Input, *keys: str) -> Iterator[tuple[Any, str, str | InMemory]]:
    """The key of each input under these keys, what to call it if it is no file, and the input."""
    for key in keys:
        found = value if isinstance(value := getattr(given, key), tuple) else [value] * bool(value)
        for number, one in enumerate(found):
            yield key, f"input.{key}" + f"[{number}]" * (len(found) > 1), one


def descriptor_shapes(given: Input) -> list[tuple[int, int, np.dtype]]:
    """Each descriptor's rows, width and stored type, from the heads of its files. For text, rows are an estimate."""
    return [peek(locate(one, name), kind, given.columns) for kind, name, one in named_inputs(given, *KINDS)]


def only_files(given: Input) -> Input:
    """Without what is in memory, so that it can be sent to a worker."""
    files = {kind: tuple(one for one in getattr(given, kind) if isinstance(one, str)) for kind in KINDS}
    return given.model_copy(update=files | dict.fromkeys(TABLES))


def load_collection(config: Config, run_stage: RunStage, runner: Runner | None = None) -> Collection:
    """Run the stages `items`, `ingest`, `align` (only if rows must move) and `pins`. `runner` hashes Dask arrays."""
    given = config.input
    if not given.items:
        check_none_named(given.columns, "input.items is not set")
    metrics: list[Any] = [*config.neighbors.metrics(len(given.features))] if given.features else []
    metrics += ["precomputed"] * len(given.distances + given.similarities) + ["lists"] * len(given.lists)
    held: dict[str, Location] = {}
    for key, name, one in named_inputs(given, *KINDS, *TABLES):
        location = locate(one, name)
        if key in KINDS:
            peek(location, key, given.columns)  # refuses a wrong shape before gigabytes are hashed
        if isinstance(one, InMemory):
            held[name] = location
    sources: dict[str, list[Source]] = {}

    def read(key: str) -> Iterator[Source]:
        """Each input is hashed just before it is read, so that a feed may go on while the others are read."""
        for _, name, one in named_inputs(given, key):
            sources.setdefault(key, []).append(hashed(held.get(name) or locate(one), runner))
            yield sources[key][-1]

    items, unordered = None, ""
    for source in read("items"):
        items, unordered = _read_items(run_stage, source, given.columns)
    descriptors = _ingest(given, read, None if unordered else items, run_stage)
    items_name, item_rows = (sources["items"][0].name, len(items.ids)) if items else ("", 0)
    if unordered and (bare := [name for name, descriptor in descriptors if not descriptor.ids]):
        raise InputError(f"{items_name}: {unordered}, so it cannot say which item each row of {bare[0]} is")
    ids_name, ids = _choose_ids(descriptors, items, items_name)
    listed = None
    if items and ids and ids is not items.ids:
        listed = tabular.match_items(run_stage, items_name, items, ids, ids_name)
    if ids is None and given.columns.id != "id":
        raise InputError(f"{ids_name}: has no column {given.columns.id!r}, which input.columns.id names")
    for name, descriptor in descriptors:
        if descriptor.doubt:
            tabular.check_doubtful_ids(run_stage, name, *descriptor.doubt, ids)
    if ids is None:
        items = run_stage("items", number_items, len(descriptors[0][1].values))
        ids = items.ids
    rows = [_rows_of(run_stage, name, descriptor, ids_name, ids) for name, descriptor in descriptors]
    dropped, skipped = _skip_invalid(descriptors, rows, ids, given.max_invalid_rows)
    if items is None or listed is not None or dropped:
        items = run_stage("items", tabular.arrange_items, items, ids, listed, dropped)
    spaces = []
    for (name, descriptor), own, metric in zip(descriptors, rows, metrics, strict=True):
        if dropped or not np.array_equal(own, np.arange(len(own), dtype=np.int32)):
            if metric == "lists":
                raise InputError(f"{name}: its lines are in another order than the items of {ids_name}")
            descriptor = run_stage("align", take_rows, descriptor.values, np.delete(own, dropped))
        spaces.append(Space(descriptor.values, metric))
    for key in PAIRS:
        for source in read(key):
            items = _with_pairs(run_stage, items, key, source, given.columns)
    rules = items
    if len(descriptors) == 1 and (fillers := descriptors[0][1].fillers) is not None:
        items = replace(items, blocked=run_stage("items", merge_pairs, items.blocked, fillers), fillers=fillers)
    pins = None
    for source in read("pins"):
        settings = _only(given.columns, *PIN_COLUMNS), given.board_scope, given.window_days, given.half_life_days
        pins = run_stage("pins", tabular.ingest_pins, source, items.ids, *settings)
    pins, names = pins if pins and len(pins.item) else None, tuple(known.names for _, known in descriptors)
    return Collection(tuple(spaces), items, pins, sources, skipped, item_rows, names, rules)


def load_items(given: Input, run_stage: RunStage, ids: Texts | None = None) -> Collection:
    """Read `input.items` alone: in its own order, or for the given ids."""
    source = hashed(locate(given.items, "input.items"))
    items, _ = _read_items(run_stage, source, given.columns)
    if ids is not None and (rows := tabular.match_items(run_stage, source.name, items, ids, "the index")) is not None:
        items = run_stage("items", tabular.arrange_items, items, ids, rows, [])
    return Collection.of_items(items, {"items": [source]})


def load_pairs(given: Input, key: str, run_stage: RunStage, items: Catalogue) -> Collection:
    """Read one of the `PAIRS` alone, into the catalogue of these items."""
    source = hashed(locate(getattr(given, key), f"input.{key}"))
    return Collection.of_items(_with_pairs(run_stage, items, key, source, given.columns), {key: [source]})


def _read_items(run_stage: RunStage, source: Source, columns: Columns) -> tuple[Catalogue, str]:
    return run_stage("items", tabular.ingest_items, source, _only(columns, *ITEM_COLUMNS, "attributes"))


def _with_pairs(run_stage: RunStage, items: Catalogue, key: str, source: Source, columns: Columns) -> Catalogue:
    pairs = run_stage("items", tabular.ingest_pairs, source, items.ids, _only(columns, "item"))
    if key == "featured":
        return replace(items, featured=pairs)
    return replace(items, blocked=pairs.keys if pairs else None)


def _only(columns: Columns, *roles: str) -> Columns:
    """A stage is redone when its arguments change, so it gets only the names that it reads."""
    return Columns(**{role: getattr(columns, role) for role in roles})


def _ingest(
    given: Input, read: Callable[[str], Iterator[Source]], items: Catalogue | None, run_stage: RunStage
) -> list[tuple[str, Ingested]]:
    columns = _only(given.columns, *ITEM_COLUMNS, "attributes", "item", "features")
    descriptors: list[tuple[str, Ingested]] = []
    for kind in KINDS:
        for source in read(kind):
            if kind == "features":
                result = run_stage("ingest", ingest_features, source, columns, given.max_invalid_rows)
            elif kind == "lists":
                names = items.ids if items else next((known.ids for _, known in descriptors if known.ids), None)
                result = run_stage("ingest", ingest_lists, source, columns, names if source.format == "text" else None)
            else:
                result = run_stage("ingest", ingest_matrix, source, kind, columns)
            descriptors.append((source.name, result))
    return descriptors


def _choose_ids(
    descriptors: list[tuple[str, Ingested]], items: Catalogue | None, items_name: str
) -> tuple[str, Texts | None]:
    """Which file gives the rows their ids and order. A descriptor without ids goes row by row with the items."""
    if items and not all(descriptor.ids for _, descriptor in descriptors):
        return items_name, items.ids
    return next(((name, known.ids) for name, known in descriptors if known.ids), (descriptors[0][0], None))


def _rows_of(run_stage: RunStage, name: str, descriptor: Ingested, ids_name: str, ids: Texts) -> np.ndarray:
    """For each of `ids`, its row in the descriptor."""
    if descriptor.ids and descriptor.ids is not ids:
        return tabular.match_all(run_stage, name, descriptor.ids, ids_name, ids)
    if len(descriptor.values) != len(ids):
        raise InputError(
            f"{name}: has {len(descriptor.values)} rows, but {ids_name} has {len(ids)}",
            "without ids in both, they are matched row by row",
        )
    return np.arange(len(ids), dtype=np.int32)


def _skip_invalid(
    descriptors: list[tuple[str, Ingested]], rows: list[np.ndarray], ids: Texts, limit: int
) -> tuple[list[int], list[dict[str, Any]]]:
    """The items that are invalid in any descriptor, and a record of each invalid row."""
    dropped, skipped = set(), []
    for (name, descriptor), own in zip(descriptors, rows, strict=True):
        for item in np.flatnonzero(np.isin(own, descriptor.invalid)).tolist() if descriptor.invalid else ():
            dropped.add(item)
            skipped.append({"file": name, "row": int(own[item]), "id": ids[item]})
    if len(dropped) > min(limit, len(ids) - 1):
        cause = "none is left" if len(dropped) == len(ids) else f"input.max_invalid_rows is {limit:,}"
        raise InputError(f"{skipped[0]['file']}: {len(dropped):,} items have invalid features, and {cause}")
    for record in skipped:
        log.warning("%(file)s, row %(row)d: skipped item %(id)r, which has a NaN, infinite or huge value", record)
    return sorted(dropped), skipped
