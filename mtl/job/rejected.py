"""A build that was rolled back stays rejected, whatever else is edited.

A rollback blames some of the inputs in which that build differed from the one restored, and keeps a sample of those
differences. A run that would bring most of a sample back is refused.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mtl.config import Config
from mtl.errors import DamagedIndexError
from mtl.index import Index
from mtl.inputs.collection import KINDS, Collection
from mtl.job import facts, manifest
from mtl.job.checks import ALLOW_CHANGE, Finding
from mtl.job.facts import Aspect, Inputs
from mtl.model import Array
from mtl.runtime.runner import Runner
from mtl.storage.versions import IndexStore

ATTACHMENT = "rejected"
SAMPLE_FACTS = 64
OF_PINS = ("pins", "weight")  # the suspects whose facts are pins
COMPARED_PINS = 2**22
SELDOM = 1e9  # as an ordinary share: to blame only where nothing else changed


class Suspect(NamedTuple):
    """Something that may have made a build bad."""

    aspect: Aspect
    keys: tuple[str, ...]  # of [input], that it may be read from
    words: str
    ordinary: float  # the share of its facts that an ordinary day may change


@dataclass(frozen=True)
class Mark:
    """A sample of what a rejected build had changed in one suspect."""

    suspect: str
    hashes: list[int]
    were_lost: bool  # whether it lacked these facts, rather than added them


def blame(bad: Inputs, restored: Inputs, overruled: Iterable[str], with_rules: bool) -> list[Mark]:
    """Find what made a build bad, among its differences from the version that is restored.

    That is the inputs that the check had `overruled` findings about. Failing those, it is all that changed by more
    than an ordinary day changes it, and failing those, whatever came closest.
    """
    suspects = _suspects(bad)
    changes: dict[str, tuple[float, Mark]] = {}
    for name, suspect in suspects.items():
        if (with_rules or name not in facts.RULES) and not suspect.aspect.is_stored_alike(bad, restored):
            with suppress(DamagedIndexError):  # damage needs no blame, since a run repairs it
                share, mark = _change(name, suspect.aspect, bad, restored)
                if share:
                    changes[name] = share / suspect.ordinary, mark
    doubted = [name for name in changes if set(suspects[name].keys) & set(overruled)]
    weights = {name: changes[name][0] for name in doubted or changes}
    least = min(max(weights.values(), default=0), 1)
    return [changes[name][1] for name, weight in weights.items() if weight >= least]


def remember(store: IndexStore, marks: dict[int, list[Mark]]) -> None:
    """Keep the marks of some versions. They count once the pointer lists those versions as rejected."""
    kept = _remembered(store) | marks
    store.attach(ATTACHMENT, {version: list(map(asdict, own)) for version, own in kept.items()})


def forget_pins(store: IndexStore) -> None:
    """Drop the marks that are samples of pins."""
    marks = _remembered(store)
    remember(store, {version: [one for one in own if one.suspect not in OF_PINS] for version, own in marks.items()})


def findings(index: Index, collection: Collection, config: Config, runner: Runner) -> Iterator[Finding]:
    """Report each of today's inputs that holds again what a rejected build was blamed for. `index` is live."""
    marks = [(version, mark) for version, own in _remembered(index.store).items() for mark in own]
    if not marks:
        return
    live = Inputs.of(index, runner)
    today = Inputs(collection.catalogue, collection.spaces, collection.pins, config, manifest.code(), runner)
    for name, suspect in _suspects(today).items():
        own = [(version, mark) for version, mark in marks if mark.suspect == name]
        if not own or suspect.aspect.is_stored_alike(live, today):
            continue
        wanted = np.array([mark_hash for _, mark in own for mark_hash in mark.hashes], np.uint64)
        held_today = _held(suspect.aspect, today, wanted)
        held_live = np.empty(0, np.uint64)
        with suppress(DamagedIndexError):
            held_live = _held(suspect.aspect, live, wanted)
        for version, mark in own:
            # Measured from the live version, so that what a flag has let in is not refused the next day.
            if _share_of(mark, held_today) - _share_of(mark, held_live) > 1 / 2:
                key = next((key for key in suspect.keys if key in collection.sources), "")
                place = collection.sources[key][0].name if key else index.store.root
                message = f"{place}: this run has the {suspect.words} of version {version}, which was rolled back"
                yield Finding(key, message, ALLOW_CHANGE, doubts_rules=name in facts.RULES)
                break


def _suspects(inputs: Inputs) -> dict[str, Suspect]:
    content, rules = facts.CONTENT, facts.RULES
    suspects = {
        "descriptors": Suspect(content["descriptors"], KINDS, "values", ordinary=0.02),
        "pins": Suspect(content["pins"], ("pins",), "pins", ordinary=0.25),
        "ids": Suspect(facts.IDS, ("items",), "set of ids", ordinary=0.1),
        "label": Suspect(content["label"], ("items",), "labels", ordinary=0.05),
        "category": Suspect(content["category"], ("items",), "categories", ordinary=0.05),
        "attributes": Suspect(content["attributes"], ("items",), "attributes", ordinary=0.25),
        "title": Suspect(content["title"], ("items",), "titles", ordinary=SELDOM),
        "image": Suspect(content["image"], ("items",), "images", ordinary=SELDOM),
        "weight": Suspect(content["weight"], ("pins",), "weights", ordinary=SELDOM),
        "code": Suspect(facts.constant(lambda inputs: inputs.code), (), "release of mtl", ordinary=SELDOM),
        "eligible": Suspect(rules["eligible"], ("items",), "stock", ordinary=0.1),
        "scope": Suspect(rules["scope"], ("items",), "scopes", ordinary=0.05),
        "group": Suspect(rules["group"], ("items",), "groups", ordinary=0.05),
        "blocked": Suspect(rules["blocked"], ("blocked",), "blocked pairs", ordinary=0.25),
        "featured": Suspect(rules["featured"], ("featured",), "featured pairs", ordinary=0.25),
    }
    for name in facts.settings_of(inputs.config):
        suspects[name] = Suspect(facts.constant(partial(_setting, name)), (), f"setting {name}", ordinary=1)
    return suspects


def _setting(name: str, inputs: Inputs) -> object:
    return facts.settings_of(inputs.config)[name]


def _change(name: str, aspect: Aspect, bad: Inputs, restored: Inputs) -> tuple[float, Mark]:
    """Return the share of the facts that differ, and a sample of them. Items that only one side has count as ids."""
    in_restored = None if aspect is facts.IDS else np.isin(bad.id_hashes, restored.id_hashes)
    in_bad = None if aspect is facts.IDS else np.isin(restored.id_hashes, bad.id_hashes)
    most_pins = max(len(side.pins.item) if side.pins else 0 for side in (bad, restored))
    one_in = 1 + most_pins // COMPARED_PINS if name in OF_PINS else 1
    new = aspect.as_set(bad, in_restored, one_in)
    old = aspect.as_set(restored, in_bad, one_in)
    added = np.setdiff1d(new, old, assume_unique=True)
    lost = np.setdiff1d(old, new, assume_unique=True)
    # What a build added is the surer sign, since any later value also lacks the one that it replaced.
    were_lost = len(lost) > 2 * len(added)
    changed = lost if were_lost else added
    return len(changed) / max(len(old), len(new), 1), Mark(name, changed[:SAMPLE_FACTS].tolist(), were_lost)


def _held(aspect: Aspect, inputs: Inputs, wanted: Array) -> Array:
    """Return those of the wanted facts that the inputs hold."""
    return np.concatenate([wanted[:0], *(hashes[np.isin(hashes, wanted)] for hashes in aspect.hashes(inputs))])


def _share_of(mark: Mark, held: Array) -> float:
    """Return the share of a mark's changes that inputs with these facts have too."""
    return float(np.mean(np.isin(np.array(mark.hashes, np.uint64), held) != mark.were_lost))


def _remembered(store: IndexStore) -> dict[int, list[Mark]]:
    try:
        rejected = store.pointer().rejected
        found = (store.attachment(ATTACHMENT) or {}) if rejected else {}
    except DamagedIndexError:
        return {}
    return {int(version): [Mark(**mark) for mark in own] for version, own in found.items() if int(version) in rejected}
