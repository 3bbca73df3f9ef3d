"""Keeps the credentials in a URL out of indexes, messages and logs."""

import re

_SECRETS = re.compile(
    # Azure's URLs put a container, not a user, before the @.
    r"(?<=://)(?:[^/\s:@]*:[^\s@]*@(?:[^/\s]*@)?|(?<!abfs://)(?<!abfss://)(?<!az://)[^/\s]*@)|\?[\w.%-]+=[^\s'\"]*"
)


def redact(text: str) -> str:
    """The text without the user, password or query string of any URL in it."""
    return _SECRETS.sub("", text)
