"""Immutable versions behind one pointer. docs/format.md describes the files."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mtl.errors import DamagedIndexError, InputError
from mtl.storage import records
from mtl.storage.folder import TEMPORARY, Folder

FORMAT = 1
MARKER, POINTER, VERSIONS, STAGES, ATTACHMENTS = "zarr.json", "current.json", "versions", "stages", "attachments"
Manifest = dict[str, Any]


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
        occupied = store._holds_anything()
        if not store._is_index():
            if occupied:
                raise InputError(f"{store.root}: holds something that is not an mtl index; choose another output")
            store.root.write(MARKER, {"zarr_format": 3, "node_type": "group", "attributes": {"mtl_format": FORMAT}})
        return store

    def _holds_anything(self) -> bool:
        fs, path = self.root.locate()
        return fs.isfile(path) or any(not name.startswith(TEMPORARY) for name in self.root.names())

    def _is_index(self) -> bool:
        try:
            found = self.root.read(MARKER)["attributes"]["mtl_format"]
        except (DamagedIndexError, KeyError, TypeError):
            return False
        if found != FORMAT:
            raise InputError(f"{self.root}: has format {found}, and this mtl reads format {FORMAT}; upgrade mtl")
        return True

    def pointer(self) -> tuple[int | None, dict[int, float]]:
        """The live version, and when each of the others stopped being live."""
        pointer = records.read_sealed(self.root, POINTER) or {"version": None, "retired": {}}
        return pointer["version"], {int(version): when for version, when in pointer["retired"].items()}

    def kept(self) -> list[int]:
        live, retired = self.pointer()
        return sorted([live, *retired]) if live else []

    def manifest(self, version: int | None = None) -> Manifest:
        """A kept version's manifest; by default the live one's."""
        live, retired = self.pointer()
        if live is None:
            raise InputError(f"{self.root}: no run has finished yet, so there is nothing to read")
        if version not in (None, live, *retired):
            raise InputError(f"{self.root}: has no version {version}; it keeps {self.kept()}")
        manifest = records.read_sealed(self.root / VERSIONS, f"{version or live}.json")
        if manifest is None:
            raise DamagedIndexError(f"{self.root}/{VERSIONS}/{version or live}.json is missing")
        return manifest

    def newest_readable(self) -> Manifest | None:
        """What stands in for the live version where the pointer or its manifest is lost."""
        for version in sorted(self._written(), reverse=True):
            with suppress(DamagedIndexError):
                return records.read_sealed(self.root / VERSIONS, f"{version}.json")
        return None

    def publish(self, manifest: Manifest) -> int:
        """Flush a version's data, write its manifest, and only then move the pointer."""
        for path in manifest["stage_paths"]:
            (self.root / path).flush()
        version = max(self._written(), default=0) + 1
        records.write_sealed(self.root / VERSIONS, f"{version}.json", manifest | {"version": version})
        self.point_at(version)
        return version

    def point_at(self, version: int) -> None:
        live = None
        with suppress(DamagedIndexError):
            live, retired = self.pointer()
        # Where the pointer is lost, any version may still have a reader.
        now = time.time()
        self._write_pointer(version, retired | {live: now} if live else dict.fromkeys(self._written(), now))

    def prune(self, versions: int, hours: float) -> list[int]:
        """Keep the `versions` that were live last and all that were in the last `hours`. Remove all else."""
        live, retired = self.pointer()
        if live is None:
            return []
        latest = sorted(retired, key=retired.__getitem__, reverse=True)[: versions - 1]
        kept = {old: when for old, when in retired.items() if old in latest or when > time.time() - hours * 3600}
        needed = self._stages_of(live)
        for old in list(kept):
            try:
                needed |= self._stages_of(old)
            except DamagedIndexError:
                del kept[old]
        if kept != retired:
            self._write_pointer(live, kept)
        # The highest manifest stays, so that no number is ever used twice.
        for old in sorted(self._written())[:-1]:
            if old != live and old not in kept:
                (self.root / VERSIONS).remove(f"{old}.json")
        for name in set((self.root / STAGES).names()) - needed:
            (self.root / STAGES).remove(name)
        for folder in (self.root, self.root / VERSIONS):
            for name in folder.names():
                if name.startswith(TEMPORARY):
                    folder.remove(name)
        return sorted(retired.keys() - kept.keys())

    def discard_unpublished(self, versions: int, hours: float) -> None:
        """After refused input: remove what the run wrote, and the index itself if it never had a version."""
        if self._written():
            with suppress(DamagedIndexError):
                self.prune(versions, hours)
            return
        self.root.remove(STAGES)
        self.root.remove(f"{ATTACHMENTS}/probe.json")
        if self.root.is_local and not (self.root / ATTACHMENTS).names():
            for name in (ATTACHMENTS, "lock", MARKER):
                self.root.remove(name)
            with suppress(OSError):  # it holds something of the user's
                os.rmdir(self.root.url)

    def attach(self, name: str, value: Any) -> None:
        """Keep a JSON result, such as an experiment's, beside the versions."""
        (self.root / ATTACHMENTS).write(f"{name}.json", value)

    def attachment(self, name: str) -> Any:
        return (self.root / ATTACHMENTS).read(f"{name}.json")

    def _stages_of(self, version: int) -> set[str]:
        manifest = self.manifest(version)
        paths = manifest["stage_paths"] + [table.path for table in records.tables_in(manifest["data"], self.root)]
        return {path.split("/")[1] for path in paths}

    def _written(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in (self.root / VERSIONS).names())
        return [int(stem) for stem in stems if stem.isdigit()]

    def _write_pointer(self, live: int, retired: dict[int, float]) -> None:
        others = {str(version): when for version, when in retired.items() if version != live}
        records.write_sealed(self.root, POINTER, {"version": live, "retired": others})


def input_hashes(inputs: dict[str, list[dict[str, Any]]]) -> dict[str, list[str]]:
    return {f"input.{key}": [file["sha256"] for file in files] for key, files in inputs.items()}
