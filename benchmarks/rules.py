"""Held-out recall of lists under rules, beside that of indexes built on the allowed items alone.

    python -m benchmarks.rules DATA/*/

Each folder holds features.npy, items.csv and pins.csv. Eligible items and scopes are drawn at random, which is the hard
case: an item's neighbours are then mostly hidden. Boards are cut down to the allowed items.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd

import mtl
from benchmarks.related.held_out import TOP, Collection, Trial
from mtl.model import Array

ELIGIBLE, DRAWS, SCOPES, SCORED_SCOPES = 0.05, 4, 200, 20


def lists_of(collection: Collection, trial: Trial, rows: Array, output: str, **columns: Any) -> Array:
    """The top tens of an index of these rows, as rows of the collection."""
    pins = trial.pins[trial.pins["item"].isin(rows)]
    inputs = {
        "features": collection.features[rows],
        "items": pd.DataFrame({"id": collection.ids[rows], **columns}),
        "columns": {"scope": "scope"} if "scope" in columns else {},
    } | ({"pins": pins.assign(item=collection.ids[pins["item"]])} if len(pins) else {})
    config = {"output": output, "input": inputs, "neighbors": {"metric": "cosine"}}
    mtl.run(config, allow_shrink=True, allow_change=True)
    found, lists = mtl.open_index(output).shown(slice(None), TOP)[0], np.full((trial.count, TOP), -1)
    lists[rows, : found.shape[1]] = np.where(found >= 0, rows[found], -1)
    return lists


def recalls(trial: Trial, rows: Array, lists: Array) -> list[float]:
    """One for each held-out board that has two of these rows, as the mean over those that kept their pins."""
    held, found = trial.held[:, rows], []
    for board in np.split(rows[held.indices], held.indptr[1:-1]):
        if len(board) > 1 and len(asking := board[~trial.is_new[board]]):
            found.append(100 * np.isin(lists[asking], board).sum(axis=1).mean() / min(TOP, len(board) - 1))
    return found


def hidden_recalls(trial: Trial, eligible: Array, lists: Array) -> list[float]:
    """One for each held-out board that has both kinds of item: how well the ineligible ones find the eligible."""
    found = []
    for board in np.split(trial.held.indices, trial.held.indptr[1:-1]):
        wanted = board[eligible[board]]
        asking = board[~eligible[board] & ~trial.is_new[board]]
        if len(wanted) and len(asking):
            found.append(100 * np.isin(lists[asking], wanted).sum(axis=1).mean() / min(TOP, len(wanted)))
    return found


def compare(collection: Collection, trial: Trial, folder: str) -> None:
    rng, everything = np.random.default_rng(0), np.arange(trial.count)
    scopes = rng.integers(SCOPES, size=trial.count)
    stocks = rng.random((DRAWS, trial.count)) < ELIGIBLE
    cases = {
        f"{ELIGIBLE:.0%} eligible": [({"eligible": stock}, [stock]) for stock in stocks],
        f"{SCOPES} scopes": [({"scope": scopes}, [scopes == scope for scope in range(SCORED_SCOPES)])],
    }
    for name, runs in cases.items():
        ours, alone, hidden = [], [], []
        short = 0
        for columns, pools in runs:
            lists = lists_of(collection, trial, everything, f"{folder}/whole", **columns)
            if "eligible" in columns:
                hidden += hidden_recalls(trial, columns["eligible"], lists)
            for rows in map(np.flatnonzero, pools):
                short += ((lists[rows] >= 0).sum(axis=1) < min(TOP, len(rows) - 1)).sum()
                ours += recalls(trial, rows, lists)
                with TemporaryDirectory() as own:
                    alone += recalls(trial, rows, lists_of(collection, trial, rows, f"{own}/index"))
        click.echo(f"  {name}: {np.mean(ours):.1f}; alone {np.mean(alone):.1f}; {short} lists needlessly short")
        if hidden:
            click.echo(f"    the lists of the other items: {np.mean(hidden):.1f}")


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folders: tuple[Path, ...]) -> None:
    for folder in folders:
        click.echo(folder.name)
        collection = Collection.read(folder)
        with TemporaryDirectory() as work:
            compare(collection, Trial(collection, 0), work)


if __name__ == "__main__":
    main()
