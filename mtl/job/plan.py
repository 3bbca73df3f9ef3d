"""What a job will need, estimated from the heads of its files. A job that cannot fit is refused before it starts."""

import shutil
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from mtl.config import Config
from mtl.embedding.auto import DIMENSIONS, REDUCED
from mtl.embedding.fit import wants_side
from mtl.errors import InputError
from mtl.inputs.collection import descriptor_shapes
from mtl.inputs.lazy import tabular
from mtl.inputs.roles import check_none_named
from mtl.inputs.sources import locate
from mtl.job.holding import check_outputs
from mtl.pins.shelves import SHELVES
from mtl.runtime.budget import machine_bytes, on_threads, worker_budget
from mtl.runtime.memory import PROCESS_BYTES, Budget
from mtl.runtime.workspace import block_rows
from mtl.search.stage import is_exact
from mtl.storage.folder import Folder

# Measured on image features. Structureless data has up to L edges an item.
EDGES_PER_ITEM = 40
LIST_BYTES = 4.5  # a neighbour and its score, compressed
ITEM_BYTES, ORDER_BYTES = 30, 70  # on the client, for an item: while ids are matched, and while rows are put in order
# On disk for a while. For a pin: while pins are read, laid out, and delivered to the blocks. For an item: walks, mates.
READ_BYTES, LAID_BYTES, DELIVERED_BYTES = 180, 100, 300
REFILLED_BYTES, SCOPED_BYTES = 160, 320  # of a list that the rules leave short, and of one within a scope
WALK_BYTES, MATE_BYTES = 2500, 600


@dataclass(frozen=True)
class Stage:
    name: str
    blocks: int
    disk: int
    on_client: int = 0  # what cannot be split into blocks, on the client
    on_worker: int = 0  # and on each worker
    scratch: int = 0  # disk that is given back when the stage ends

    def times(self, runs: int) -> "Stage":
        """This stage, run for several shelves in turn."""
        return replace(self, blocks=runs * self.blocks, disk=runs * self.disk)


@dataclass(frozen=True)
class Plan:
    items: int
    pins: int
    search: str
    stages: list[Stage]

    def describe(self, budget: Budget) -> dict[str, Any]:
        """A stage's `memory` is what cannot be split, plus as much of the budget as its tables can fill."""
        read, stages = 0, []
        for stage in self.stages:
            read += stage.disk
            flexible = min(2 * read, budget.cache_bytes + budget.threads * budget.task_bytes)
            memory = PROCESS_BYTES + max(stage.on_client, stage.on_worker) + flexible
            stages.append(asdict(stage) | {"memory": memory})
        totals = {"memory": max(stage["memory"] for stage in stages), "disk": read}
        return {"items": self.items, "pins": self.pins, "search": self.search, "stages": stages, **totals}

    def check_memory(self, budget: Budget, one_process: bool) -> None:
        for stage in self.stages:
            unsplit = max(stage.on_worker, stage.on_client * one_process)
            _refuse(stage, PROCESS_BYTES + unsplit, budget.memory, "a worker", "raise cluster.memory")
            _refuse(stage, PROCESS_BYTES + stage.on_client, machine_bytes(), "this machine", "use a larger one")

    def check_disk(self, root: Folder) -> None:
        if not root.is_local:
            return
        kept = accumulate(stage.disk for stage in self.stages)
        needed = max(disk + stage.scratch for disk, stage in zip(kept, self.stages, strict=True))
        free = shutil.disk_usage(next(path for path in Path(root.url, "x").parents if path.exists())).free
        if needed > free and needed > free + root.size():  # what is there may all be reused
            raise InputError(
                f"{root}: the index needs about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free",
                "make room, choose another output or lower neighbors.size",
            )


def dry_run(config: Config) -> dict[str, Any]:
    """What `mtl run --dry-run` shows. It starts no cluster and writes nothing."""
    plan, given = make_plan(config), config.input
    if not given.items:
        check_none_named(given.columns, "input.items is not set")
    if given.items or given.pins or given.blocked or given.featured:
        tabular.check_tables(given)
    budget = worker_budget(config.cluster, plan.items)
    check_outputs(config)
    plan.check_disk(Folder.at(config.output))
    plan.check_memory(budget, one_process=on_threads(config.cluster))
    return plan.describe(budget)


def make_plan(config: Config) -> Plan:
    given, shapes = config.input, descriptor_shapes(config.input)
    count, features = shapes[0][0], shapes[: len(given.features)]
    size, method = min(config.neighbors.size, count), config.rerank.method
    lists, blocks = int(LIST_BYTES * count * size), -(-count // block_rows(count, 4 * size))
    feature_bytes = sum(rows * width * dtype.itemsize for rows, width, dtype in features)
    exact = all(is_exact(rows, width, config.neighbors.search) for rows, width, _ in features)
    pins = tabular.count_rows(locate(given.pins, "input.pins")) if given.pins else 0
    ingest_blocks = sum(-(-rows // block_rows(rows, width * dtype.itemsize)) for rows, width, dtype in shapes)
    runs = _runs(config)

    stages = [
        Stage("items", 1, 30 * count, on_client=ITEM_BYTES * count),
        Stage("ingest", ingest_blocks, sum(rows * width * dtype.itemsize for rows, width, dtype in shapes)),
    ]
    if given.pins:
        stages.append(Stage("pins", -(-pins // 10**6), 8 * pins, scratch=READ_BYTES * pins))
    if _may_project(config):
        # The projection is used only if held-out pins gain from it.
        embedded = sum(4 * rows * min(width, max(DIMENSIONS, width // 3), REDUCED) for rows, width, _ in features)
        stages += [
            Stage("fit", 1, 0, on_client=ORDER_BYTES * count, scratch=LAID_BYTES * pins),
            Stage("embed", ingest_blocks, embedded),
        ]
    elif config.embed.method not in ("none", "auto"):
        side = min(count, max((width for _, width, _ in features), default=0))
        stages += [Stage("side", 1, 8 * pins, on_client=60 * pins)] * bool(given.pins and wants_side(config.embed))
        stages += [Stage("fit", ingest_blocks, 8 * side**2, on_worker=48 * side**2)]
        stages += [Stage("embed", ingest_blocks, feature_bytes)]
    copies = feature_bytes * (not exact or method == "auto" or "cosine" in config.neighbors.metric)
    stages.append(Stage("neighbors", blocks * len(shapes), lists * len(shapes) + copies, on_client=ORDER_BYTES * count))
    if len(shapes) > 1:
        stages.append(Stage("fuse", blocks, lists))
    if method == "correlation-graph":
        edges, k = count * min(size, EDGES_PER_ITEM), config.rerank.paper_k
        stages += [
            Stage("graph", blocks, 9 * count * k + 5 * edges, on_worker=16 * count),
            Stage("components", -(-blocks // 2), 20 * count, on_client=300 * count),
        ]
    walks, tree = WALK_BYTES * count * (method == "auto"), 100 * count * (method == "correlation-graph")
    stages.append(Stage("rerank", blocks, lists, on_worker=tree, scratch=walks))
    if blends := bool(given.pins and config.rerank.uses_pins):
        scratch = MATE_BYTES * count + (LAID_BYTES + DELIVERED_BYTES) * pins
        stages.append(Stage("kinds", blocks, 8 * count, on_client=ITEM_BYTES * count))
        # A blend stores the lists of each shelf that it serves.
        blended = len(config.rerank.shelves) * (lists + 150 * count) // runs["blend"]
        stages.append(Stage("blend", blocks, blended, ITEM_BYTES * count, scratch=scratch))
        stages += [Stage("baskets", 1, 12 * pins)] * (config.rerank.shelves != ("similar",))
    if given.blocked or (given.items and tabular.has_rules(locate(given.items, "input.items"), given.columns)):
        stages += [Stage("boards", 1, 10 * pins, scratch=LAID_BYTES * pins)] * blends
        lists_bytes = (REFILLED_BYTES + SCOPED_BYTES * bool(given.columns.scope)) * count
        stages.append(Stage("rules", blocks, lists_bytes, on_worker=ITEM_BYTES * count, scratch=feature_bytes))
    stages = [stage.times(runs.get(stage.name, 1)) for stage in stages]
    return Plan(count, pins, "exact" if exact else "approximate", stages)


def _may_project(config: Config) -> bool:
    """Whether the default projection is tried."""
    is_wanted = any(SHELVES[name].is_projected for name in config.rerank.shelves)
    return config.embed.method == "auto" and bool(config.input.pins and config.input.features) and is_wanted


def _runs(config: Config) -> dict[str, int]:
    """How often each stage runs that the shelves cannot all share. Without pins, all have the same lists."""
    shelves = [SHELVES[name] for name in config.rerank.shelves]
    # The default projection serves only some shelves, so the others need a search of their own.
    may_project = _may_project(config)
    searches = len({may_project and shelf.is_projected for shelf in shelves})
    # Shelves that also learn from the same boards share a blend.
    blends = len({(may_project and shelf.is_projected, shelf.learns_within_kinds) for shelf in shelves})
    rankings = len(shelves) if config.input.pins and config.rerank.uses_pins else searches
    by_content = ("neighbors", "fuse", "graph", "components", "rerank", "kinds")
    return dict.fromkeys(by_content, searches) | {"blend": blends, "boards": blends, "rules": rankings}


def _refuse(stage: Stage, needed: int, available: int, where: str, advice: str) -> None:
    if needed > available:
        raise InputError(
            f"the {stage.name} stage needs about {needed / 1e6:,.0f} MB, and {where} has {available / 1e6:,.0f} MB",
            advice,
        )
