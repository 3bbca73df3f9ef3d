"""A version made of one version's lists and another day's rules, matched by id."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mtl.index import Index
from mtl.inputs.collection import PAIRS, Collection
from mtl.inputs.lazy import tabular
from mtl.job import checks, facts, manifest
from mtl.job.facts import Inputs
from mtl.model import Array, Catalogue, Pairs, Table
from mtl.pipeline.serving import serve
from mtl.rules.filters import RULE_FIELDS, unpacked
from mtl.runtime.workspace import RunStage, Workspace
from mtl.storage import records
from mtl.storage.stage_store import StageStore
from mtl.storage.versions import STAGES, Manifest

RULE_INPUTS = ("items", *PAIRS)
RULE_COLUMNS = ("eligible", "scope", "group")
RULE_STAGES = (f"{STAGES}/items-", f"{STAGES}/rules-")


@dataclass(frozen=True)
class RuleSet:
    """One day's rules, over that day's own ids."""

    catalogue: Catalogue
    settings: dict[str, Any]  # these two as in a manifest, and read only for what says where the rules came from
    inputs: dict[str, list[dict[str, Any]]]

    @classmethod
    def of(cls, index: Index) -> "RuleSet":
        """Return the rules that a version was given."""
        catalogue = index.stored("rules", Catalogue) or index.catalogue
        return cls(catalogue, index.manifest["settings"], index.manifest["inputs"])


@dataclass(frozen=True)
class Carried:
    """A version that is ready to be published."""

    manifest: Manifest
    changed: list[str]  # the rules that differ from those that its lists had


@dataclass(frozen=True)
class MovedRules:
    """The fields of a catalogue that depend on its rows."""

    eligible: Table | None
    eligible_blank: Table | None
    scopes: Table | None
    groups: Table | None
    blocked: Table | None
    featured: Pairs | None
    withdrawn: Table | None


def carry(stages: StageStore, rules: RuleSet, lists: Index, live: Index, allow_shrink: bool) -> Carried | None:
    """Put a version's lists under other rules, and refill those that are left short. None if no rule differs."""
    catalogue = matched(stages, rules.catalogue, lists.catalogue)
    before = Inputs.of(lists, stages.runner)
    if not (changed := facts.changed_rules(before, replace(before, catalogue=catalogue))):
        return None
    shelves = [serve(stages, shelf.built, catalogue, lists.pins, lists.config) for shelf in lists.each_shelf()]
    collection = Collection.of_items(catalogue, sources={})
    collection = replace(collection, spaces=lists.spaces, feature_names=lists.feature_names, pins=lists.pins)
    data = manifest.data(replace(collection, rules=_only_rules(rules.catalogue)), shelves)
    made = lists.manifest | _provenance(rules, lists.manifest) | {"data": data, "build": lists.build}
    new = Index(lists.store, made)
    recorded = checks.record(new, live, stages.runner, allow_shrink)
    if new.rules.eligible is not None:
        recorded["served"]["eligible"] = int(np.count_nonzero(new.rules.eligible[:]))  # without the withdrawn

    # The stages of the lists stay for the next run to reuse. Those of earlier rules must not pile up.
    kept = [path for path in lists.manifest["stage_paths"] if not path.startswith(RULE_STAGES)]
    used = [table.path.rpartition("/")[0] for table in records.tables_in(data, lists.store.root)]
    return Carried(
        made | recorded | manifest.history(stages) | {"stage_paths": list(dict.fromkeys(kept + used))}, changed
    )


def matched(run_stage: RunStage, rules: Catalogue, onto: Catalogue) -> Catalogue:
    """Give the items of `onto` the rules that their ids have in `rules`. Those that it lacks are withdrawn."""
    if onto.fillers is None and records.fingerprint(rules.ids) == records.fingerprint(onto.ids):
        return replace(onto, **{field: getattr(rules, field) for field in RULE_FIELDS})
    rows = tabular.rows_among(run_stage, onto.ids, rules.ids)
    moved = run_stage("rules", move_rules, _only_rules(rules), rows, _former_scopes(rules, onto), onto.fillers)
    return replace(onto, scope_names=rules.scope_names, **vars(moved))


def move_rules(
    work: Workspace, rules: Catalogue, rows: Array, former_scopes: Array | int, fillers: Table | None
) -> MovedRules:
    """The stage of `matched`. `rows` holds each item's row in `rules`, or -1. The `fillers` stay blocked."""
    is_withdrawn = rows < 0
    places = np.full(len(rules.ids), -1, np.int64)
    places[rows[~is_withdrawn]] = np.flatnonzero(~is_withdrawn)

    def column(table: Table | None, missing: Array | int) -> Array | None:
        return None if table is None else np.where(is_withdrawn, missing, table[:][rows]).astype(table.dtype)

    blocked, _ = _moved_pairs(rules.blocked, places)
    if fillers is not None:
        blocked = np.union1d(blocked, fillers[:])
    featured = None
    if rules.featured:
        keys, origins = _moved_pairs(rules.featured.keys, places)
        featured = Pairs(keys, rules.featured.places[:][origins]) if len(keys) else None
    return MovedRules(
        eligible=column(rules.eligible, False),
        eligible_blank=column(rules.eligible_blank, False),
        scopes=column(rules.scopes, former_scopes),
        groups=column(rules.groups, -1),
        blocked=blocked if len(blocked) else None,
        featured=featured,
        withdrawn=is_withdrawn if is_withdrawn.any() else None,
    )


def _only_rules(catalogue: Catalogue) -> Catalogue:
    rules = {field: getattr(catalogue, field) for field in RULE_FIELDS}
    return Catalogue(catalogue.ids, catalogue.id_order, lots=catalogue.lots, **rules)


def _moved_pairs(keys: Table | None, places: Array) -> tuple[Array, Array]:
    """Renumber the pairs whose items both have a place. Returns their keys, ascending, and where each was in `keys`."""
    items, neighbors = (places[rows] for rows in unpacked(np.empty(0, np.int64) if keys is None else keys[:]))
    known = np.flatnonzero((items >= 0) & (neighbors >= 0))
    moved = items[known] << 32 | neighbors[known]
    order = np.argsort(moved)
    return moved[order], known[order]


def _former_scopes(rules: Catalogue, onto: Catalogue) -> Array | int:
    """Number the scopes of `onto` as `rules` does, so that a withdrawn item still has a list of its own."""
    if rules.scope_names is None or onto.scope_names is None or onto.scopes is None:
        return -1
    numbers = {name: number for number, name in enumerate(rules.scope_names.tolist())}
    return np.array([*(numbers.get(name, -1) for name in onto.scope_names.tolist()), -1])[onto.scopes[:]]


def _provenance(rules: RuleSet, lists: Manifest) -> Manifest:
    """Return the `settings` and `inputs` of the lists, with those of the rules and of where versions go."""
    own, given = lists["settings"]["input"], rules.settings["input"]
    columns = own["columns"] | {role: given["columns"].get(role) for role in RULE_COLUMNS}
    settings = lists["settings"] | {section: rules.settings[section] for section in ("export", "retention")}
    settings["input"] = own | {key: given.get(key) for key in RULE_INPUTS} | {"columns": columns}
    inputs = {key: files for key, files in lists["inputs"].items() if key not in RULE_INPUTS}
    inputs |= {key: files for key, files in rules.inputs.items() if key in RULE_INPUTS}
    return {"settings": settings, "inputs": inputs}
