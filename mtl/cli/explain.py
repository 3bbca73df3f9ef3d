from dataclasses import asdict

import click

from mtl.cli.console import json_option, print_json, shelf_option
from mtl.cli.query import printable


@click.command()
@click.argument("location", metavar="INDEX")
@click.argument("item", metavar="ID")
@click.argument("other")
@shelf_option
@json_option
def explain(location: str, item: str, other: str, shelf: str | None, as_json: bool) -> None:
    """Say why OTHER is, or is not, listed under ID."""
    from mtl.index import open_index

    found = open_index(location).explain(item, other, shelf=shelf)
    if as_json:
        return print_json(asdict(found))
    named = {"item": (found.item, found.item_title), "other": (found.other, found.other_title)}
    lines = {name: "  ".join(map(printable, texts)) for name, texts in named.items()} | found.parts()
    for name, words in lines.items():
        click.echo(f"{name:9}{words}".rstrip())
