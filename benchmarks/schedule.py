"""Replays two shops' schedules, and then puts accidents into their inputs.

    python -m benchmarks.schedule --data FOLDER --grocer-features FILE [PART]...

FOLDER holds social/online-retail (features.npy, items.csv, pins.csv.gz) and large/grocer (items.csv.gz, pins.parquet).
FILE is what `mtl describe` makes of the grocer's column `text` with `--descriptor tfidf`. The orders are real, and
stock is simulated. Exits 1 if an honest run is refused, or if an accident goes live that costs a fifth of the recall.
"""

import logging
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

import mtl
from mtl.model import Array

DAY = pd.Timedelta(days=1)
WEEK = 7 * DAY
WINDOW_DAYS = 14
RETIRED_AFTER = 180 * DAY  # without a sale
SOLD_OUT_SHARE = 0.1
SHARES = {"a tenth": 1 / 10, "a third": 1 / 3, "all": 1.0}
MOST_COST = 0.2
TOP = 10
# The check reads only the inputs, so the replays skip the ranking, and the grocer's keeps few columns of its features.
QUICK = {"embed": {"method": "none"}, "rerank": {"method": "none"}, "neighbors": {"size": 16, "metric": "cosine"}}
QUICK_COLUMNS = 16


@dataclass(frozen=True)
class Inputs:
    """What a shop exports. `items` has `id` and `text`, and `pins` has `item`, `board`, `user` and `time`."""

    features: Array
    items: pd.DataFrame
    pins: pd.DataFrame
    window_days: int | None = None

    def on(self, day: pd.Timestamp, rolling: bool = False) -> "Inputs":
        """Return the export at the start of a day. A `rolling` one holds only the orders of the window."""
        pins = self.pins[self.pins["time"] < day]
        last_sale = self.items["id"].map(pins.groupby("item")["time"].max())
        never_sells = ~self.items["id"].isin(self.pins["item"].unique())
        is_listed = (never_sells | (last_sale > day - RETIRED_AFTER)).to_numpy()
        # Each item has a weekday on which it may sell out, or come back.
        weeks = (day.toordinal() + np.arange(len(self.items))) // 7
        in_stock = pd.util.hash_array(weeks * len(self.items) + np.arange(len(self.items))) / 2**64 > SOLD_OUT_SHARE
        items = self.items.assign(eligible=np.where(in_stock, "true", "false"))
        if rolling:
            pins = pins[pins["time"] >= day - WINDOW_DAYS * DAY]
        return replace(self, features=self.features[is_listed], items=items[is_listed], pins=pins)

    def goes_live(self, output: Path, settings: dict[str, Any]) -> bool:
        given = {"features": self.features, "items": self.items, "pins": self.pins, "window_days": self.window_days}
        try:
            mtl.run({"output": output, "input": given, "retention": {"versions": 1, "hours": 0}, **settings})
        except mtl.InputError as error:
            click.echo(f"  refused: {error.cause}", err=True)
            return False
        return True


def read_gift_shop(data: Path) -> Inputs:
    folder = data / "social" / "online-retail"
    items = pd.read_csv(folder / "items.csv", usecols=["id", "text"])
    pins = pd.read_csv(folder / "pins.csv.gz", parse_dates=["time"])
    return Inputs(np.load(folder / "features.npy").astype(np.float32), items, pins, WINDOW_DAYS)


def read_grocer(data: Path, features: Path) -> Inputs:
    folder = data / "large" / "grocer"
    items = pd.read_csv(folder / "items.csv.gz", usecols=["id", "text", "title"])
    pins = pd.read_parquet(folder / "pins.parquet", columns=["item", "board", "user", "time"])
    return Inputs(np.load(features), items, pins.astype({"user": str}))


def replay(name: str, shop: Inputs, days: Iterable[pd.Timestamp], rolling: bool = False) -> bool:
    """Run each day in turn into one index, and say whether all went live."""
    with TemporaryDirectory() as scratch:
        passed = [shop.on(day, rolling).goes_live(Path(scratch, "index"), QUICK) for day in days]
    click.echo(f"{name}: {passed.count(False)} of {len(passed)} runs refused")
    return all(passed)


def _last(count: int, share: float) -> Array:
    return np.arange(count) >= count - round(share * count)


def _scattered(count: int, share: float) -> Array:
    return np.random.default_rng(0).random(count) < share


def slip_rows(day: Inputs, share: float) -> Inputs:
    features = day.features.copy()
    rows = _last(len(features), share)
    features[rows] = np.roll(features[rows], 1, axis=0)
    return replace(day, features=features)


def use_new_model(day: Inputs, share: float) -> Inputs:
    """The other model counts the text's runs of three letters."""
    features = day.features.copy()
    rows = _last(len(features), share)
    model = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 3), n_features=features.shape[1], dtype=np.float32)
    features[rows] = model.transform(day.items["text"][rows]).toarray()
    return replace(day, features=features)


def _scramble(day: Inputs, rows: Array) -> Inputs:
    items = day.pins["item"].to_numpy().copy()
    items[rows] = np.random.default_rng(0).permutation(items[rows])
    return replace(day, pins=day.pins.assign(item=items))


def scramble_any_pins(day: Inputs, share: float) -> Inputs:
    return _scramble(day, _scattered(len(day.pins), share))


def scramble_newest_pins(day: Inputs, share: float) -> Inputs:
    return _scramble(day, _last(len(day.pins), share))


def scramble_last_week(day: Inputs, share: float) -> Inputs:
    in_week = day.pins["time"] > day.pins["time"].max().ceil("D") - WEEK
    return scramble_newest_pins(day, share * in_week.mean())


def blank_stock(day: Inputs, share: float) -> Inputs:
    eligible = day.items["eligible"].mask(_last(len(day.items), share), "")
    return replace(day, items=day.items.assign(eligible=eligible))


def blank_users(day: Inputs, share: float) -> Inputs:
    return replace(day, pins=day.pins.assign(user=day.pins["user"].mask(_last(len(day.pins), share), "")))


def cut_catalogue(day: Inputs, share: float) -> Inputs:
    kept = ~_last(len(day.items), share)
    return replace(day, features=day.features[kept], items=day.items[kept])


def cut_newest_pins(day: Inputs, share: float) -> Inputs:
    return replace(day, pins=day.pins[~_last(len(day.pins), share)])


def cut_oldest_pins(day: Inputs, share: float) -> Inputs:
    return replace(day, pins=day.pins[~_last(len(day.pins), share)[::-1]])


ACCIDENTS: dict[str, Callable[[Inputs, float], Inputs]] = {
    "features slip by a row": slip_rows,
    "features of another model": use_new_model,
    "pins scrambled, anywhere": scramble_any_pins,
    "pins scrambled, the newest": scramble_newest_pins,
    "pins scrambled, of the last week": scramble_last_week,
    "stock blank": blank_stock,
    "users blank": blank_users,
    "catalogue cut short": cut_catalogue,
    "pins cut short, the newest lost": cut_newest_pins,
    "pins cut short, the oldest lost": cut_oldest_pins,
}


def recall(output: Path, items: pd.DataFrame, later_pins: pd.DataFrame) -> float:
    """Of the other items in stock on a later board, the share in an item's top ten. An item without a list scores 0."""
    ids = pd.Index(items["id"].astype(str))
    lists = mtl.open_index(output).to_arrow(TOP).to_pandas()
    cells = (ids.get_indexer(lists["item"]), ids.get_indexer(lists["neighbor"]))
    shown = csr_array((np.ones(len(lists)), cells), (len(ids), len(ids)))

    in_stock = items["id"][items["eligible"] == "true"]
    pins = later_pins[later_pins["item"].isin(in_stock)].drop_duplicates(["board", "item"])
    board = pd.factorize(pins["board"])[0]
    item = ids.get_indexer(pins["item"].astype(str))
    boards = csr_array((np.ones(len(pins)), (board, item)), (board.max() + 1, len(ids)))
    hits = (boards @ shown).multiply(boards).sum(axis=1)
    sizes = boards.sum(axis=1)
    wanted = sizes * np.minimum(sizes - 1, TOP)
    return float(np.mean(hits[wanted > 0] / wanted[wanted > 0]))


def try_accidents(name: str, shop: Inputs, live_day: pd.Timestamp, day: pd.Timestamp) -> bool:
    """Print what each accident does to the default ranking, and say whether all that went live were cheap."""
    settings = {"neighbors": {"metric": "cosine"}}
    honest = shop.on(day)
    later_pins = shop.pins[shop.pins["time"].between(day, day + 2 * WEEK)]
    with TemporaryDirectory() as scratch:
        live = Path(scratch, "live")
        trial = Path(scratch, "trial")
        shop.on(live_day).goes_live(live, settings)

        def outcome(inputs: Inputs) -> float | None:
            shutil.rmtree(trial, ignore_errors=True)
            shutil.copytree(live, trial)
            return recall(trial, honest.items, later_pins) if inputs.goes_live(trial, settings) else None

        best = outcome(honest)
        if best is None:
            return False
        click.echo(f"\n| {name}: recall {best:.2%} | {' | '.join(SHARES)} |\n|---|---|---|---|")
        worst = 0.0
        for accident, spoil in ACCIDENTS.items():
            recalls = [outcome(spoil(honest, share)) for share in SHARES.values()]
            costs = [None if found is None else 1 - found / best for found in recalls]
            cells = ["refused" if cost is None else f"live, costs {cost:.0%}" for cost in costs]
            click.echo(f"| {accident} | {' | '.join(cells)} |")
            worst = max([worst, *filter(None, costs)])
    return worst < MOST_COST


def gift_shop_replays(shop: Inputs) -> bool:
    first, last = shop.pins["time"].agg(["min", "max"]).dt.normalize()
    weeks = pd.date_range(first + WEEK, last, freq=WEEK)
    days = pd.date_range(first + 2 * WEEK, periods=5 * 7, freq=DAY)  # the shop is shut for eleven of these
    return all(
        [
            replay("gift shop, weekly", shop, weeks),
            replay("gift shop, weekly, exporting only the window", shop, weeks, rolling=True),
            replay("gift shop, daily over Christmas, exporting only the window", shop, days, rolling=True),
        ]
    )


def grocer_replay(shop: Inputs) -> bool:
    days = pd.date_range(end=shop.pins["time"].max().normalize(), periods=8 * 7 + 1, freq=DAY)
    return replay("grocer, daily", replace(shop, features=shop.features[:, :QUICK_COLUMNS]), days)


def accidents_of(name: str, shop: Inputs, step: pd.Timedelta) -> bool:
    day = shop.pins["time"].max().normalize() - 2 * WEEK
    return try_accidents(name, shop, day - step, day)


PARTS = ("gift-replay", "grocer-replay", "gift-accidents", "grocer-accidents")


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--grocer-features", required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(data: Path, grocer_features: Path, parts: tuple[str, ...]) -> None:
    logging.getLogger("mtl").setLevel(logging.ERROR)
    runs: dict[str, Callable[[], bool]] = {
        "gift-replay": lambda: gift_shop_replays(read_gift_shop(data)),
        "grocer-replay": lambda: grocer_replay(read_grocer(data, grocer_features)),
        "gift-accidents": lambda: accidents_of("gift shop", read_gift_shop(data), WEEK),
        "grocer-accidents": lambda: accidents_of("grocer", read_grocer(data, grocer_features), DAY),
    }
    met = [runs[part]() for part in parts or PARTS]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
