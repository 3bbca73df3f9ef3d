"""Lines of text, of bounded length."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from mtl.errors import InputError
from mtl.inputs import limits
from mtl.inputs.files import File

BLOCK_LENGTH = 1 << 23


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
                cause = (
                    "holds zero bytes, so it is damaged or"
                    if "\0" in line and is_text(line.replace("\0", ""))
                    else "is"
                )
                raise InputError(f"{file.name}, line {number}: {cause} not UTF-8 text", 'save the file as "CSV UTF-8"')
            if len(line) > limits.MAX_LINE_LENGTH:
                limit = f"{limits.MAX_LINE_LENGTH:,} characters"
                raise InputError(f"{file.name}, line {number}: is longer than the limit of {limit}")
            yield line


def read_blocks(
    file: File, skip: int = 0, scale: int = 1, on_open_quote: Callable[[], None] | None = None
) -> Iterator[bytes]:
    """Whole lines, for Arrow to parse. With `on_open_quote`, a block that ends within quotes goes on to their end.

    Arrow's own streaming reader lets an open quote swallow a file's last block without a word, and reads zero bytes.
    """
    with open_text(file) as text:
        for _ in range(skip):
            text.readline()
        while block := text.read(BLOCK_LENGTH * scale):
            pieces, quotes, length = [block], block.count('"'), 0
            while length <= limits.MAX_LINE_LENGTH and (line := text.readline(limits.MAX_LINE_LENGTH + 1)):
                pieces.append(line)
                quotes, length = quotes + line.count('"'), length + len(line)
                if quotes % 2 == 0 or not on_open_quote:
                    break
            block = "".join(pieces)
            if length > limits.MAX_LINE_LENGTH or not is_text(block):
                for _ in read_lines(file):  # names the line
                    pass
            if quotes % 2 and on_open_quote:
                on_open_quote()
            yield block.encode() + b"\n"
