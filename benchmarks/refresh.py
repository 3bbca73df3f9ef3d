"""Whether lists decay over ten refreshes, against a refit each time. Exits 1 if they fall 0.5 behind.

python -m benchmarks.refresh FOLDER

FOLDER holds features.npy, items.csv and pins.csv. A fifth of its boards score the lists. Of the other pins, half are
there at the start and the rest arrive in ten steps.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from pyarrow import csv

import mtl

STEPS, TOLERANCE = 10, 0.5
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "lfda-side": {"embed": {"method": "lfda-side"}},
    "lfda-side, pins not blended": {"embed": {"method": "lfda-side"}, "rerank": {"pins": False}},
}


def recall(config: dict[str, Any], held_out: Path, refresh: bool) -> float:
    index = mtl.open_index(mtl.run(config, refresh=refresh, allow_shrink=True, allow_change=True)["output"])
    scores = mtl.evaluate(index, pins=str(held_out)).pins
    assert scores
    return scores.recall.after


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    rng, pins = np.random.default_rng(0), csv.read_csv(folder / "pins.csv")
    boards, board = np.unique(pins["board"].to_numpy(), return_inverse=True)
    held, met = (rng.random(len(boards)) < 0.2)[board], True
    arriving = pins.take(rng.permutation(np.flatnonzero(~held)))
    click.echo("| settings | recall after ten refreshes | after a refit | the most that a refresh was behind |")
    click.echo("|---|---|---|---|")
    for name, settings in SETTINGS.items():
        with TemporaryDirectory() as scratch:
            work, scores = Path(scratch), []
            csv.write_csv(pins.filter(held), work / "held.csv")
            given = {"features": folder / "features.npy", "items": folder / "items.csv", "pins": work / "pins.csv"}
            configs = [{"output": work / output, "input": given, **settings} for output in ("refreshed", "refitted")]
            for size in np.linspace(len(arriving) // 2, len(arriving), STEPS + 1, dtype=int):
                csv.write_csv(arriving.slice(0, size), work / "pins.csv")
                scores.append([recall(config, work / "held.csv", config is configs[0]) for config in configs])
        behind = np.diff(scores).max()
        click.echo(f"| {name} | {scores[-1][0]:.2f} | {scores[-1][1]:.2f} | {behind:.2f} |")
        met &= behind < TOLERANCE
    sys.exit(not met)


if __name__ == "__main__":
    main()
