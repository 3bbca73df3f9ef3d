"""Whole shelves on large catalogues, beside the peers, in Markdown. docs/evaluation.md defines the measures.

python -m benchmarks.shelves --data FOLDER [--only NAME] [--no-peers] [--read N] [--speed]

FOLDER holds collections, each with items.csv.gz (id, text, and perhaps title and category) and pins.parquet (item,
board, user and time). The last 28 days are held out. It needs pandas.
"""

import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

import mtl
from benchmarks.related.held_out import board_matrix
from benchmarks.speed.measure import timed
from mtl.evaluation.exam import Exam, pin_counts
from mtl.evaluation.holdout import draws
from mtl.evaluation.lists import TOP, ListsOf, SomeLists, shown_lists
from mtl.evaluation.shelf_measures import MEASURES, HeldOutMeasures, MakeUpMeasures
from mtl.evaluation.trials import Trial
from mtl.evaluation.wording import measure_name
from mtl.inputs.pins import read_pins
from mtl.inputs.sources import locate
from mtl.model import Array, Texts, lots_of, spans
from mtl.reporting.examples import POPULARITY_STEPS, by_popularity

SHELVES = ("related", "together", "similar")
HELD_OUT = pd.Timedelta(days=28)
QUERIES = 10_000
SEED = 0
BLOCK_ROWS = 256
Scorer = Callable[[Array], Array]  # gives some items' scores against all items


@dataclass(frozen=True)
class Shop:
    """A collection whose pins are split in time. A pin's `row` is that of its item."""

    items: pd.DataFrame
    known: pd.DataFrame
    held: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Shop":
        items = pd.read_csv(folder / "items.csv.gz", dtype=str, keep_default_na=False)
        pins = pd.read_parquet(folder / "pins.parquet", columns=["item", "board", "user", "time"])
        pins["item"] = pins["item"].astype(str)
        pins["row"] = pd.Index(items["id"]).get_indexer(pins["item"])
        is_known = pins["time"] <= pins["time"].max() - HELD_OUT
        return cls(items, known=pins[is_known], held=pins[~is_known])

    @property
    def kinds(self) -> Array | None:
        """Each item's category as a number, and -1 for a blank."""
        return pd.factorize(self.items["category"].replace("", None))[0] if "category" in self.items else None


class Judge:
    """Scores lists with the code of `mtl evaluate`, on this split. `rows` are the items whose lists it needs."""

    def __init__(self, shop: Shop) -> None:
        ids = Texts.of(shop.items["id"])
        self.lots = lots_of(ids)
        periods = (shop.known, pd.concat([shop.known, shop.held]))  # a switch needs the user's earlier pins too
        known, given = (read_pins(locate(pins.drop(columns="row"), "pins"), ids) for pins in periods)
        exam = Exam("given", "", draw_queries(shop.held), known, made_new=np.zeros(len(ids), bool), held=given)
        self.pin_counts = pin_counts(known, len(ids))
        self.held_out = HeldOutMeasures(exam, shop.kinds, self.lots, SEED)
        self.make_up = MakeUpMeasures(known, shop.kinds, self.lots, SEED)
        self.rows = np.union1d(self.held_out.rows, self.make_up.rows)

    def means(self, lists: ListsOf) -> dict[str, float]:
        needed = SomeLists.of(lists, self.rows)
        values = self.held_out.of(needed) | self.make_up.of(needed)
        return {name: float(values[name].mean()) for name in MEASURES if name in values}


def draw_queries(held: pd.DataFrame) -> list[Trial]:
    """Draw as many items from each board as it takes to reach `QUERIES`. Each is a trial, and so counts once."""
    pins = held[["board", "row"]].drop_duplicates()
    pins = pins[pins.duplicated("board", keep=False)].sample(frac=1, random_state=SEED)
    members = pins.groupby("board")["row"].unique()
    asking = pins.groupby("board").head(math.ceil(QUERIES / len(members)))
    asking = asking.sample(min(QUERIES, len(asking)), random_state=SEED)
    return [Trial(members[board], np.array([row])) for board, row in asking.itertuples(index=False)]


def peers(shop: Shop, counts: Array) -> Iterator[tuple[str, Scorer]]:
    """Yield what a shop could do without mtl. `counts` are the items' known pins."""
    words = TfidfVectorizer(dtype=np.float32).fit_transform(shop.items["text"])
    boards = board_matrix(shop.known.assign(item=shop.known["row"]), len(shop.items))
    by_item = boards.T.tocsr()
    damped = csr_array(boards / np.sqrt(boards.sum(axis=1))[:, None] / np.maximum(counts, 1) ** 0.3, dtype=np.float32)
    tie_break = (0.5 * counts / counts.max()).astype(np.float32)

    def content(rows: Array) -> Array:
        return (words[rows] @ words.T).toarray()

    def hybrid(rows: Array) -> Array:
        shared = (by_item[rows] @ damped).toarray()
        np.put_along_axis(shared, rows[:, None], 0, axis=1)
        return content(rows) + shared / shared.max(axis=1, keepdims=True, initial=1e-7)

    yield "content", content
    yield "counts", lambda rows: (by_item[rows] @ boards).toarray() + tie_break
    yield "hybrid", hybrid
    if (kinds := shop.kinds) is not None:
        yield "the category's best-sellers", lambda rows: (kinds[rows, None] == kinds) + tie_break


def highest_scoring(scorer: Scorer, rows: Array) -> Array:
    """List each row's ten best other items, in no order."""
    lists = np.empty((len(rows), TOP), np.int32)
    for block in spans(len(rows), BLOCK_ROWS):
        costs = -scorer(rows[block])
        np.put_along_axis(costs, rows[block, None], np.inf, axis=1)
        lists[block] = np.argpartition(costs, TOP, axis=1)[:, :TOP]
    return lists


def describe(shop: Shop, work: Path) -> None:
    """Write mtl's own TF-IDF of the items' text to `work`."""
    shop.items[["id", "text"]].to_csv(work / "text.csv", index=False)
    options = ["--text", "text", "--descriptor", "tfidf", "--output", str(work / "described")]
    command = [sys.executable, "-m", "mtl", "describe", str(work / "text.csv"), *options]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def build(shop: Shop, work: Path, shelves: Sequence[str], columns: dict[str, str]) -> mtl.Index:
    """Build a fresh index from the known pins, at default settings. Of the items, it sees only the named columns."""
    inputs = {
        "features": str(work / "described" / "features.npy"),
        "items": shop.items[["id", *columns.values()]],
        "pins": shop.known.drop(columns="row"),
        "columns": columns,
    }
    output = Path(mkdtemp(dir=work)) / "index.zarr"
    mtl.run({"output": output, "input": inputs, "neighbors": {"metric": "cosine"}, "rerank": {"shelf": list(shelves)}})
    return mtl.open_index(output)


def print_scores(name: str, scores: dict[str, dict[str, float]]) -> None:
    measures = list(next(iter(scores.values())))
    print(f"\n| {name} | {' | '.join(map(measure_name, measures))} |")
    print("|---" * (1 + len(measures)) + "|")
    for system, means in scores.items():
        print(f"| {system} | {' | '.join(f'{means[measure]:.2f}' for measure in measures)} |")


def print_lists(shop: Shop, judge: Judge, systems: dict[str, ListsOf], count: int) -> None:
    """Print the lists of about `count` items, from best-sellers to the never sold, with their pins in brackets."""
    titles = shop.items["title" if "title" in shop.items else "text"]

    def titled(row: int) -> str:
        return f"{titles[row]} ({judge.pin_counts[row]:,})"

    groups = by_popularity(judge.pin_counts, draws(judge.lots, "examples", SEED), math.ceil(count / POPULARITY_STEPS))
    for system, lists in systems.items():
        for heading, rows in groups.items():
            print(f"\n### {system}. {heading}\n")
            for row, listed in zip(rows, lists(rows), strict=True):
                print(f"- **{titled(row)}**: {'; '.join(map(titled, listed[listed >= 0])) or 'an empty list'}")


def print_speed(shop: Shop, work: Path) -> None:
    """Time whole runs. Earlier builds have compiled the kernels."""
    _, one = timed(partial(build, shop, work, SHELVES[:1], {}))
    _, three = timed(partial(build, shop, work, SHELVES, {}))
    print(f"\nThree shelves take {three:.1f} s, and `{SHELVES[0]}` alone {one:.1f} s: {three / one:.2f} times as long.")


def ours(shop: Shop, work: Path) -> dict[str, ListsOf]:
    """Return mtl's three shelves from one build, and from another with the category, if there is one."""
    recipes: dict[str, dict[str, str]] = {"": {}}
    if shop.kinds is not None:
        recipes[", with `category`"] = {"category": "category"}
    systems: dict[str, ListsOf] = {}
    for suffix, columns in recipes.items():
        index = build(shop, work, SHELVES, columns)
        systems |= {f"mtl `{shelf}`{suffix}": shown_lists(index.on_shelf(shelf)) for shelf in SHELVES}
    return systems


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", "names", multiple=True, help="A collection in FOLDER; may be repeated.")
@click.option("--peers/--no-peers", "with_peers", default=True, help="With or without the peers' rows.")
@click.option("--read", "lists_read", default=0, metavar="N", help="Print N titled lists of each shelf.")
@click.option("--speed", is_flag=True, help="Time three shelves against one.")
def main(data: Path, names: tuple[str, ...], with_peers: bool, lists_read: int, speed: bool) -> None:
    found = sorted(path.parent.name for path in data.glob("*/pins.parquet"))
    if not found or not set(names) <= set(found):
        raise click.UsageError(f"the collections in {data} are: {', '.join(found) or 'none'}")
    for name in names or found:
        shop = Shop.read(data / name)
        judge = Judge(shop)
        rivals = peers(shop, judge.pin_counts) if with_peers else ()
        scores = {peer: judge.means(partial(highest_scoring, scorer)) for peer, scorer in rivals}
        with TemporaryDirectory() as folder:
            work = Path(folder)
            describe(shop, work)
            systems = ours(shop, work)
            print_scores(name, scores | {system: judge.means(lists) for system, lists in systems.items()})
            if lists_read:
                print_lists(shop, judge, systems, lists_read)
            if speed:
                print_speed(shop, work)


if __name__ == "__main__":
    main()
