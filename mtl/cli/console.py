"""Results go to standard output; progress and logs go to standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from mtl.errors import redact
from mtl.runtime.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
shelf_option = click.option("--shelf", metavar="NAME", help="One of the index's shelves.  [default: its first]")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + redact(record.getMessage()), file=sys.stderr, flush=True)  # rich redirects this above its bar


def show_logs() -> None:
    log = logging.getLogger("mtl")
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)


def progress() -> Progress:
    """Bars on a terminal, plain log lines otherwise."""
    from mtl.cli.progress import Bars, Lines

    return Bars() if sys.stderr.isatty() else Lines()


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
