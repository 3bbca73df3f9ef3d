from pathlib import Path
from typing import Any

import click

from mtl.cli.console import megabytes, progress
from mtl.cli.evaluate import scoring_options


@click.command()
@click.argument("location", metavar="INDEX")
@click.option("--output", required=True, metavar="FILE.html", type=click.Path(dir_okay=False, path_type=Path))
@scoring_options
def report(location: str, output: Path, **scoring: Any) -> None:
    """Write one HTML file that shows what an index does and how well."""
    from mtl.evaluation.evaluate import evaluate
    from mtl.evaluation.variant import scratch_stages
    from mtl.index import open_index
    from mtl.reporting.page import render

    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{output} does not end in .html", param_hint="--output")
    index = open_index(location)
    output.parent.mkdir(parents=True, exist_ok=True)
    with scratch_stages(index, progress()) as stages:
        page = render(index, evaluate(index, stages, **scoring), stages)
    click.echo(f"{output}: {megabytes(output.write_bytes(page.encode()))}")
