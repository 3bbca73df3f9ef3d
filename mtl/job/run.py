"""`mtl.run`: hold the index, build what is out of date, publish."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import mtl
from mtl.config import Config, ConfigLike, Input, load
from mtl.embedding.projection import Projection
from mtl.errors import DamagedIndexError, InputError, MtlError, redact
from mtl.exports.hand_off import check_destination, hand_off, prune_hand_off
from mtl.index import Index
from mtl.inputs.collection import Collection, descriptor_shapes, load_collection
from mtl.job import checks
from mtl.job.plan import make_plan
from mtl.pipeline.build import Built, build
from mtl.runtime.memory import Budget
from mtl.runtime.progress import Progress
from mtl.runtime.runner import Runner, open_runner, thread_runner
from mtl.storage import lock, records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageRun, StageStore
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
    allow_shrink: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Build or update the index that a config file, or a dict of the same shape, describes.

    Returns what `mtl run --json` prints: the live `version`, and each stage's `name`, `seconds` and `reused`.
    """
    config = config if isinstance(config, Config) else load(config)
    planned = make_plan(config)
    planned.check_disk(Folder.at(config.output))
    check_destination(config.export, Folder.at(config.output))
    store = IndexStore.claim(config.output)
    with lock.writing(store.root) as check_lock:
        outlives_us = False  # someone else's workers may still be writing after a failure
        try:
            with open_runner(config.cluster, client, progress, planned.items) as runner:
                planned.check_memory(runner.budget, one_process=not runner.client)
                outlives_us = bool(runner.client) and bool(client or not config.cluster.workers)
                return _update(store, config, runner, check_lock, refresh, allow_shrink)
        except InputError:
            if not outlives_us:
                store.discard_unpublished(config.retention.versions, config.retention.hours)
            raise


def plan(config: Config) -> dict[str, Any]:
    """What `mtl run --dry-run` shows. It starts no cluster and writes nothing."""
    planned, cluster = make_plan(config), config.cluster
    one_process = not (cluster.workers or cluster.scheduler)
    with thread_runner(cluster.memory, items=planned.items) as runner:
        budget = runner.budget if one_process else Budget(runner.budget.memory, 1)
    planned.check_disk(Folder.at(config.output))
    planned.check_memory(budget, one_process)
    return planned.describe(budget)


def _update(
    store: IndexStore, config: Config, runner: Runner, check_lock: Callable[[], None], refresh: bool, allow_shrink: bool
) -> dict[str, Any]:
    if runner.client:
        _check_workers_see(store, config, runner.client)
    live, stages = _live(store), StageStore(runner, store.root)
    try:
        collection = load_collection(config, stages)
        if not allow_shrink and (previous := live.manifest if live else store.newest_readable()):
            checks.refuse_collapse(previous, collection.counts, collection.describe())
        kept = _projections_to_keep(live, config, runner) if live and refresh else ()
        built = build(stages, collection.spaces, collection.catalogue.labels, collection.pins, config, kept)

        started, manifest = time.perf_counter(), _manifest(config, collection, built)
        changed = not live or any(live.manifest[key] != value for key, value in manifest.items())
        tables = records.tables_in(manifest["data"], store.root)
        if faults := damage(runner, (table for table in tables if table.path.rpartition("/")[0] not in stages.checked)):
            raise DamagedIndexError(faults[0])
        collection.check_unchanged()
        check_lock()
        if changed:
            store.publish(manifest | _history(store, manifest, live, stages))
        index = Index(store, store.manifest())
        hand_off(index, config.export)
        check_lock()
        store.prune(config.retention.versions, config.retention.hours)
        prune_hand_off(config.export, store.root, store.kept())
    finally:
        stages.release()
    runs = [*stages.runs.values(), StageRun("publish", time.perf_counter() - started, reused=not changed)]
    log.info("version %d %s", index.version, "published" if changed else "is up to date")
    return {
        "output": str(store.root),
        "version": index.version,
        "published": changed,
        **collection.counts,
        "unknown_pins": collection.pins.unknown if collection.pins else 0,
        "skipped": collection.skipped,
        "recall": min((one.cells.recall for one in built.ranking.searched if one.cells), default=1.0),
        "top_ten_change": index.manifest["top_ten_change"] if changed else 0.0,
        "stages": [asdict(stage) for stage in runs],
    }


def _live(store: IndexStore) -> Index | None:
    try:
        return Index(store, store.manifest()) if store.pointer()[0] else None
    except DamagedIndexError as error:
        log.warning("repairing: %s", error.cause)
        return None


def _projections_to_keep(live: Index, config: Config, runner: Runner) -> tuple[Projection, ...]:
    """Those of the live version, if they are intact and were learned under today's settings."""
    same = (live.config.embed, live.config.seed, len(live.spaces)) == (
        config.embed,
        config.seed,
        config.input.descriptors,
    )
    tables = records.tables_in(live.manifest["data"]["built"]["projections"], live.store.root)
    return live.built.projections if same and not damage(runner, tables) else ()


def _manifest(config: Config, collection: Collection, built: Built) -> Manifest:
    """What a version is. Two runs that agree on all of it have built the same version."""
    data = {
        "catalogue": collection.catalogue,
        "spaces": collection.spaces,
        "feature_names": collection.feature_names,
        "pins": collection.pins,
        "order": built.ranking.searched[0].order,
        "lists": built.lists,
        "built": built,
    }
    settings = redact(config.model_dump_json(exclude={"cluster"}, indent=0))
    described = {"inputs": collection.describe(), "skipped": collection.skipped, "data": records.encode(data)}
    return {"settings": json.loads(settings), "counts": collection.counts, **json.loads(json.dumps(described))}


def _history(store: IndexStore, manifest: Manifest, live: Index | None, stages: StageStore) -> Manifest:
    """How a version came to be."""
    return {
        "mtl": mtl.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": [asdict(stage) for stage in stages.runs.values()],
        "stage_paths": stages.paths,
        "changed": checks.changed_inputs_and_settings(live.manifest, manifest) if live else [],
        "top_ten_change": checks.top_ten_change(live, Index(store, manifest)) if live else None,
    }


def _check_workers_see(store: IndexStore, config: Config, client: "Client") -> None:
    token = time.time_ns()  # fresh, since a worker may have an index of its own at the same path
    store.attach("probe", token)
    for worker, answer in client.run(partial(_probe, store, token, config.input), on_error="return").items():
        if answer is not None:
            raise MtlError(f"worker {worker} cannot see what this machine sees: {redact(str(answer))}")


def _probe(store: IndexStore, token: int, given: Input) -> None:
    if store.attachment("probe") != token:
        raise MtlError(f"{store.root} is not the same store there")
    descriptor_shapes(given)
