from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mtl.cli.console import json_option, print_json, print_table, progress

if TYPE_CHECKING:
    from mtl.evaluation.by_shelf import ShelfScores

CLASSES_SHOWN = 30


def _depth(context: click.Context, option: click.Parameter, text: Any) -> int | str | None:
    return text if text in (None, "all") else click.IntRange(min=1).convert(text, option, context)


def scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--shelf", metavar="NAME", help="Only this shelf; by default all that the index has."),
        click.option("--depth", metavar="N|all", callback=_depth, help="How far down MAP looks; by default L."),
        click.option("--lists", metavar="FILE", help="Another system's table of item, rank and neighbor."),
        click.option("--pins", metavar="FILE", help="Pins that the index has not seen, such as tomorrow's."),
        click.option("--labels", metavar="FILE", help="A table of id and label."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("location", metavar="INDEX")
@scoring_options
@json_option
def evaluate(location: str, as_json: bool, **scoring: Any) -> None:
    """Score an index's lists beside simple baselines."""
    from mtl.evaluation import api, wording
    from mtl.index import open_index

    index = open_index(location)
    scores = api.evaluate(index, progress=progress(), **scoring)
    if as_json:
        return print_json(asdict(scores))
    labels, pins = scores.labels, scores.pins
    click.echo(f"{index.store.root}: version {index.version}, {len(index):,} items")
    if labels:
        _section(wording.label_scope(labels), wording.label_rows(labels))
        if labels.lists:
            _section("Beside the given lists, as deep as they reach.", wording.other_label_rows(labels))
        shown = labels.classes[:CLASSES_SHOWN]
        rest = f"; the {len(shown)} largest of {len(labels.classes):,} (--json has all)" * (shown != labels.classes)
        rows = [[_printable(one.label), f"{one.items:,}", f"{one.before:.2f}", f"{one.after:.2f}"] for one in shown]
        _section(f"MAP at depth {labels.depth:,} by class{rest}.", [["class", "items", "before", "after"], *rows])
    if pins:
        click.echo(f"\n{wording.pin_scope(pins)}")
        for name, shelf in scores.shelves.items():
            _shelf_section(name, shelf)
        _section(f"Plain recall of {next(iter(scores.shelves))}, which rewards best-sellers.", wording.pin_rows(pins))
        click.echo(wording.PIN_KEY)
    if labels and labels.measures["map"].after < labels.measures["map"].before:
        click.echo(
            '\nRe-ranking lowers MAP by these labels. Try a small rerank.k, such as 8, or rerank.method = "none".'
        )


def _shelf_section(name: str, scores: "ShelfScores") -> None:
    from mtl.evaluation import wording

    _section(f"Shelf {name}: {wording.SHELF_PURPOSES[name]}.", wording.shelf_rows(scores))
    for measure in scores.measures:
        click.echo(f"  {wording.measure_name(measure)}: {wording.MEANINGS[measure]}")
    for note in wording.shelf_notes(scores):
        click.echo(note)
    rows = [[_printable(entry.id), f"{entry.share:.1f}%", _printable(entry.title)] for entry in scores.commonest]
    _section(f"The entries in most lists of {name}, of {scores.sampled:,} lists.", [["id", "share", "title"], *rows])


def _printable(text: str) -> str:
    """Escape what a terminal would act on."""
    return repr(text)[1:-1]


def _section(title: str, rows: list[list[str]]) -> None:
    click.echo(f"\n{title}")
    print_table(rows[0], rows[1:])
