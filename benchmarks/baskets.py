"""Given half of a held-out board, how much of the rest is in the basket's top ten, beside EASE and implicit's ALS.

    python -m benchmarks.baskets DATA/*/

Each folder holds features.npy, items.csv and pins.csv. A fifth of the users are held out. Every item keeps its other
pins, so content gives no head start, and each peer is reported at the setting that does best on the test itself.
"""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.linalg import inv
from scipy.sparse import csr_array, csr_matrix

import mtl
from benchmarks.related.held_out import HELD_USERS, MOST_BOARDS, TOP, Collection, board_matrix
from mtl.model import Array

EASE_RIDGES = (30, 100, 300, 1000, 3000)
ALS_SETTINGS = list(product((32, 128), (3, 20), (10, 100)))  # factors, confidence, regularisation


class Halves:
    """Held-out boards, each split at random into a basket and what is to be found."""

    def __init__(self, collection: Collection, seed: int) -> None:
        rng, pins, count = np.random.default_rng(seed), collection.pins, len(collection.ids)
        owner, owners = pd.factorize(pins["user" if "user" in pins else "board"], sort=True)
        is_held = (rng.random(len(owners)) < HELD_USERS)[owner]
        self.pins, self.boards = pins[~is_held], board_matrix(pins[~is_held], count)
        held = board_matrix(pins[is_held & pins["item"].isin(self.pins["item"])], count)
        held = held[rng.permutation(np.flatnonzero(held.sum(axis=1) > 1))[:MOST_BOARDS]]
        boards = [rng.permutation(items) for items in np.split(held.indices, held.indptr[1:-1])]
        self.baskets = [items[: len(items) // 2] for items in boards]
        self.wanted = [items[len(items) // 2 :] for items in boards]
        starts = np.cumsum([0, *map(len, self.baskets)])
        self.given = csr_array((np.ones(starts[-1], np.float32), np.concatenate(self.baskets), starts), held.shape)

    def recalls(self, lists: list[Array] | Array) -> Array:
        """Return baskets x 2: recall, and recall without the best-sellers, which is NaN where only those are wanted."""
        pins = self.boards.sum(axis=0)
        by_pins = np.argsort(-pins, kind="stable")
        best_sellers = by_pins[pins[by_pins].cumsum() <= pins.sum() / 3]
        recalls = np.full((len(self.wanted), 2), np.nan)
        for row, (found, wanted) in enumerate(zip(lists, self.wanted, strict=True)):
            for column, counted in enumerate([wanted, np.setdiff1d(wanted, best_sellers)]):
                if len(counted):
                    recalls[row, column] = 100 * np.isin(found, counted).sum() / min(TOP, len(counted))
        return recalls

    def recalls_of(self, scores: Array) -> Array:
        scores[self.given.nonzero()] = -np.inf
        return self.recalls(np.argpartition(scores, -TOP, axis=1)[:, -TOP:])


def ease(test: Halves) -> Iterator[Array]:
    gram = (test.boards.T @ test.boards).toarray()
    for ridge in EASE_RIDGES:
        precision = inv(gram + ridge * np.eye(len(gram), dtype=np.float32), overwrite_a=True, assume_a="pos")
        yield test.given @ precision / -precision.diagonal()


def als(test: Halves) -> Iterator[Array]:
    for factors, alpha, regularization in ALS_SETTINGS:
        model = AlternatingLeastSquares(factors, regularization, alpha, random_state=0, num_threads=1)
        model.fit(csr_matrix(test.boards), show_progress=False)
        yield model.recalculate_user(np.arange(len(test.baskets)), csr_matrix(test.given)) @ model.item_factors.T


PEERS: dict[str, Callable[[Halves], Iterator[Array]]] = {"EASE": ease, "ALS": als}


def index_of(collection: Collection, test: Halves, output: str) -> mtl.Index:
    items, pins = pd.DataFrame({"id": collection.ids}), test.pins.assign(item=collection.ids[test.pins["item"]])
    inputs = {"features": collection.features, "items": items, "pins": pins}
    mtl.run({"output": output, "input": inputs, "neighbors": {"metric": "cosine"}})
    return mtl.open_index(output)


def ours(collection: Collection, test: Halves) -> Array:
    with TemporaryDirectory() as folder:
        index, rows = index_of(collection, test, f"{folder}/index"), pd.Index(collection.ids)
        lists = [index.query(collection.ids[basket].tolist(), TOP) for basket in test.baskets]
    return test.recalls([rows.get_indexer([item for item, _ in found]) for found in lists])


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", default=0, show_default=True)
def main(folders: tuple[Path, ...], seed: int) -> None:
    for folder in folders:
        collection = Collection.read(folder)
        test = Halves(collection, seed)
        own = ours(collection, test)
        peers = {name: list(map(test.recalls_of, peer(test))) for name, peer in PEERS.items()}
        for column, measure in enumerate(["recall", "recall without best-sellers"]):
            counts = ~np.isnan(own[:, column])
            click.echo(f"{folder.name}, {counts.sum():,} baskets, {measure}: mtl {own[counts, column].mean():.2f}")
            for name, settings in peers.items():
                best = max((recalls[counts, column] for recalls in settings), key=np.mean)
                lead = own[counts, column] - best
                error = lead.std() / len(lead) ** 0.5
                click.echo(f"  {name} {best.mean():.2f}; mtl's lead {lead.mean():+.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
