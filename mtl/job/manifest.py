"""What a version's manifest says. docs/format.md lists its keys."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import mtl
from mtl.config import Config
from mtl.errors import redact
from mtl.index import Index
from mtl.inputs.collection import Collection
from mtl.pipeline.build import build
from mtl.runtime.code import shaping
from mtl.storage import records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore
from mtl.storage.versions import Manifest, input_hashes


def contents(config: Config, collection: Collection, shelves: list[dict[str, Any]]) -> Manifest:
    """What a version is. Two runs that agree on all of it have built the same version.

    `shelves` are the records of each shelf, the default first.
    """
    data = {
        "catalogue": collection.catalogue,
        "spaces": collection.spaces,
        "feature_names": collection.feature_names,
        "pins": collection.pins,
        **shelves[0],
        "other_shelves": shelves[1:],
    }
    settings = redact(config.model_dump_json(exclude={"cluster"}, indent=0))
    described = {"inputs": collection.describe(), "skipped": collection.skipped, "data": records.encode(data)}
    return {
        "settings": json.loads(settings),
        "counts": collection.counts,
        "code": shaping(build.__module__, Collection.__module__)["mtl"],
        **json.loads(json.dumps(described)),
    }


def history(stages: StageStore) -> Manifest:
    """How a version came to be."""
    return {
        "mtl": mtl.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": [asdict(stage) for stage in stages.runs.values()],
        "stage_paths": stages.paths,
    }


def lists_hash(manifest: Manifest) -> str:
    """A hash of the items, rules and every shelf's lists, wherever they are stored."""
    data = manifest["data"]
    shelves = [data, *data.get("other_shelves", [])]
    served = [data["catalogue"], *(shelf[name] for shelf in shelves for name in ("order", "lists"))]
    return records.fingerprint(list(records.tables_in(served, Folder(""))))


def changed_inputs_and_settings(old: Index, new: Index) -> list[str]:
    """Dotted names: `input.pins` where that content differs, `rerank.k` where that setting does."""
    before, after = _flat(old), _flat(new)
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))


def _flat(index: Index) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, section in index.config.model_dump().items():
        flat |= (
            {f"{name}.{key}": value for key, value in section.items()} if isinstance(section, dict) else {name: section}
        )
    return flat | input_hashes(index.manifest["inputs"])
