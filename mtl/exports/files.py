"""`mtl export`: one file that is whole or absent."""

import os

from mtl.errors import InputError, redact
from mtl.exports import formats
from mtl.exports.blocks import list_width
from mtl.exports.targets import check_replaceable
from mtl.index import Index
from mtl.storage.folder import Folder

DEFAULT_TOP = 20
RENAMING = ("sftp", "ssh", "hdfs", "smb", "ftp")  # stores that can move a finished file into place
# Each writer, what knows its files again, and how many neighbours it gives unless told; None is all.
WRITERS = {
    ".csv": (formats.write_csv, formats.is_csv, DEFAULT_TOP),
    ".parquet": (formats.write_parquet, formats.is_parquet, DEFAULT_TOP),
    ".npy": (formats.write_npy, formats.is_npy, None),
    ".txt": (formats.write_udlf, formats.is_udlf, None),
}


def export_file(index: Index, location: str, top: int | None = None, force: bool = False) -> None:
    """Write the lists in the format that the name's ending says, replacing an earlier export at the end."""
    suffix = os.path.splitext(location)[1].lower()
    if suffix not in WRITERS:
        raise InputError(f"{redact(location)}: the name must end in one of {', '.join(WRITERS)}")
    write, is_export, default_top = WRITERS[suffix]
    target = Folder.at(location)
    target.require_atomic_writes(RENAMING)
    check_replaceable(target, index, is_export, force)
    if target.is_local and not os.path.isdir(os.path.dirname(target.url)):
        raise InputError(f"{target}: its folder does not exist")
    with target.replacing() as stream:
        write(stream, index, list_width(index, top or default_top))
