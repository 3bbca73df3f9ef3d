"""What blending pins does to lists, in Markdown. No label reaches the ranking. Exits 1 if a target is missed.

python -m benchmarks.pins [--data FOLDER] [--items N]

FOLDER holds collections, each with features.npy, items.csv (id, label) and pins.csv.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from sklearn.datasets import load_digits

import mtl
from mtl.config import Columns
from mtl.evaluation.by_pins import TOP, draw_trials, score_by_pins
from mtl.evaluation.holdout import split_pins
from mtl.evaluation.lists import ListView
from mtl.inputs.items import read_items
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import locate
from mtl.model import Array, Lists, Order, Pins
from mtl.pins.stage import Blended, blend
from mtl.runtime.runner import thread_runner
from mtl.runtime.workspace import Workspace

CLASS_SHARE_TARGETS = {"movielens": 24}
STANDARDISED = {"spotify"}  # its columns are in different units
TARGET_MICROSECONDS = 20


def blended(content: Array, pins: Pins) -> Blended:
    with thread_runner() as runner:
        return blend(Workspace(runner), Lists(content, content), Order.of(np.arange(len(content))), pins)


def class_share(lists: Array, labels: Array) -> float:
    """The percentage of the first ten neighbours that have the query's class, averaged over classes."""
    shares = (labels[lists[:, 1 : TOP + 1]] == labels[:, None]).mean(axis=1)
    return float(100 * (np.bincount(labels, shares) / np.bincount(labels)).mean())


def simulated_pins(classes: Array, on_theme: float, per_item: int) -> Pins:
    """Boards and popularity are heavy-tailed. A board has one class as its theme, and a user has any three boards."""
    rng, count = np.random.default_rng(0), len(classes)
    sizes = np.minimum(2 + 6 * rng.pareto(1.3, per_item * count), count // 10).astype(int)
    board = np.arange(len(sizes)).repeat(sizes * (sizes.cumsum() <= per_item * count))
    by_class = np.argsort(classes, kind="stable")
    popularity = np.r_[0, rng.lognormal(size=count).cumsum()]
    bounds = popularity[np.r_[0, np.bincount(classes).cumsum()]]
    theme, themed = rng.choice(classes, board[-1] + 1)[board], rng.random(len(board)) < on_theme
    drawn = rng.uniform(np.where(themed, bounds[theme], 0), np.where(themed, bounds[theme + 1], bounds[-1]))
    keys = np.unique(by_class[np.searchsorted(popularity, drawn, "right") - 1] << 32 | board)
    item, board = (keys >> 32).astype(np.int32), keys.astype(np.int32)
    return Pins(item, board, board // 3, int(board.max()) + 1, int(board.max()) // 3 + 1)


def collections(data: Path | None) -> Iterator[tuple[str, Array, Array, Pins]]:
    for path in sorted(data.glob("*/pins.csv")) if data else ():
        items, features = (
            read_items(locate(str(path.with_name("items.csv"))), Columns()),
            np.load(path.with_name("features.npy")),
        )
        assert items.labels is not None
        scale = features.std(axis=0) if path.parent.name in STANDARDISED else 1
        yield path.parent.name, features / scale, items.labels[:], read_pins(locate(str(path)), items.ids)
    pixels, digits = load_digits(return_X_y=True)
    noisy = pixels + np.random.default_rng(0).normal(0, 8, pixels.shape)
    for name, features in (("digits", pixels), ("noisy digits", noisy)):
        for on_theme in (0, 0.5, 0.9):
            yield (
                f"{name}, simulated boards {on_theme:.0%} on theme",
                features,
                digits,
                simulated_pins(digits, on_theme, 5),
            )
    yield "digits, simulated boards of odd or even", pixels, digits, simulated_pins(digits % 2, 0.9, 5)


def quality(name: str, features: Array, labels: Array, pins: Pins) -> bool:
    content, order = mtl.rerank(features)[0], Order.of(np.arange(len(labels)))
    (kept, held), result = split_pins(pins, 0), blended(content, pins)
    views = [
        ListView(lists, order) for lists in (content, result.lists.neighbors, blended(content, kept).lists.neighbors)
    ]
    recall = score_by_pins((views[0], views[2]), draw_trials(held, len(labels), 0), kept, "").recall
    shares, coverage = [class_share(v.neighbors[:], labels) for v in views[:2]], [v.coverage(TOP) for v in views[:2]]
    pairs = [f"{before:.1f} → {after:.1f}" for before, after in (shares, (recall.before, recall.after), coverage)]
    print(f"| {name} | {sum(result.trust.values()):.2f} | {' | '.join(pairs)} | {recall.baseline:.1f} |", flush=True)
    if name not in CLASS_SHARE_TARGETS:
        return True
    return shares[1] >= CLASS_SHARE_TARGETS[name] and recall.after >= recall.before and coverage[1] >= coverage[0]


def speed(count: int) -> bool:
    """Simulated content lists hold items from nearby rows, and classes are runs of rows, as in the stored order."""
    content = np.arange(count, dtype=np.int32)[:, None] + np.arange(200, dtype=np.int32)
    content %= count
    pins = simulated_pins(np.arange(count) * 100 // count, 0.7, 10)
    started = time.process_time()
    blended(content, pins)
    microseconds = 1e6 * (time.process_time() - started) / count
    print(f"\n{count:,} items, {len(pins.item):,} simulated pins: {microseconds:.1f} µs of CPU an item, in memory")
    return microseconds <= TARGET_MICROSECONDS


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--items", default=1_000_000, type=click.IntRange(min=1000), help="For the measurement of speed.")
def main(data: Path | None, items: int) -> None:
    print("| collection | trust | class share | held-out board recall | items in any top 10 | most popular's recall |")
    print("|---" * 6 + "|")
    sys.exit(not all([*(quality(*collection) for collection in collections(data)), speed(items)]))


if __name__ == "__main__":
    main()
