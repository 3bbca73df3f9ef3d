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
    rejected: dict[int, str] = field(default_factory=dict)  # those rolled back, pruned or not: a hash of their lists

    def fallbacks(self) -> list[int]:
        """The versions that a rollback may return to, the last to be live first."""
        earlier = [old for old in self.retired if old < (self.live or 0) and old not in self.rejected]
        return sorted(earlier, key=lambda old: (self.retired[old], old), reverse=True)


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
        by_version = ({int(old): value for old, value in found.get(key, {}).items()} for key in ("retired", "rejected"))
        return Pointer(found["version"], *by_version)

    def kept(self) -> list[int]:
        pointer = self.pointer()
        return sorted([pointer.live, *pointer.retired]) if pointer.live else []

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

    def publish(self, manifest: Manifest) -> int:
        """Flush a version's data, write its manifest, and only then move the pointer."""
        check(manifest["data"])
        (self.root / STAGES).write(MARKER, GROUP)  # so that Zarr and xarray can browse the stages
        for path in manifest["stage_paths"]:
            (self.root / path).write(MARKER, GROUP, durable=False)
            (self.root / path).flush()
        self._mark()
        version = max(self._written(), default=0) + 1
        records.write_sealed(self.root / VERSIONS, f"{version}.json", manifest | {"version": version, "format": FORMAT})
        self.point_at(version)
        return version

    def point_at(self, version: int, rejecting: dict[int, str] | None = None) -> None:
        try:
            old = self.pointer()
        except DamagedIndexError:
            old = Pointer()
        # Where the pointer is lost, any version may still have a reader.
        now = time.time()
        retired = old.retired | {old.live: now} if old.live else dict.fromkeys(self._written(), now)
        rejected = dict(sorted((old.rejected | (rejecting or {})).items())[-REJECTIONS_KEPT:])
        self._write_pointer(Pointer(version, retired, rejected))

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
        records.write_sealed(self.root, POINTER, {"version": pointer.live, "retired": retired, "rejected": rejected})


def input_hashes(inputs: dict[str, list[dict[str, Any]]]) -> dict[str, list[str]]:
    return {f"input.{key}": [file["sha256"] for file in files] for key, files in inputs.items()}
