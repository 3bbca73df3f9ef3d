"""`mtl export`: one file that is whole or absent."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from tempfile import gettempdir
from typing import IO

from mtl.errors import InputError, redact
from mtl.exports import formats
from mtl.exports.blocks import ShownLists, list_width, shown_lists
from mtl.exports.leftovers import in_use, remove_leftovers
from mtl.exports.targets import check_replaceable
from mtl.index import Index
from mtl.runtime.runner import Runner, thread_runner
from mtl.serving.table import shelf_labels
from mtl.storage.folder import Folder

DEFAULT_TOP = 20  # of a table; the other formats hold whole lists
RENAMING = ("sftp", "ssh", "hdfs", "smb", "ftp")  # stores that can move a finished file into place
# Each writer, what knows its files again, and whether it writes a table with scores.
WRITERS = {
    ".csv": (formats.write_csv, formats.is_csv, True),
    ".parquet": (formats.write_parquet, formats.is_parquet, True),
    ".npy": (formats.write_npy, formats.is_npy, False),
    ".txt": (formats.write_udlf, formats.is_udlf, False),
}


def export_file(
    index: Index, location: str, top: int | None = None, force: bool = False, shelf: str | None = None
) -> None:
    """Write the lists in the format that the name's ending says, replacing an earlier export at the end.

    Without `shelf`, the file holds all shelves.
    """
    shelves = index.each_shelf(shelf)
    suffix = os.path.splitext(location)[1].lower()
    if suffix not in WRITERS:
        raise InputError(f"{redact(location)}: the name must end in one of {', '.join(WRITERS)}")
    write, is_export, is_table = WRITERS[suffix]
    target = Folder.at(location)
    target.require_atomic_writes(RENAMING)
    check_replaceable(target, index, is_export, force)
    if target.is_local and not os.path.isdir(os.path.dirname(target.url)):
        raise InputError(f"{target}: its folder does not exist")
    width = list_width(index, top or (DEFAULT_TOP if is_table else None))
    with (
        thread_runner() as runner,
        closing(_lists_in_turn(runner, shelves, width, is_table)) as lists,
        _drafting(target) as stream,
    ):
        write(stream, formats.Exported(index.catalogue.ids, width, shelf_labels(shelves), lists))


@contextmanager
def _drafting(target: Folder) -> Iterator[IO[bytes]]:
    """Open a stream that becomes the target once it is whole, after removing what killed exports left behind."""
    remove_leftovers(gettempdir())
    if target.is_local:
        remove_leftovers(os.path.dirname(os.path.realpath(target.url)))
    with ExitStack() as until_moved, target.replacing() as stream:
        if target.is_local or target.url.partition("://")[0] not in RENAMING:  # so the draft is on this machine
            until_moved.enter_context(in_use(stream.name))
        yield stream


def _lists_in_turn(runner: Runner, shelves: list[Index], width: int, scored: bool) -> Generator[ShownLists, None, None]:
    for index in shelves:
        with shown_lists(runner, index, width, scored) as lists:
            yield lists
