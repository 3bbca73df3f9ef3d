import shlex
from pathlib import Path

import click

from mtl.cli.console import progress


class _SeveralTexts(click.Command):
    """Reads `--text a b` as `--text a --text b`, once the table has been named."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows = spread[-2:-1] == ["--text"] and not word.startswith("-") and not args[0].startswith("-")
            spread += ["--text", word] if follows else [word]
        return super().parse_args(context, spread)


@click.command(cls=_SeveralTexts)
@click.argument("source", metavar="IMAGES|TABLE")
@click.option("--text", multiple=True, metavar="COLUMN...", help="The columns of a table to describe.")
@click.option("--id", "id_column", metavar="COLUMN", help="The table's ids, if not in a column called id.")
@click.option(
    "--descriptor",
    required=True,
    metavar="NAME",
    help="For text: tfidf, or a model, as sentence-transformers/all-MiniLM-L6-v2. For images: gist (scenes); gch, bic "
    "or acc (colour); lbp or las (texture); shape; or a model, as facebook/dinov2-small.",
)
@click.option("--prompt", metavar="TEXT", help='What a model reads before each text, as "query: " for e5.')
@click.option("--output", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the files go.")
@click.option("--workers", type=int, metavar="N", help="Use N local worker processes instead of threads.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
def describe(
    source: str,
    text: tuple[str, ...],
    id_column: str | None,
    descriptor: str,
    prompt: str | None,
    output: Path,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Turn a table's text, or a folder or zip of images, into features.npy, items.csv and config.toml."""
    from mtl.config import Cluster, parse
    from mtl.exports.targets import refuse_among_inputs
    from mtl.runtime.runner import open_runner
    from mtl.storage.folder import Folder

    if not text and (id_column or descriptor == "tfidf"):
        raise click.UsageError("name the table's columns to describe after --text")
    if prompt is not None and (not text or descriptor == "tfidf"):
        raise click.UsageError("--prompt is for a sentence model, with --text")
    with open_runner(parse(Cluster, {"workers": workers, "scheduler": scheduler}), progress=progress()) as runner:
        if text:
            from mtl.descriptors.table import describe_table

            refuse_among_inputs(Folder.at(output / "items.csv"), [source])
            table = describe_table(source, text, descriptor, output, runner, id_column, prompt)
            summary = f"{table.rows:,} rows, {table.dimensions:,} values each; {table.embedded:,} embedded now"
            click.echo(f"{output / 'features.npy'}: {summary}\nmetric: cosine")
        else:
            from mtl.descriptors.collection import describe_collection

            result = describe_collection(Path(source), descriptor, output, runner)
            click.echo(f"{output / 'features.npy'}: {result.images:,} images, {result.dimensions:,} values each")
            if result.skipped:
                click.echo(f"{output / 'skipped.csv'}: {len(result.skipped):,} skipped")
            click.echo(f"metric: {result.metric}")
    click.echo(f"next: mtl run {shlex.quote(str(output / 'config.toml'))}")
