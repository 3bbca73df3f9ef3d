"""Immutable versions behind one pointer. docs/format.md describes the files."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mtl.errors import DamagedIndexError, InputError
from mtl.storage import records
from mtl.storage.atomic import is_temporary
from mtl.storage.folder import Folder
from mtl.storage.schema import FORMAT, check, upgraded

MARKER, POINTER, VERSIONS, STAGES, ATTACHMENTS = "zarr.json", "current.json", "versions", "stages", "attachments"
GROUP = {"zarr_format": 3, "node_type": "group"}
REJECTIONS_KEPT = 100
Manifest = dict[str, Any]


@dataclass(frozen=True)
class Pointer:
    live: int | None = None
    retired: dict[int, float] = field(default_factory=dict)  # when each other kept version stopped being live
    rejected: dict[int, str] = field(default_factory=dict)  # those rolled back, pruned or not, and what was blamed
    rules: int | None = None  # after a rollback, the version with today's catalogue, which may be larger


@dataclass(frozen=True)
class IndexStore:
    root: Folder

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "IndexStore":
        store = cls(Folder.at(location))
        if not store._is_index():
            raise InputError(f"{store.root}: {'is not an mtl index' if store._holds_anything() else 'no such index'}")
        return store

    @classmethod
    def claim(cls, location: str) -> "IndexStore":
        """Open an index for writing, or begin one where there is nothing."""
        store = cls(Folder.at(location))
        store.root.require_atomic_writes()
        occupied = store._holds_anything()
        if not store._is_index():
            if occupied:
                raise InputError(f"{store.root}: holds something that is not an mtl index", "choose another output")
            store._mark()
        return store

    def _mark(self) -> None:
        self.root.write(MARKER, GROUP | {"attributes": {"mtl_format": FORMAT}})

    def _holds_anything(self) -> bool:
        fs, path = self.root.locate()
        return fs.isfile(path) or any(not is_temporary(name) for name in self.root.names())

    def _is_index(self) -> bool:
        try:
            found = self.root.read(MARKER)["attributes"]["mtl_format"]
        except (DamagedIndexError, KeyError, TypeError):
            return False
        if found not in range(1, FORMAT + 1):
            raise InputError(f"{self.root}: has format {found}, and this mtl reads up to {FORMAT}", "upgrade mtl")
        return True

    def pointer(self) -> Pointer:
        found = records.read_sealed(self.root, POINTER) or {"version": None}
        retired = {int(old): when for old, when in found.get("retired", {}).items()}
        rejected = {int(old): blamed for old, blamed in found.get("rejected", {}).items()}
        return Pointer(found["version"], retired, rejected, found.get("rules"))

    def kept(self) -> list[int]:
        pointer = self.pointer()
        return sorted([pointer.live, *pointer.retired]) if pointer.live else []

    def builds(self) -> dict[int, int]:
        """For each kept version, in order, the first version that had the same lists."""
        builds = {version: version for version in self.kept()}
        for version in builds:
            with suppress(DamagedIndexError):
                builds[version] = self.manifest(version).get("build", version)
        return builds

    def fallbacks(self, with_rules: bool = False) -> list[int]:
        """The versions that a rollback may return to, the last to be live first.

        They are one version of each earlier build or, `with_rules`, all earlier versions.
        """
        pointer, builds = self.pointer(), self.builds()
        if pointer.live is None:
            return []
        chosen: dict[int, int] = {}
        for old in sorted(pointer.retired, key=lambda old: (pointer.retired[old], old), reverse=True):
            is_earlier = (builds[old], old) < (builds[pointer.live], pointer.live if with_rules else 0)
            if is_earlier and not pointer.rejected.keys() & {old, builds[old]}:
                chosen.setdefault(old if with_rules else builds[old], old)
        return list(chosen.values())

    def manifest(self, version: int | None = None) -> Manifest:
        """A kept version's manifest; by default the live one's."""
        live = (pointer := self.pointer()).live
        if live is None:
            raise InputError(f"{self.root}: no run has finished yet, so there is nothing to read")
        if version not in (None, live, *pointer.retired):
            raise InputError(f"{self.root}: has no version {version}; it keeps {self.kept()}")
        manifest = records.read_sealed(self.root / VERSIONS, f"{version or live}.json")
        if manifest is None:
            raise DamagedIndexError(f"{self.root}/{VERSIONS}/{version or live}.json is missing")
        return upgraded(manifest)

    def newest_readable(self) -> Manifest | None:
        """What stands in for the live version where the pointer or its manifest is lost."""
        for version in sorted(self._written(), reverse=True):
            with suppress(DamagedIndexError):
                return (
                    upgraded(found) if (found := records.read_sealed(self.root / VERSIONS, f"{version}.json")) else None
                )
        return None

    def publish(self, manifest: Manifest, rejected: dict[int, str] | None = None) -> int:
        """Flush a version's data, write its manifest, and only then move the pointer as `point_at` does."""
        check(manifest["data"])
        (self.root / STAGES).write(MARKER, GROUP)  # so that Zarr and xarray can browse the stages
        for path in manifest["stage_paths"]:
            (self.root / path).write(MARKER, GROUP, durable=False)
            (self.root / path).flush()
        self._mark()
        version = max(self._written(), default=0) + 1
        numbered = {"build": version} | manifest | {"version": version, "format": FORMAT}
        records.write_sealed(self.root / VERSIONS, f"{version}.json", numbered)
        self.point_at(version, rejected)
        return version

    def point_at(self, version: int, rejected: dict[int, str] | None = None, rules: int | None = None) -> None:
        """Make a version live. `rejected`, if given, replaces the pointer's."""
        try:
            old = self.pointer()
        except DamagedIndexError:
            old = Pointer()
        # Where the pointer is lost, any version may still have a reader.
        now = time.time()
        retired = old.retired | {old.live: now} if old.live else dict.fromkeys(self._written(), now)
        latest = sorted((old.rejected if rejected is None else rejected).items())[-REJECTIONS_KEPT:]
        self._write_pointer(Pointer(version, retired, dict(latest), rules))

    def keep_only(self, retired: list[int]) -> list[str]:
        """Forget the other retired versions, and remove their manifests. Returns the removals that failed."""
        pointer = self.pointer()
        if pointer.retired.keys() != set(retired):
            self._write_pointer(replace(pointer, retired={old: pointer.retired[old] for old in retired}))
        # The highest manifest stays, so that no number is ever used twice.
        gone = set(sorted(self._written())[:-1]) - {pointer.live, *retired}
        return (self.root / VERSIONS).remove(*(f"{old}.json" for old in sorted(gone)))

    def attach(self, name: str, value: Any) -> None:
        """Keep a JSON result, such as an experiment's, beside the versions."""
        (self.root / ATTACHMENTS).write(f"{name}.json", value)

    def attachment(self, name: str) -> Any:
        return (self.root / ATTACHMENTS).read(f"{name}.json")

    def stages_of(self, version: int) -> set[str]:
        manifest = self.manifest(version)
        paths = manifest["stage_paths"] + [table.path for table in records.tables_in(manifest["data"], self.root)]
        return {path.split("/")[1] for path in paths}

    def _written(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in (self.root / VERSIONS).names())
        return [int(stem) for stem in stems if stem.isdigit()]

    def _write_pointer(self, pointer: Pointer) -> None:
        retired, rejected = (
            {str(old): value for old, value in others.items() if old != pointer.live}
            for others in (pointer.retired, pointer.rejected)
        )
        content = {"version": pointer.live, "retired": retired, "rejected": rejected, "rules": pointer.rules}
        records.write_sealed(self.root, POINTER, content)


def input_hashes(inputs: dict[str, list[dict[str, Any]]]) -> dict[str, list[str]]:
    return {f"input.{key}": [file["sha256"] for file in files] for key, files in inputs.items()}
