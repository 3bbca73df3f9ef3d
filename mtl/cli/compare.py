import click

from mtl.cli.console import json_option, print_json, print_table, progress


@click.command()
@click.argument("config", metavar="CONFIG.toml")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Override a setting, as embed.eta=0.1.")
@click.option("--splits", type=click.IntRange(2, 1000), default=10, show_default=True, help="Random splits.")
@click.option("--train", type=click.IntRange(2, 8192), default=5000, show_default=True, help="Items in each half.")
@click.option("--descriptor", type=int, default=1, help="Which of several sets of features, counting from 1.")
@json_option
def compare(config: str, assignments: tuple[str, ...], splits: int, train: int, descriptor: int, as_json: bool) -> None:
    """Compare embeddings by how well they classify your labelled items."""
    from mtl.config import load, parse_assignment
    from mtl.evaluation import compare_wording as wording
    from mtl.job.compare import run_comparison

    result = run_comparison(
        load(config, dict(map(parse_assignment, assignments))), splits, train, descriptor, progress()
    )
    if as_json:
        return print_json(result)
    for text, rows in ((wording.scope, wording.accuracy_rows), (wording.verdict, wording.curve_rows)):
        header, *body = rows(result)
        click.echo(f"{text(result)}\n")
        print_table(header, body)
        click.echo()
