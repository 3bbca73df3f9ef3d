"""The check before publishing: a new version against the live one, on what users are served."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from mtl.errors import DamagedIndexError, InputError
from mtl.index import Index
from mtl.job import served
from mtl.job.manifest import changed_inputs_and_settings, lists_hash
from mtl.runtime.runner import Runner
from mtl.storage.versions import Manifest

LEAST_KEPT, LEAST_ANSWERED, MOST_REPLACED = 2 / 3, 0.9, 0.8
FEW_BLOCKED = 30  # so few pairs are kept by hand, and may all go at once
# Each figure that must not collapse: its words, and the input that it counts.
WATCHED = {
    "items": ("items", None),
    "item_rows": ("item rows", "items"),
    "pins": ("pins", "pins"),
    "blocked": ("blocked pairs", "blocked"),
    "eligible": ("eligible items", None),
    "rows": ("rows in the top tens", None),
    "full": ("percent of lists full", None),
    "answered": ("percent of lists not empty", None),
}
ITEM_COLUMNS = {
    "eligible": "eligible",
    "group": "groups",
    "scope": "scopes",
    "title": "titles",
    "label": "labels",
    "image": "images",
}
RANKING_SETTINGS = ("seed", "embed", "neighbors", "rerank", "input")
RULE_SETTINGS = ("input.blocked", "input.columns")
log = logging.getLogger("mtl")


def check(new: Index, live: Index | None, runner: Runner, allow_shrink: bool, allow_change: bool) -> Manifest:
    """Refuse a version that looks like an accident upstream. Returns what its manifest records of the check."""
    figures = _figures(new, runner)
    levels = _all_levels(new, figures)
    found: Manifest = figures | {"high_water": levels, "changed": [], "top_ten_change": None}
    if live is None:
        return found
    marks = {name: mark for name, mark in _high_water(live, new, runner).items() if name in levels}
    found["changed"] = changed_inputs_and_settings(live, new)
    if not allow_shrink:
        found["high_water"] = {name: max(level, marks.get(name, 0)) for name, level in levels.items()}
    shrunk, changed = [*_collapses(new, levels, marks), *_lost_columns(live, new)], list(_rejected(live, new))
    with suppress(DamagedIndexError):  # a damaged live version is what this run repairs
        found["top_ten_change"] = served.top_ten_change(live, new)
        if not shrunk and not allow_change:  # a collapse accounts for any change
            upheavals = (_upheaval(*shelves, found["changed"]) for shelves in served.same_shelves(live, new))
            changed += islice(chain.from_iterable(upheavals), 1)
    findings = {"--allow-shrink": [] if allow_shrink else shrunk, "--allow-change": [] if allow_change else changed}
    if flags := [flag for flag, causes in findings.items() if causes]:
        raise InputError(
            "; ".join(cause for causes in findings.values() for cause in causes),
            f"version {live.version} stays live. If this is meant, pass {' '.join(flags)}",
        )
    return found


def _figures(index: Index, runner: Runner) -> Manifest:
    """What each shelf serves. `served` has the default shelf's figures, beside those of the rules."""
    shelves = {one.shelf: served.list_figures(one, runner) for one in index.each_shelf()}
    return {"served": served.rule_figures(index) | shelves[index.shelf], "shelves": shelves}


def _all_levels(index: Index, figures: Manifest) -> dict[str, int]:
    """The levels of shelves other than the default have names such as `together.rows`."""
    levels = _levels(index.manifest["counts"] | figures["served"])
    for shelf in index.shelf_names[1:]:
        own = _levels({"items": len(index)} | figures["shelves"][shelf])
        levels |= {f"{shelf}.{name}": level for name, level in own.items() if name != "items"}
    return levels


def _levels(figures: dict[str, int]) -> dict[str, int]:
    lacking = {"full": "short_lists", "answered": "empty_lists"}
    shares = {
        name: round(100 - 100 * figures[key] / figures["items"]) for name, key in lacking.items() if key in figures
    }
    return {name: figures[name] for name in WATCHED if name in figures} | shares


def _high_water(live: Index, new: Index, runner: Runner) -> dict[str, int]:
    """The highest levels since a drop was last allowed, so that a slow decline adds up."""
    if not (marks := dict(live.manifest.get("high_water", {}))):
        marks = _levels(live.manifest["counts"])
        with suppress(DamagedIndexError):
            marks = _all_levels(live, _figures(live, runner))
    if new.config.neighbors.size < live.config.neighbors.size and new.config.neighbors.size <= served.TOP:
        marks = {key: mark for key, mark in marks.items() if _figure(key) != "rows"}
    # A file that is no longer configured was dropped on purpose.
    sources = (None, *new.manifest["inputs"])
    return {key: mark for key, mark in marks.items() if WATCHED[_figure(key)][1] in sources}


def _figure(key: str) -> str:
    """The name of a level, without its shelf."""
    return key.rpartition(".")[2]


def _collapses(new: Index, levels: dict[str, int], marks: dict[str, int]) -> Iterator[str]:
    for key, mark in marks.items():
        shelf, _, name = key.rpartition(".")
        words, source = WATCHED[name]
        least = LEAST_ANSWERED if name == "answered" else LEAST_KEPT
        too_few = {"blocked": FEW_BLOCKED, "full": 50, "answered": 50}.get(name, 0)  # a small share is mostly noise
        if levels[key] < least * mark and mark > too_few:
            place = _path(new, source or ("items" if name == "eligible" else None))
            on_shelf = f" on the shelf {shelf}" if shelf else ""
            yield f"{place}: gives {levels[key]:,} {words}{on_shelf}, down from {mark:,}"
            if name in ("items", "eligible", "rows"):
                return  # the rest follows from it


def _lost_columns(live: Index, new: Index) -> Iterator[str]:
    """Those that are gone or empty, though their file and name are configured as before.

    A forgotten flag must not put sold-out items on show or lift `min_users`, so those two count under any name.
    """
    old_input, new_input = live.config.input, new.config.input
    held: list[tuple[str, str, Any, Any]] = [
        (role, "items", getattr(live.catalogue, field), getattr(new.catalogue, field))
        for role, field in ITEM_COLUMNS.items()
    ]
    if live.pins and new.pins:
        held.append(("user", "pins", live.pins.user, new.pins.user))
    for role, source, before, after in held:
        name = getattr(new_input.columns, role)
        configured = source in new.manifest["inputs"] or source not in live.manifest["inputs"]
        if before is None or after is not None:
            continue
        if configured and (name == getattr(old_input.columns, role) or role in ("eligible", "user")):
            yield f"{_path(new, source)}: the column {name!r} is gone or empty"
        else:
            log.warning("version %d has a column for %s, and this run names none", live.version, role)
    for source in sorted(live.manifest["inputs"].keys() - new.manifest["inputs"].keys()):
        log.warning("version %d has input.%s, and this run does not", live.version, source)


def _rejected(live: Index, new: Index) -> Iterator[str]:
    with suppress(DamagedIndexError):
        for version, content in new.store.pointer().rejected.items():
            if content == lists_hash(new.manifest) != lists_hash(live.manifest):
                yield f"{new.store.root}: these are the lists of version {version}, which was rolled back"
                return


def _upheaval(live: Index, new: Index, changed: list[str]) -> Iterator[str]:
    """Nearly all lists replaced, with no cause in mtl, its settings or the set of inputs."""
    inputs = {f"input.{key}" for key in new.manifest["inputs"]}
    files = [name for name in changed if name in inputs and name != "input.blocked"]
    if not files or _setup(live) != _setup(new):
        return
    if any(name.startswith(RANKING_SETTINGS) and name not in {*inputs, *RULE_SETTINGS} for name in changed):
        return
    # New rules may change what is shown, but not the lists behind it.
    listing = served.before_rules if set(changed) & set(RULE_SETTINGS) else served.shown
    only_pins, share, what = files == ["input.pins"], served.share_replaced(live, new, listing), "the top tens"
    if share <= MOST_REPLACED and new.pins and not only_pins:  # steady pins would hide features gone wrong
        share, what = served.share_replaced(live, new, served.nearest), "the nearest neighbours"
    if share > MOST_REPLACED and not _follows_from_more_pins(live, new, only_pins):
        places = ", ".join(_path(new, name.removeprefix("input.")) for name in files)
        yield f"{places}: {share:.0%} of {what} would be replaced, as when rows no longer match their ids"


def _follows_from_more_pins(live: Index, new: Index, only_pins: bool) -> bool:
    """A few can tip the choice of a projection, and so change every list."""
    before, after = (index.data["built"]["projections"] for index in (live, new))
    refitted = before != after and served.share_of_features_kept(live, new) > LEAST_KEPT
    return (only_pins or refitted) and served.share_of_pins_kept(live, new) > 1 / 2


def _setup(index: Index) -> tuple[Any, ...]:
    manifest = index.manifest
    files = {key: len(found) for key, found in manifest["inputs"].items() if key != "blocked"}
    ranked_by = index.config.input.columns.model_dump(exclude={"eligible", "group", "scope", "title", "image"})
    return manifest.get("code"), files, ranked_by, index.pins is None


def _path(index: Index, source: str | None) -> str:
    inputs = index.manifest["inputs"]
    return inputs.get(source, next(iter(inputs.values())))[0]["path"]
