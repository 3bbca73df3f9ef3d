"""After a run that was refused or found bad input: today's sound rules go live over the lists that are live."""

import logging

from mtl.config import Config
from mtl.errors import InputError, MtlError, redact
from mtl.exports.hand_off import check_destination, hand_off
from mtl.index import Index, open_index
from mtl.inputs.collection import KINDS
from mtl.job import upkeep
from mtl.job.carried import carry
from mtl.job.holding import Held, check_outputs, holding
from mtl.job.options import Options
from mtl.job.sound_rules import SoundRules

log = logging.getLogger("mtl")


def publish_rules_despite(error: InputError, config: Config, options: Options) -> InputError:
    """Publish the rules that are sound and new. Returns the error to raise, which says what went live."""
    try:
        check_outputs(config)
        before = open_index(config.output)
        check_destination(config.export, before.store.root)
    except MtlError:  # nothing is live, or this config may not touch it
        return error

    # The workers need not be able to read the descriptors, which may be what failed.
    given = config.input.model_copy(update=dict.fromkeys(KINDS, ()))
    outcome = ""
    try:
        with holding(config.model_copy(update={"input": given}), options.client, options.progress, len(before)) as held:
            outcome = _publish(held, config, options)
            _deliver(held)
    except (MtlError, OSError) as failure:
        step = "the export or the pruning after that" if outcome else "putting today's rules live"
        log.warning("%s failed too: %s", step, redact(str(failure)))
    if not outcome:
        return error
    advice = error.advice.removeprefix(f"version {before.version} stays live. ")
    return InputError(f"{error.cause}; {outcome}", advice[:1].lower() + advice[1:])


def _publish(held: Held, config: Config, options: Options) -> str:
    """Return words for what went live, or "" if the live version had these rules already."""
    live = Index(held.store, held.store.manifest())
    rules = SoundRules(live, config, held.stages, options).read()
    if not (carried := carry(held.stages, rules, live, live, options.allow_shrink)):
        return ""
    held.check_lock()
    version = held.store.publish(carried.manifest)
    changed = ", ".join(carried.changed)
    return f"today's rules ({changed}) are live as version {version}, with the lists of version {live.build}"


def _deliver(held: Held) -> None:
    """Hand off even where nothing was published, since an earlier run may have been stopped before it did."""
    live = Index(held.store, held.store.manifest())
    export, retention = live.config.export, live.config.retention
    hand_off(live, export, held.stages.runner)
    held.check_lock()
    # The failed run's work stays, so that a second run with a flag is quick.
    _, not_removed = upkeep.remove_old(held.store, export, retention.versions, retention.hours, keep_attempts=True)
    for failure in not_removed:
        log.warning("could not remove %s", failure)
