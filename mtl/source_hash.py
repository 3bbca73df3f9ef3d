"""Tells two states of the code apart where the version number does not, as between two commits."""

from functools import cache
from pathlib import Path

import xxhash


@cache
def source_hash(package: str = "") -> str:
    """A hash of the Python files of mtl, or of one of its packages."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parent.joinpath(package).rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r", b""))
    return digest.hexdigest()
