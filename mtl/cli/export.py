import click

force_option = click.option("--force", is_flag=True, help="Replace a file that this command did not write.")


@click.command()
@click.argument("location", metavar="INDEX")
@click.argument("file")
@click.option("--top", type=click.IntRange(min=1), help="Neighbours for each item.  [default: 20 in a table, else all]")
@click.option("--shelf", metavar="NAME", help="Only this shelf.  [default: all, with a column `shelf` if several]")
@force_option
def export(location: str, file: str, top: int | None, shelf: str | None, force: bool) -> None:
    """Write every item's list to a file.

    FILE ends in .csv or .parquet (item, rank, neighbor, score), or in .npy or .txt (ranked lists of input rows, each
    starting with the item itself; UDLF reads the text).
    """
    from mtl.exports.files import export_file
    from mtl.index import open_index

    export_file(open_index(location), file, top, force, shelf)
