from pathlib import Path
from typing import IO, Any

import click

from mtl.cli.console import megabytes, progress
from mtl.cli.evaluate import scoring_options
from mtl.cli.export import force_option


@click.command()
@click.argument("location", metavar="INDEX")
@click.option("--output", required=True, metavar="FILE.html", type=click.Path(dir_okay=False, path_type=Path))
@scoring_options
@force_option
def report(location: str, output: Path, force: bool, shelf: str | None, **scoring: Any) -> None:
    """Write one HTML file that shows what an index does and how well."""
    from mtl.evaluation.evaluate import evaluate
    from mtl.evaluation.variant import scratch_stages
    from mtl.exports.targets import check_replaceable
    from mtl.index import open_index
    from mtl.reporting.page import render
    from mtl.storage.atomic import replacing
    from mtl.storage.folder import Folder

    if output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{output} does not end in .html", param_hint="--output")
    index = open_index(location)
    check_replaceable(Folder.at(output), index, _is_report, force)
    output.parent.mkdir(parents=True, exist_ok=True)
    with scratch_stages(index, progress()) as stages:
        page = render(index, evaluate(index, stages, shelf=shelf, **scoring), stages, shelf).encode()
    with replacing(output) as stream:
        stream.write(page)
    click.echo(f"{output}: {megabytes(len(page))}")


def _is_report(stream: IO[bytes]) -> bool:
    page = stream.read()
    return b"mtl report</title>" in page and page.rstrip().endswith(b"</html>")
