"""Lines of text, of bounded length."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.sources import File


@contextmanager
def open_text(file: File) -> Iterator[TextIO]:
    """Bytes that are not UTF-8 come through marked, so that their line can be named."""
    with file.open() as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")


def is_text(text: str) -> bool:
    return "\0" not in text and (text.isascii() or not re.search("[\udc80-\udcff]", text))


def read_lines(file: File) -> Iterator[str]:
    """Each line with its ending."""
    with open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.MAX_LINE_LENGTH + 1), ""), 1):
            if not is_text(line):
                cause = "holds zero bytes, so it is half-copied or" if "\0" in line else "is"
                raise InputError(f'{file.name}, line {number}: {cause} not UTF-8 text; save the file as "CSV UTF-8"')
            if len(line) > limits.MAX_LINE_LENGTH:
                limit = f"{limits.MAX_LINE_LENGTH:,} characters"
                raise InputError(f"{file.name}, line {number}: is longer than the limit of {limit}")
            yield line
