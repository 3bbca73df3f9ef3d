import compileall
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import mtl
from benchmarks.speed import interfaces, large, lookups, scale, serving, small
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measure import GRAPH, Bench, Row


def embedding(bench: Bench) -> Iterator[Row]:
    from benchmarks.embedding import louvain, scatters

    return (Row(*row) for part in (scatters, louvain) for row in part())


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(small.udlf, small.seventy_thousand, embedding, large.million, lookups.lookups, large.reindex, large.wide),
        *(large.workers, large.scheduler, interfaces.interfaces, interfaces.hard_shapes, serving.serving),
        *(scale.small_workers, scale.noise, scale.five_million, scale.object_store),
    )
}
folder = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--work", type=folder, required=True, help="A folder for inputs and indexes: up to 70 GB.")
@click.option("--fashion", type=folder, default="/usr/share/datasets/fashion-mnist", show_default=True)
@click.option("--udlf", type=click.Path(exists=True, path_type=Path), help="UDLF's program, beside its config.ini.")
def main(parts: tuple[str, ...], work: Path, fashion: Path, udlf: Path | None) -> None:
    """Print the speed table, or some parts of it. Exits 1 if a target is missed."""
    work.mkdir(parents=True, exist_ok=True)
    bench, met = Bench(Inputs(fashion, work), udlf), True
    compileall.compile_dir(Path(mtl.__file__).parent, quiet=1)  # as installing does
    for flags in ([], [GRAPH]):  # fills the compile cache
        bench.build("warm", *bench.inputs.with_pins(25_000), "--set=neighbors.search=approximate", *flags)
    click.echo("| work | measured | target |\n|---|---|---|")
    for name in parts or [name for name in PARTS if name != "object-store" or "MTL_TEST_BUCKET" in os.environ]:
        for row in PARTS[name](bench):
            click.echo(row)
            met &= row.met
    sys.exit(not met)


if __name__ == "__main__":
    main()
