"""The re-ranking paper's tables, in Markdown: MAP and the bull's eye score before and after."""

import tomllib
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np

from jobs.collections_folder import descriptors
from mtl.evaluation.change import Change
from mtl.evaluation.measures import BULLS_EYE_DEPTH


@click.command(help=__doc__)
@click.argument("config", type=click.File("rb"))
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path), help="Labelled collections.")
def main(config: BinaryIO, data: Path) -> None:
    settings = tomllib.load(config)
    paper = settings["paper"]
    print("| descriptor | depth | MAP before | after | gain | at 99% | default method | bull's eye before | after |")
    print("|---" * 9 + "|")
    for descriptor in descriptors(data, settings["metric"]):
        runs = [descriptor.hits(method="none", size=paper["size"]), descriptor.hits(**paper)]
        before, after = (hits.average_precision() for hits in runs)
        change = Change.of(before, after, np.zeros(1))
        default = descriptor.hits(size=paper["size"]).average_precision().mean()
        cells = [descriptor.name, str(runs[0].found.shape[1]), f"{change.before:.2f}", f"{change.after:.2f}"]
        cells += [f"{change.gain:+.1f}%", change.verdict, f"{default:.2f}"]
        cells += [f"{hits.recall(BULLS_EYE_DEPTH).mean():.2f}" for hits in runs]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
