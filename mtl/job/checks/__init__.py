"""The check before a build: each input against the live version's, by id. No ranking setting enters."""

import logging
from contextlib import suppress

from mtl.config import Config
from mtl.errors import DamagedIndexError, InputError
from mtl.index import Index
from mtl.inputs.collection import Collection
from mtl.job import served
from mtl.job.checks import columns, descriptors, levels, pins, stock
from mtl.job.checks.comparison import Comparison
from mtl.job.checks.finding import ALLOW_CHANGE, ALLOW_SHRINK, Finding
from mtl.job.manifest import changed_inputs_and_settings
from mtl.runtime.runner import Runner
from mtl.storage.versions import Manifest

__all__ = ["ALLOW_CHANGE", "ALLOW_SHRINK", "Finding", "check_inputs", "not_allowed", "record", "refusal"]

log = logging.getLogger("mtl")
JUDGES = (levels.judge, stock.judge, columns.judge, descriptors.judge, pins.judge)


def check_inputs(live: Index, collection: Collection, config: Config, runner: Runner) -> list[Finding]:
    """Return all that looks like an accident upstream, whichever flags were given."""
    for key in sorted(live.manifest["inputs"].keys() - collection.sources.keys()):
        log.warning("version %d has input.%s, and this run does not", live.version, key)
    comparison = Comparison(live, collection, config, runner)
    findings: list[Finding] = []
    for judge in JUDGES:
        with suppress(DamagedIndexError):  # a damaged live version is what this run repairs
            findings.extend(judge(comparison))
    return findings


def not_allowed(findings: list[Finding], allow_shrink: bool, allow_change: bool) -> list[Finding]:
    """Return the findings that the given flags do not override."""
    is_given = {ALLOW_SHRINK: allow_shrink, ALLOW_CHANGE: allow_change}
    return [finding for finding in findings if not is_given[finding.flag]]


def refusal(findings: list[Finding], live: Index) -> InputError:
    """Return the error that names each finding, and the flags that would override them."""
    flags = sorted({finding.flag for finding in findings}, reverse=True)
    return InputError(
        "; ".join(finding.message for finding in findings),
        f"version {live.version} stays live. If this is meant, pass {' '.join(flags)}",
    )


def record(new: Index, live: Index | None, runner: Runner, allow_shrink: bool) -> Manifest:
    """Return what a new version's manifest keeps for monitoring, and for the next run's check."""
    recorded: Manifest = served.figures(new, runner) | {"changed": [], "top_ten_change": None}
    recorded["high_water"] = levels.high_water(new, None if allow_shrink else live)
    with suppress(DamagedIndexError):
        recorded["high_water"] |= pins.high_water(new, None if allow_shrink else live, runner)
    if live is not None:
        recorded["changed"] = changed_inputs_and_settings(live, new)
        with suppress(DamagedIndexError):
            recorded["top_ten_change"] = served.top_ten_change(live, new)
    return recorded
