"""What kind of file something is, by its name and its first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from typing import IO, Any

from mtl.errors import InputError

ENDINGS = {
    "npy": ["npy"],
    "npz": ["npz"],
    "parquet": ["parquet", "pq", "parq"],
    "arrow": ["arrow", "arrows", "feather", "ipc"],
    "csv": ["csv", "tsv"],
    "json": ["jsonl", "ndjson", "json"],
    "text": ["txt", "vec"],
}
FORMATS = {ending: kind for kind, endings in ENDINGS.items() for ending in endings}
TABLES = ("parquet", "arrow", "csv", "json", "memory")
COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"} | {
    e: e for e in ("bz2", "xz", "lz4", "zip")
}
SIGNATURES = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow", b"\xff\xff\xff\xff": "arrow", b"\x93NUMPY": "npy"}
PACKED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz", b"\x04\x22\x4d\x18": "lz4"}
# Workbooks, HDF5, pickles, ORC, Avro and SQLite.
FOREIGN = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x89HDF", b"\x80", b"Obj\1", b"SQLite format")
HEAD_BYTES = 512


def by_name(name: str) -> tuple[str, str | None]:
    """The format, or "" if the name does not say, and the compression."""
    *rest, ending = name.lower().rpartition("/")[2].split(".")
    if ending in COMPRESSIONS and rest:
        return FORMATS.get(rest[-1], ""), COMPRESSIONS[ending]
    return FORMATS.get(ending, "") if rest else "", None


def by_content(name: str, head: bytes) -> tuple[str, str | None]:
    """The first bytes overrule the name: Hive's parts have no ending, and pandas' x.parquet.gzip is plain Parquet."""
    named, compression = by_name(name)
    if signed := next((kind for start, kind in SIGNATURES.items() if head.startswith(start)), None):
        return signed, None
    packed = next((kind for start, kind in PACKED.items() if head.startswith(start)), None)
    if packed or (compression in ("bz2", "zip") and head.startswith((b"BZh", b"PK"))):
        return named or "text", packed or compression
    if named in ("npy", "npz", "parquet", "arrow"):
        return named, None
    if head.startswith(FOREIGN) or (not named and re.search(rb"[\0-\x08]", head)):
        raise not_read(name)
    return "json" if named in ("", "text") and re.match(rb'\s*\[?\s*\{\s*"', head) else named or "text", None


def not_read(name: str, what: str = "is in a format that mtl does not read") -> InputError:
    return InputError(
        f"{name}: {what}", "it reads Parquet, Arrow, CSV, TSV, JSON Lines, .npy, .npz, Zarr, UDLF's or word2vec's text"
    )


def decompressed(name: str, stream: IO[bytes], compression: str | None) -> Any:
    if compression in ("zstd", "lz4"):
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(stream, compression))
    if compression == "zip":
        archive = zipfile.ZipFile(stream)
        members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
        if len(members) != 1:
            raise InputError(f"{name}: holds {len(members)} files", "unpack it, and give the folder")
        return archive.open(members[0])
    openers: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
    return openers[compression](stream) if compression else stream
