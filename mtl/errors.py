"""Failures that users can act on, each with the command's exit status."""

import re


class MtlError(Exception):
    """The job failed. Its text is the `cause`, then any `advice`."""

    exit_status = 1

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}" if self.advice else self.cause


class InputError(MtlError, ValueError):
    """A file, setting or argument is wrong. The message names the file, the place and the cause."""

    exit_status = 2


class DamagedIndexError(MtlError):
    """Part of an index is missing or fails its checksum."""

    def __init__(self, cause: str, advice: str = "`mtl run` rebuilds it") -> None:
        super().__init__(cause, advice)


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
