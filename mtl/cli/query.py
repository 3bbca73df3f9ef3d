import click

from mtl.cli.console import json_option, print_json, print_table


@click.command()
@click.argument("location", metavar="INDEX")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--features", multiple=True, metavar="FILE", help="New items instead of ids; one file per descriptor.")
@click.option("--top", default=10, show_default=True, type=click.IntRange(min=1), help="Neighbours for each.")
@json_option
def query(location: str, ids: tuple[str, ...], features: tuple[str, ...], top: int, as_json: bool) -> None:
    """Show the items most like the given ones."""
    from mtl.index import open_index

    if bool(ids) == bool(features):
        raise click.UsageError("give either ids or --features")
    index = open_index(location)
    if ids:
        answers = [(item, index.query(item, top)) for item in ids]
    else:
        from mtl.inputs.new_items import read_features

        if len(features) != len(index.spaces):
            raise click.UsageError(f"give --features once for each of the index's {len(index.spaces)} descriptors")
        read = map(read_features, features, [index.config.input.columns] * len(features), index.feature_names)
        arrays, named = zip(*read, strict=True)
        if len({tuple(names) for names in named if names}) > 1:
            raise click.UsageError("the --features files must list the same ids in the same order")
        names = next(filter(None, named), map(str, range(len(arrays[0]))))
        answers = [
            (name, index.named(*row)) for name, *row in zip(names, *index.search(list(arrays), top), strict=True)
        ]
    if as_json:
        lists = [(item, [{"id": other, "score": score} for other, score in found]) for item, found in answers]
        return print_json([{"item": item, "neighbors": found} for item, found in lists])
    rows = [
        (_printable(item), rank, _printable(other), f"{score:.6g}")
        for item, found in answers
        for rank, (other, score) in enumerate(found, 1)
    ]
    print_table(("item", "rank", "neighbor", "score"), rows)


def _printable(text: str) -> str:
    """An id must not be able to steer the terminal."""
    return text if text.isprintable() else repr(text)
