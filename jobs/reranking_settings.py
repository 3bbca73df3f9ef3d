"""MAP against k and against the first threshold: Markdown tables, and a picture."""

import tomllib
from pathlib import Path
from typing import BinaryIO

import click

from jobs.collections_folder import descriptors
from mtl.reporting.plots import draw_curves, figure


@click.command(help=__doc__)
@click.argument("config", type=click.File("rb"))
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path), help="Labelled collections.")
@click.option("--only", default="*/*", help="A pattern for COLLECTION/DESCRIPTOR.")
@click.option("--output", required=True, type=click.Path(dir_okay=False), help="The picture: .png, .svg or .pdf.")
def main(config: BinaryIO, data: Path, only: str, output: str) -> None:
    settings = tomllib.load(config)
    paper, varied = settings["paper"], settings["vary"]
    found = list(descriptors(data, settings["metric"], only))
    measure = f"MAP at depth {paper['size']}, or n if less"
    with figure(5 * len(varied) + 2, 4) as picture:
        for axes, (key, values) in zip(picture.subplots(1, len(varied), squeeze=False)[0], varied.items(), strict=True):
            curves = {
                one.name: [one.hits(**paper | {key: value}).average_precision().mean() for value in values]
                for one in found
            }
            print(f"{measure}\n\n| {key} | {' | '.join(map(str, values))} |\n{'|---' * (len(values) + 1)}|")
            for name, curve in curves.items():
                print(f"| {name} | {' | '.join(f'{score:.2f}' for score in curve)} |")
            print()
            draw_curves(axes, values, curves, key, measure)
        picture.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        picture.savefig(output, dpi=110)


if __name__ == "__main__":
    main()
