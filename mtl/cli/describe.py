import shlex
from pathlib import Path

import click

from mtl.cli.console import progress


@click.command()
@click.argument("images", type=click.Path(path_type=Path))
@click.option(
    "--descriptor",
    required=True,
    metavar="NAME",
    help="gist (scenes); gch, bic or acc (colour); lbp or las (texture); shape; or a model, as facebook/dinov2-small.",
)
@click.option("--output", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the files go.")
@click.option("--workers", type=int, metavar="N", help="Use N local worker processes instead of threads.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
def describe(images: Path, descriptor: str, output: Path, workers: int | None, scheduler: str | None) -> None:
    """Turn a folder or zip of images into features.npy, items.csv and config.toml. Sub-folders become labels."""
    from mtl.config import Cluster, parse
    from mtl.descriptors.collection import describe_collection
    from mtl.runtime.runner import open_runner

    with open_runner(parse(Cluster, {"workers": workers, "scheduler": scheduler}), progress=progress()) as runner:
        result = describe_collection(images, descriptor, output, runner)
    click.echo(f"{output / 'features.npy'}: {result.images:,} images, {result.dimensions:,} values each")
    if result.skipped:
        click.echo(f"{output / 'skipped.csv'}: {len(result.skipped):,} skipped")
    click.echo(f"metric: {result.metric}")
    click.echo(f"next: mtl run {shlex.quote(str(output / 'config.toml'))}")
