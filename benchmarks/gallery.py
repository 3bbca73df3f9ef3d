"""Queries against a gallery: `mtl.rerank` beside k-reciprocal re-ranking. Exits 1 if a target is missed.

A fifth of each collection are queries. MAP is over their first 200 gallery rows. The peer is Zhong et al., "Re-ranking
Person Re-identification with k-reciprocal Encoding", CVPR 2017, in its usual form on dense n x n matrices.
"""

import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import mtl
from benchmarks.labelled import Data, data_options, heading, map_of_others, row
from benchmarks.speed.inputs import Inputs
from jobs.collections_folder import Descriptor
from mtl.model import Array

K1, K2, ORIGINAL_SHARE = 20, 6, 0.3
DEPTH, QUERY_EVERY, SPEED_TARGET = 200, 5, 20


def reciprocal(ranks: Array, item: int, k: int) -> Array:
    near = ranks[item, : k + 1]
    return near[(ranks[near, : k + 1] == item).any(axis=1)]


def k_reciprocal(queries: Array, gallery: Array) -> Array:
    points = np.vstack([queries, gallery], dtype=np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    distances = 2 - 2 * (points @ points.T)
    distances /= distances.max(axis=1, keepdims=True)
    ranks = np.vstack([block.argsort()[:, : K1 + 1] for block in np.array_split(distances, 20)])
    codes = np.zeros_like(distances)
    for item in range(len(points)):
        members = [core := reciprocal(ranks, item, K1)]
        for other in core:
            theirs = reciprocal(ranks, other, round(K1 / 2))
            if len(np.intersect1d(theirs, core)) > 2 / 3 * len(theirs):
                members.append(theirs)
        expanded = np.unique(np.concatenate(members))
        weights = np.exp(-distances[item, expanded])
        codes[item, expanded] = weights / weights.sum()
    distances, averaged = distances[: len(queries)].copy(), np.empty_like(codes)
    for item in range(len(points)):
        averaged[item] = codes[ranks[item, :K2]].mean(axis=0)
    holders = [np.flatnonzero(column) for column in averaged.T]
    for query in range(len(queries)):
        shared = np.zeros(len(points), np.float32)
        for column in np.flatnonzero(averaged[query]):
            shared[holders[column]] += np.minimum(averaged[query, column], averaged[holders[column], column])
        distances[query] = ORIGINAL_SHARE * distances[query] + (1 - ORIGINAL_SHARE) * (1 - shared / (2 - shared))
    return distances[:, len(queries) :].argsort()[:, :DEPTH]


def compared(one: Descriptor) -> tuple[list[float], list[float]]:
    """MAP and seconds without re-ranking, by the peer and by default."""
    values, is_query = np.asarray(one.values[:]), np.arange(len(one.labels)) % QUERY_EVERY == 0
    queries, gallery, maps, seconds = values[is_query], values[~is_query], [], []
    for method in ("none", "peer", "auto"):
        started = time.perf_counter()
        if method == "peer":
            lists = k_reciprocal(queries, gallery)
        else:
            lists = mtl.rerank(queries, gallery=gallery, metric="cosine", method=method, size=DEPTH)[0]
        seconds.append(time.perf_counter() - started)
        maps.append(map_of_others(lists, one.labels[is_query], one.labels[~is_query]))
    return maps, seconds


@click.command(help=__doc__)
@data_options
@click.option("--items", default=20_000, help="Fashion-MNIST images to time; 0 for none. The peer takes 13 n^2 bytes.")
def main(embeddings: tuple[Path, ...], classic: tuple[Path, ...], fashion: Path, items: int) -> None:
    heading("set", "MAP, none", "k-reciprocal", "mtl")
    missed = []
    with tempfile.TemporaryDirectory() as work:
        data = Data(embeddings, classic, Inputs(fashion, Path(work)))
        for one in (data.embeddings if embeddings else []) + ([data.fashion(items, 128)] if items else []):
            maps, seconds = compared(one)
            row(one.name, *maps)
            missed += [one.name] * (maps[2] <= maps[1])
    if items:
        ratio = seconds[1] / seconds[2]
        print(f"\nAt {items:,} items, k-reciprocal takes {seconds[1]:.1f} s and mtl {seconds[2]:.2f} s: {ratio:.0f}x.")
        missed += ["speed"] * (ratio < SPEED_TARGET)
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
