from pathlib import Path

import click

from mtl.cli.console import print_table, progress


@click.command()
@click.argument("folder", default="demo", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Write sample inputs and a config, run the job, and show the gain."""
    from mtl.cli import digits

    config = digits.write_inputs(folder)
    click.echo(
        f"Wrote {config}: real images of handwritten digits, with simulated boards."
        " catalogue.csv and orders.csv are a simulated shop.\n",
        err=True,
    )
    rows = digits.precision_table(config, progress())
    click.echo("\nThe share of an item's neighbours that show the same digit (no label was used to rank):")
    print_table(rows[0], rows[1:])
    click.echo(f"\nNext: mtl query {folder / 'index.zarr'} image-17, or copy {config} for your own files.")
