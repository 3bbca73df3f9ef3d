"""The embedding paper's table, in Markdown, for each collection in a folder."""

import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import click

from mtl.config import load
from mtl.evaluation import compare_wording as wording
from mtl.job.compare import run_comparison


@click.command(help=__doc__)
@click.argument("config", type=click.File("rb"))
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="Holds a folder for each collection, with features.npy, items.csv and pins.csv.",
)
@click.option("--splits", type=click.IntRange(2), help="In place of the config's number.")
def main(config: BinaryIO, data: Path, splits: int | None) -> None:
    settings = tomllib.load(config)
    for folder in sorted(pins.parent for pins in data.rglob("pins.csv")):
        inputs = {"features": folder / "features.npy", "items": folder / "items.csv", "pins": folder / "pins.csv"}
        with TemporaryDirectory() as output:
            job = load({"output": output, "input": inputs, "embed": settings["embed"]})
            result = run_comparison(job, splits or settings["splits"], settings["train"])
        print(f"### {folder.name}\n")
        for text, rows in ((wording.scope, wording.accuracy_rows), (wording.verdict, wording.curve_rows)):
            header, *body = rows(result)
            lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
            print(text(result), "", *lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
