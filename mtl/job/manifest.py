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
from mtl.rules.filters import RULE_FIELDS
from mtl.runtime.code import shaping
from mtl.storage import records
from mtl.storage.folder import Folder
from mtl.storage.stage_store import StageStore
from mtl.storage.versions import Manifest, input_hashes


def contents(config: Config, collection: Collection, shelves: list[dict[str, Any]]) -> Manifest:
    """What a version is. Two runs that agree on all of it have built the same version.

    `shelves` are the records of each shelf, the default first.
    """
    return {
        "settings": settings(config),
        "counts": collection.counts,
        "code": code(),
        "data": data(collection, shelves),
        **_as_json({"inputs": collection.describe(), "skipped": collection.skipped}),
    }


def data(collection: Collection, shelves: list[dict[str, Any]]) -> dict[str, Any]:
    """Describe where all of a version's arrays are."""
    tables = {
        "catalogue": collection.catalogue,
        "rules": None if collection.rules is collection.catalogue else collection.rules,
        "spaces": collection.spaces,
        "feature_names": collection.feature_names,
        "pins": collection.pins,
        **shelves[0],
        "other_shelves": shelves[1:],
    }
    return _as_json(records.encode(tables))


def settings(config: Config) -> dict[str, Any]:
    return json.loads(redact(config.model_dump_json(exclude={"cluster"}, indent=0)))


def code() -> str:
    """Return a hash of the code that shapes the lists."""
    return shaping(build.__module__, Collection.__module__)["mtl"]


def history(stages: StageStore) -> Manifest:
    """How a version came to be."""
    return {
        "mtl": mtl.__version__,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "stages": [asdict(stage) for stage in stages.runs.values()],
        "stage_paths": stages.paths,
    }


def lineage(new: Manifest, live: Index | None, overruled: set[str]) -> Manifest:
    """Say which build a new version belongs to, and about which inputs a flag overruled the check of that build."""
    if live and _without_rules(new) == _without_rules(live.manifest):
        return {"build": live.build, "overruled": live.manifest.get("overruled", [])}
    return {"overruled": sorted(overruled)}


def _without_rules(manifest: Manifest) -> str:
    """Hash the items, descriptors, pins and every shelf's lists, wherever they are stored."""
    held = manifest["data"]
    catalogue = [table for field, table in held["catalogue"].items() if field not in RULE_FIELDS]
    lists = [shelf[name] for shelf in (held, *held.get("other_shelves", [])) for name in ("order", "lists")]
    return records.fingerprint(list(records.tables_in([catalogue, held["spaces"], held["pins"], lists], Folder(""))))


def _as_json(value: Any) -> Any:
    """Return a value as it will be read back, so that the two compare equal."""
    return json.loads(json.dumps(value))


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
