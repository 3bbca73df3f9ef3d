"""The `mtl` command. Each command imports what it needs when it runs, so that `--help` and `query` start at once."""

from typing import Any

import click

from mtl import __version__
from mtl.cli import compare, demo, describe, evaluate, explain, export, query, report, run, versions
from mtl.cli.console import show_logs
from mtl.errors import MtlError, redact
from mtl.storage.store_errors import as_os_errors


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        show_logs()
        try:
            with as_os_errors():
                return super().invoke(context)
        except BrokenPipeError:
            raise  # click ends quietly
        except (MtlError, OSError, MemoryError) as error:
            click.echo(f"Error: {redact(str(error) or type(error).__name__)}", err=True)
            context.exit(getattr(error, "exit_status", 1))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mtl")
def main() -> None:
    """Turn feature vectors and pins into a re-ranked similar-items index."""


for command in (
    *(demo.demo, describe.describe, run.run, query.query, explain.explain, export.export, evaluate.evaluate),
    *(report.report, compare.compare, versions.status, versions.verify, versions.rollback, versions.prune),
):
    main.add_command(command)
