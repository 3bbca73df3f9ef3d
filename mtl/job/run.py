"""`mtl.run`: plan, check, build, publish."""

import logging
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mtl.config import Config, ConfigLike, load
from mtl.embedding.projection import Projection
from mtl.errors import DamagedIndexError, InputError
from mtl.exports.hand_off import check_destination, hand_off
from mtl.index import Index
from mtl.inputs.collection import Collection, load_collection
from mtl.job import checks, manifest, rejected, upkeep
from mtl.job.erasure import erase_all_but
from mtl.job.holding import Held, holding
from mtl.job.options import Options
from mtl.job.plan import make_plan
from mtl.job.rules_alone import publish_rules_despite
from mtl.pipeline.build import Built, build
from mtl.pipeline.serving import serve
from mtl.runtime.progress import Progress
from mtl.runtime.runner import Runner
from mtl.storage import records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageRun
from mtl.storage.verify import damage
from mtl.storage.versions import IndexStore, Manifest

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("mtl")


def run(
    config: ConfigLike | Config,
    *,
    client: "Client | None" = None,
    refresh: bool = False,
    erase: bool = False,
    allow_shrink: bool = False,
    allow_change: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Build or update the index that a config file, or a dict of the same shape, describes.

    Returns what `mtl run --json` prints: the live `version`, and each stage's `name`, `seconds` and `reused`.
    Where it raises `InputError`, today's sound rules still go live over the lists that were live.
    With `erase`, it returns only once nothing is left of pins that today's inputs lack.
    """
    config = config if isinstance(config, Config) else load(config)
    options = Options(client, refresh and not erase, erase, allow_shrink, allow_change, progress)
    try:
        return _build_and_publish(config, options)
    except InputError as error:
        raise publish_rules_despite(error, config, options) from None


def _build_and_publish(config: Config, options: Options) -> dict[str, Any]:
    # Plan
    plan = make_plan(config)
    plan.check_disk(Folder.at(config.output))
    check_destination(config.export, Folder.at(config.output))
    with holding(config, options.client, options.progress, plan.items) as held:
        store, stages = held.store, held.stages
        plan.check_memory(stages.runner.budget, one_process=not stages.runner.client)

        # Check
        live = _live(store)
        collection = load_collection(config, stages, stages.runner)
        earlier = live or _last_written(store)
        overruled = _check(earlier, collection, config, stages.runner, options) if earlier else set()

        # Build
        kept = _projections_to_keep(held, live, config) if live and options.refresh else ()
        catalogue = collection.catalogue
        shelves = build(stages, collection.spaces, catalogue.labels, collection.pins, config, kept, catalogue)
        records_of_shelves = [serve(stages, built, catalogue, collection.pins, config) for built in shelves.values()]

        # Publish
        started, contents = time.perf_counter(), manifest.contents(config, collection, records_of_shelves)
        _check_intact(held, contents)
        is_new = options.erase or not live or any(live.manifest.get(key) != value for key, value in contents.items())
        if is_new:
            baseline = None if options.erase else earlier  # its figures count the erased pins
            contents |= checks.record(Index(store, contents), baseline, stages.runner, options.allow_shrink)
            contents |= manifest.lineage(contents, live, overruled)
        held.check_lock()
        if is_new:
            store.publish(contents | manifest.history(stages))
        index = Index(store, store.manifest())
        hand_off(index, config.export, stages.runner)
        held.check_lock()
        if options.erase:
            erase_all_but(index, stages.runner, held.check_lock)
        _, not_removed = upkeep.remove_old(store, config.export, config.retention.versions, config.retention.hours)

    for failure in not_removed:
        log.warning("could not remove %s", failure)
    log.info("version %d %s", index.version, "published" if is_new else "is up to date")
    runs = [*stages.runs.values(), StageRun("publish", time.perf_counter() - started, reused=not is_new)]
    return _summary(index, is_new, collection, shelves) | {
        "not_removed": not_removed,
        "stages": list(map(asdict, runs)),
    }


def _check(live: Index, collection: Collection, config: Config, runner: Runner, options: Options) -> set[str]:
    """Refuse inputs that look like an accident. Returns those, rules aside, for which a flag overruled that."""
    findings = checks.check_inputs(live, collection, config, runner)
    findings += rejected.findings(live, collection, config, runner)
    if standing := checks.not_allowed(findings, options.allow_shrink, options.allow_change):
        raise checks.refusal(standing, live)
    return {finding.input for finding in findings if finding.input and not finding.doubts_rules}


def _live(store: IndexStore) -> Index | None:
    try:
        return Index(store, store.manifest()) if store.pointer().live else None
    except DamagedIndexError as error:
        log.warning("repairing: %s", error.cause)
        return None


def _last_written(store: IndexStore) -> Index | None:
    return Index(store, newest) if (newest := store.newest_readable()) else None


def _projections_to_keep(held: Held, live: Index, config: Config) -> tuple[Projection, ...]:
    """Those of the live version, if they are intact and were learned under today's settings."""
    old = live.config
    same = (old.embed, old.seed, len(live.spaces)) == (config.embed, config.seed, config.input.descriptors)
    same &= old.rerank.min_users == config.rerank.min_users
    shelf = max(live.each_shelf(), key=_learned)
    tables = records.tables_in(shelf.data["built"]["projections"], live.store.root)
    return shelf.built.projections if same and not damage(held.stages.runner, tables) else ()


def _learned(shelf: Index) -> tuple[bool, bool]:
    """Whether a shelf has a projection, and whether one was tried for it: a fit that found no gain is kept too."""
    projections = shelf.data["built"]["projections"]
    return any(one["components"] for one in projections), any(one.get("provenance") for one in projections)


def _check_intact(held: Held, contents: Manifest) -> None:
    """Read back every chunk that this run has not read already."""
    tables = records.tables_in(contents["data"], held.store.root)
    unread = (table for table in tables if table.path.rpartition("/")[0] not in held.stages.checked)
    if faults := damage(held.stages.runner, unread):
        raise DamagedIndexError(faults[0])


def _summary(index: Index, published: bool, collection: Collection, shelves: dict[str, Built]) -> dict[str, Any]:
    searches = [one for built in shelves.values() for one in built.ranking.searched]
    return {
        "output": str(index.store.root),
        "version": index.version,
        "published": published,
        **collection.counts,
        "unknown_pins": collection.pins.unknown if collection.pins else 0,
        "skipped": collection.skipped,
        "recall": min((one.cells.recall for one in searches if one.cells), default=1.0),
        "served": index.manifest["served"],
        "shelves": index.manifest["shelves"],
        "top_ten_change": index.manifest["top_ten_change"] if published else 0.0,
    }
