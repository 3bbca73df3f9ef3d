"""What a job will need, estimated from the heads of its files. A job that cannot fit is refused before it starts."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mtl.config import Config
from mtl.errors import InputError
from mtl.inputs.collection import descriptor_shapes
from mtl.inputs.sources import locate
from mtl.job.holding import check_outputs
from mtl.runtime.budget import machine_bytes, on_threads, worker_budget
from mtl.runtime.memory import PROCESS_BYTES, Budget
from mtl.runtime.workspace import block_rows
from mtl.search.stage import is_exact
from mtl.storage.folder import Folder

# Measured on image features. Structureless data has up to L edges an item.
EDGES_PER_ITEM = 40
WALK_BYTES = 4000  # an item, while the default method runs; a quarter stays
PIN_FILE_BYTES = {"parquet": 6}  # a pin's size in its file
TEXT_PIN_BYTES = 20


@dataclass(frozen=True)
class Stage:
    name: str
    blocks: int
    disk: int
    on_client: int = 0  # what cannot be split into blocks, on the client
    on_worker: int = 0  # and on each worker


@dataclass(frozen=True)
class Plan:
    items: int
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
        return {"items": self.items, "search": self.search, "stages": stages, **totals}

    def check_memory(self, budget: Budget, one_process: bool) -> None:
        for stage in self.stages:
            unsplit = max(stage.on_worker, stage.on_client * one_process)
            _refuse(stage, PROCESS_BYTES + unsplit, budget.memory, "a worker", "raise cluster.memory")
            _refuse(stage, PROCESS_BYTES + stage.on_client, machine_bytes(), "this machine", "use a larger one")

    def check_disk(self, root: Folder) -> None:
        if not root.is_local:
            return
        needed = sum(stage.disk for stage in self.stages)
        free = shutil.disk_usage(next(path for path in Path(root.url, "x").parents if path.exists())).free
        if needed > free and needed > free + root.size():  # what is there may all be reused
            raise InputError(
                f"{root}: the index needs about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free",
                "make room, choose another output or lower neighbors.size",
            )


def dry_run(config: Config) -> dict[str, Any]:
    """What `mtl run --dry-run` shows. It starts no cluster and writes nothing."""
    plan = make_plan(config)
    budget = worker_budget(config.cluster, plan.items)
    check_outputs(config)
    plan.check_disk(Folder.at(config.output))
    plan.check_memory(budget, one_process=on_threads(config.cluster))
    return plan.describe(budget)


def make_plan(config: Config) -> Plan:
    given, shapes = config.input, descriptor_shapes(config.input)
    count, features = shapes[0][0], shapes[: len(given.features)]
    size, method = min(config.neighbors.size, count), config.rerank.method
    lists, blocks = 8 * count * size, -(-count // block_rows(count, 4 * size))
    feature_bytes = sum(rows * width * dtype.itemsize for rows, width, dtype in features)
    exact = all(is_exact(rows, width, config.neighbors.search) for rows, width, _ in features)
    pins = 0
    if given.pins:
        pins = sum(
            file.size // PIN_FILE_BYTES.get(file.format, TEXT_PIN_BYTES)
            for file in locate(given.pins, "input.pins").files
        )
    ingest_blocks = sum(-(-rows // block_rows(rows, width * dtype.itemsize)) for rows, width, dtype in shapes)

    stages = [
        Stage("items", 1, 40 * count, on_client=150 * count),
        Stage("ingest", ingest_blocks, sum(rows * width * dtype.itemsize for rows, width, dtype in shapes)),
    ]
    if given.pins:
        stages.append(Stage("pins", 1, 12 * pins, on_client=100 * pins))
    if config.embed.method != "none" and (given.pins or config.embed.method != "auto"):
        side = min(count, max((width for _, width, _ in features), default=0))
        stages += [Stage("side", 1, 8 * pins, on_client=60 * pins)] * bool(given.pins)
        stages += [Stage("fit", ingest_blocks, 8 * side**2, on_worker=48 * side**2)]
        stages += [Stage("embed", ingest_blocks, feature_bytes)]
    copies = feature_bytes if not exact else 2 * feature_bytes * ("cosine" in config.neighbors.metric)
    stages.append(Stage("neighbors", blocks * len(shapes), lists * len(shapes) + copies, on_client=30 * count))
    if method == "correlation-graph":
        edges, k = count * min(size, EDGES_PER_ITEM), config.rerank.paper_k
        stages += [
            Stage("graph", blocks, count * (12 * k + 2 * size) + 6 * edges, on_worker=16 * count),
            Stage("components", -(-blocks // 2), 70 * count, on_client=300 * count),
        ]
    walks = count * min(WALK_BYTES, 40 * count) * (method == "auto")
    stages.append(Stage("rerank", blocks, lists + walks, on_worker=100 * count))
    if given.pins and config.rerank.uses_pins:
        stages.append(Stage("blend", blocks, lists + 16 * pins, on_client=60 * pins, on_worker=16 * pins))
    return Plan(count, "exact" if exact else "approximate", stages)


def _refuse(stage: Stage, needed: int, available: int, where: str, advice: str) -> None:
    if needed > available:
        raise InputError(
            f"the {stage.name} stage needs about {needed / 1e6:,.0f} MB, and {where} has {available / 1e6:,.0f} MB",
            advice,
        )
