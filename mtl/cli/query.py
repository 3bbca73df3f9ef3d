from typing import TYPE_CHECKING, Any

import click

from mtl.cli.console import json_option, print_json, print_table, shelf_option

if TYPE_CHECKING:
    from mtl.index import Index

Answer = tuple[str | list[str], list[tuple[str, float]]]  # an id or a basket, and its list
TITLE_WIDTH = 80


@click.command()
@click.argument("location", metavar="INDEX")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--basket", is_flag=True, help="One list for all the ids together.")
@click.option("--features", multiple=True, metavar="FILE", help="New items instead of ids; one file per descriptor.")
@click.option("--scope", metavar="VALUE", help="The scope of the new items.")
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Neighbours for each.")
@shelf_option
@click.option("--among", metavar="FILE", help="A table whose column `id` holds the only items that may be shown.")
@json_option
def query(
    location: str,
    ids: tuple[str, ...],
    basket: bool,
    features: tuple[str, ...],
    scope: str | None,
    top: int,
    shelf: str | None,
    among: str | None,
    as_json: bool,
) -> None:
    """Show the items most like the given ones."""
    from mtl.index import open_index

    if bool(ids) == bool(features):
        raise click.UsageError("give either ids or --features")
    if (basket and features) or (ids and scope is not None):
        raise click.UsageError("--basket goes with ids, and --scope with --features (for ids, see input.columns.scope)")
    index = open_index(location).on_shelf(shelf)
    if among is not None:
        from mtl.serving.among import read_ids

        index = index.among(read_ids(among, index.config.input.columns))
    asked: list[str | list[str]] = [list(ids)] if basket else list(ids)
    answers = _of_new(index, features, top, scope) if features else [(one, index.query(one, top)) for one in asked]
    entries = [_entry(index, answer, is_stored=bool(ids)) for answer in answers]
    for entry in entries:
        if not entry["neighbors"]:
            click.echo(f"{_name(entry)}: its list is empty", err=True)
    if as_json:
        return print_json(entries)
    _print(entries, titled=index.catalogue.titles is not None)


def _of_new(index: "Index", features: tuple[str, ...], top: int, scope: str | None) -> list[Answer]:
    from mtl.inputs.new_items import read_features

    if len(features) != len(index.spaces):
        raise click.UsageError(f"give --features once for each of the index's {len(index.spaces)} descriptors")
    read = map(read_features, features, [index.config.input.columns] * len(features), index.feature_names)
    arrays, named = zip(*read, strict=True)
    if len({tuple(names) for names in named if names}) > 1:
        raise click.UsageError("the --features files must list the same ids in the same order")
    names = next(filter(None, named), map(str, range(len(arrays[0]))))
    return list(zip(names, index.search(list(arrays), top, ids=True, scope=scope), strict=True))


def _entry(index: "Index", answer: Answer, is_stored: bool) -> dict[str, Any]:
    def title(item: str) -> dict[str, str]:
        return {} if index.catalogue.titles is None else {"title": index.title(item)}

    asked, found = answer
    entry: dict[str, Any] = {"item": asked, **(title(asked) if is_stored and isinstance(asked, str) else {})}
    return entry | {"neighbors": [{"id": other, "score": score, **title(other)} for other, score in found]}


def _print(entries: list[dict[str, Any]], titled: bool) -> None:
    rows = []
    for entry in entries:
        item = _name(entry)
        if entry.get("title"):
            click.echo(f"{item}: {_title(entry)}", err=True)  # the table keeps one row for each neighbour
        for rank, other in enumerate(entry["neighbors"], 1):
            rows.append((item, rank, printable(other["id"]), f"{other['score']:.6g}", _title(other)))
    width = 4 + titled
    print_table(("item", "rank", "neighbor", "score", "title")[:width], [row[:width] for row in rows])


def _name(entry: dict[str, Any]) -> str:
    return printable(entry["item"]) if isinstance(entry["item"], str) else "basket"


def _title(entry: dict[str, Any]) -> str:
    title = " ".join(entry.get("title", "").split())
    return printable(title if len(title) <= TITLE_WIDTH else f"{title[: TITLE_WIDTH - 1]}…")


def printable(text: str) -> str:
    """Users' text must not be able to steer the terminal."""
    return text if text.isprintable() else repr(text)
