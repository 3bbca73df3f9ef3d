"""Failures that users can act on, each with the command's exit status."""

import re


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


_SECRETS = re.compile(
    # Azure's URLs put a container, not a user, before the @.
    r"(?<=://)(?:[^/\s:@]*:[^\s@]*@(?:[^/\s]*@)?|(?<!abfs://)(?<!abfss://)(?<!az://)[^/\s]*@)|\?[\w.%-]+=[^\s'\"]*"
)


def redact(text: str) -> str:
    """The text without the user, password or query string of any URL in it."""
    return _SECRETS.sub("", text)
