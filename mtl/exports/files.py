"""`mtl export`: one file that is whole or absent."""

import os
import uuid
from contextlib import suppress

from mtl.errors import InputError, redact
from mtl.exports import formats
from mtl.exports.blocks import list_width
from mtl.index import Index
from mtl.storage.folder import TEMPORARY, Folder

DEFAULT_TOP = 20
# Each writer, and how many neighbours it gives unless told; None is all.
WRITERS = {
    ".csv": (formats.write_csv, DEFAULT_TOP),
    ".parquet": (formats.write_parquet, DEFAULT_TOP),
    ".npy": (formats.write_npy, None),
    ".txt": (formats.write_udlf, None),
}


def export_file(index: Index, location: str, top: int | None = None) -> None:
    """Write the lists in the format that the name's ending says, replacing any file of that name at the end."""
    suffix = os.path.splitext(location)[1].lower()
    if suffix not in WRITERS:
        raise InputError(f"{redact(location)}: the name must end in one of {', '.join(WRITERS)}")
    write, default_top = WRITERS[suffix]
    target = Folder.at(location)
    fs, path = target.locate()
    if fs.isdir(path):
        raise InputError(f"{target}: is a folder")
    folder = path.rpartition("/")[0]
    if target.is_local and not fs.isdir(folder or "/"):
        raise InputError(f"{target}: its folder does not exist")
    temporary = f"{folder}/{TEMPORARY}{uuid.uuid4().hex}"
    try:
        with fs.open(temporary, "wb") as stream:
            write(stream, index, list_width(index, top or default_top))
            if target.is_local:
                stream.flush()
                os.fsync(stream.fileno())
        fs.mv(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            fs.rm_file(temporary)
