"""The rules that may go live on a day whose build may not. Each file is read and judged by itself."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from mtl.config import Config
from mtl.errors import InputError
from mtl.index import Index
from mtl.inputs.collection import PAIRS, Collection, load_collection, load_items, load_pairs
from mtl.job import checks, manifest, rejected
from mtl.job.carried import RULE_COLUMNS, RULE_INPUTS, RuleSet, matched
from mtl.job.options import Options
from mtl.model import Catalogue
from mtl.storage.stage_store import StageStore

log = logging.getLogger("mtl")


@dataclass
class SoundRules:
    """Reads today's rules. Where a file is unreadable, in doubt or no longer named, the live version's rules stay."""

    live: Index
    config: Config
    stages: StageStore
    options: Options

    def read(self) -> RuleSet:
        earlier = RuleSet.of(self.live)
        sound: dict[str, Collection] = {}
        catalogue = earlier.catalogue
        for items in self._catalogues(earlier):
            if not self._doubted(items):
                sound["items"] = items
                catalogue = items.rules
                break
        earlier_pairs = matched(self.stages, earlier.catalogue, catalogue)
        for key in PAIRS:
            if pairs := self._sound_pairs(key, catalogue):
                sound[key] = pairs
            catalogue = replace(catalogue, **{key: getattr(pairs.catalogue if pairs else earlier_pairs, key)})
        return self._described(catalogue, sound, earlier)

    def _catalogues(self, earlier: RuleSet) -> Iterator[Collection]:
        """Yield the items as a build would have them, and then as their own file alone has them."""
        given = self.config.input.model_copy(update=dict.fromkeys(("pins", *PAIRS)))
        if given.items or "items" not in earlier.inputs:
            with suppress(InputError):
                yield load_collection(self.config.model_copy(update={"input": given}), self.stages, self.stages.runner)
        if given.items:
            # A file that had a row for every item says which items there are. Any other only adds to what is known.
            counts = self.live.manifest["counts"]
            ids = None if counts.get("item_rows", 0) >= counts["items"] else earlier.catalogue.ids
            with suppress(InputError):
                yield load_items(given, self.stages, ids)

    def _sound_pairs(self, key: str, catalogue: Catalogue) -> Collection | None:
        if getattr(self.config.input, key):
            with suppress(InputError):
                pairs = load_pairs(self.config.input, key, self.stages, catalogue)
                # They are judged as they would go live: among the live items, and beside those lists' fillers.
                applied = replace(pairs, catalogue=matched(self.stages, pairs.catalogue, self.live.catalogue))
                return None if key in self._doubted(applied) else pairs
        return None

    def _doubted(self, today: Collection) -> set[str]:
        """Return the keys of the inputs whose rules are in doubt."""
        # What was left unread here is not missing, so the check is not told that the live version had it.
        inputs = {key: files for key, files in self.live.manifest["inputs"].items() if key in today.sources}
        live = Index(self.live.store, self.live.manifest | {"inputs": inputs})
        findings = checks.check_inputs(live, today, self.config, self.stages.runner)
        findings += rejected.findings(live, today, self.config, self.stages.runner)
        standing = checks.not_allowed(findings, self.options.allow_shrink, self.options.allow_change)
        return {finding.input for finding in standing if finding.doubts_rules} & today.sources.keys()

    def _described(self, catalogue: Catalogue, sound: dict[str, Collection], earlier: RuleSet) -> RuleSet:
        """Record for each input whether its rules come from today's file or from the earlier one."""
        settings = manifest.settings(self.config)
        given = settings["input"]
        inputs = dict(earlier.inputs)
        for key in RULE_INPUTS:
            if key not in sound:
                if given[key]:
                    log.warning("input.%s is unreadable or in doubt, so its rules stay as they were", key)
                given[key] = earlier.settings["input"].get(key)
            elif files := sound[key].describe().get(key):
                inputs[key] = files
        if "items" not in sound:
            given["columns"] |= {role: earlier.settings["input"]["columns"].get(role) for role in RULE_COLUMNS}
        return RuleSet(catalogue, settings, inputs)
