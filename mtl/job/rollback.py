"""Makes a kept version's lists live again, under today's rules."""

import logging
from collections.abc import Callable
from contextlib import suppress

from mtl.errors import DamagedIndexError, InputError
from mtl.exports.hand_off import check_destination, hand_off
from mtl.index import Index
from mtl.job import rejected
from mtl.job.carried import Carried, RuleSet, carry
from mtl.job.facts import Inputs
from mtl.runtime.runner import Runner, thread_runner
from mtl.storage.stage_store import StageStore
from mtl.storage.versions import IndexStore

log = logging.getLogger("mtl")


def restore(target: Index, with_rules: bool, check_lock: Callable[[], None]) -> int:
    """Make an intact version live, or a copy of it where today's rules differ. Returns the live version's number.

    One write of the pointer both moves it and rejects the later versions.
    """
    store = target.store
    live = _readable(store, store.pointer().live) or target
    today = _readable(store, store.pointer().rules) or live
    export = today.config.export  # where serving reads today
    check_destination(export, store.root)
    with thread_runner() as runner:
        carried = None if with_rules else _under_todays_rules(target, today, live, runner)
        rejections = _reject_later(target, live, with_rules, runner)
        check_lock()
        if carried:
            store.publish(carried.manifest, rejections)
        else:
            store.point_at(target.version, rejections, rules=None if with_rules else today.version)
        restored = Index(store, store.manifest())
        hand_off(restored, export, runner)
    return restored.version


def _readable(store: IndexStore, version: int | None) -> Index | None:
    if version in store.kept():
        with suppress(DamagedIndexError):
            return Index(store, store.manifest(version))
    return None


def _under_todays_rules(target: Index, today: Index, live: Index, runner: Runner) -> Carried | None:
    try:
        carried = carry(StageStore(runner, target.store.root), RuleSet.of(today), target, live, allow_shrink=True)
    except DamagedIndexError as error:
        log.warning("today's rules cannot be read, so version %d keeps its own: %s", target.version, error.cause)
        return None
    if carried is None:
        return None
    if (withdrawn := Index(target.store, carried.manifest).catalogue.withdrawn) is not None:
        count = int(withdrawn[:].sum())
        cause = f"{count:,} of the {len(target):,} items of version {target.version} are not in today's catalogue"
        if count == len(target):
            raise InputError(f"{cause}, so nothing could be shown", "pass --with-rules to restore that version whole")
        log.warning("%s, and are not shown. --with-rules would restore them", cause)
    log.info("the lists of version %d get today's rules: %s", target.version, ", ".join(carried.changed))
    return carried


def _reject_later(target: Index, live: Index, with_rules: bool, runner: Runner) -> dict[int, str]:
    """Blame the inputs of each later build, and return all that the pointer is to list as rejected."""
    store = target.store
    rejections = dict(store.pointer().rejected)
    for number in target.version, target.build:
        rejections.pop(number, None)

    # The last version of a build stands for it.
    later = {build: version for version, build in store.builds().items() if build > target.build}
    if with_rules and live.build == target.build and live.version > target.version:
        later[live.version] = live.version
    restored = Inputs.of(target, runner)
    marks: dict[int, list[rejected.Mark]] = {}
    for number in later.keys() - rejections.keys():
        marks[number] = []
        if bad := _readable(store, later[number]):
            overruled = bad.manifest.get("overruled", ()) if bad.build != target.build else ()
            blames_rules = with_rules and bad.version == live.version
            marks[number] = rejected.blame(Inputs.of(bad, runner), restored, overruled, blames_rules)
    rejected.remember(store, marks)
    return rejections | {number: ", ".join(mark.suspect for mark in own) for number, own in marks.items()}
