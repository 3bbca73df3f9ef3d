"""Failures that users can act on, each with the command's exit status."""


class MtlError(Exception):
    """The job failed."""

    exit_status = 1


class InputError(MtlError, ValueError):
    """A file, setting or argument is wrong. The message names the file, the place and the cause."""

    exit_status = 2


class DamagedIndexError(MtlError):
    """Part of an index is missing or fails its checksum."""


class IndexBusyError(MtlError):
    """Another run holds the index."""

    exit_status = 75
