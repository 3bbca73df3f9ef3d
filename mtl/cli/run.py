from typing import Any

import click

from mtl.cli.console import json_option, megabytes, print_json, print_table, progress


@click.command()
@click.argument("config", required=False, metavar="[CONFIG.toml]")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Override a setting, as rerank.k=15.")
@click.option("--features", multiple=True, metavar="FILE", help="Feature vectors. Repeat it to fuse descriptors.")
@click.option("--items", metavar="FILE", help="A table of ids, and optionally label, image, eligible and group.")
@click.option("--pins", metavar="FILE", help="A table of item, and board or user or both.")
@click.option("--output", metavar="INDEX", help="The index: a path or an fsspec URL.")
@click.option("--workers", type=int, metavar="N", help="Use N local worker processes instead of threads.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@click.option("--refresh", is_flag=True, help="Keep the learned projection while it still fits.")
@click.option("--erase", is_flag=True, help="Then remove every other version, and all that earlier pins shaped.")
@click.option("--allow-shrink", is_flag=True, help="Publish even if much of an input, or a column, is gone.")
@click.option("--allow-change", is_flag=True, help="Publish even if an input looks scrambled, or was rolled back.")
@click.option("--dry-run", is_flag=True, help="Show the stages, their blocks, memory and disk, and stop.")
@json_option
def run(
    config: str | None,
    assignments: tuple[str, ...],
    refresh: bool,
    erase: bool,
    allow_shrink: bool,
    allow_change: bool,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Build an index, or bring it up to date."""
    from mtl.config import load, parse_assignment
    from mtl.job import plan
    from mtl.job import run as job

    sections = {
        "features": "input.",
        "items": "input.",
        "pins": "input.",
        "workers": "cluster.",
        "scheduler": "cluster.",
    }
    overrides = dict(map(parse_assignment, assignments))
    overrides |= {sections.get(flag, "") + flag: value for flag, value in flags.items() if value not in (None, ())}
    settings = load(config, overrides)
    if dry_run:
        return _show_plan(plan.dry_run(settings), as_json)
    result = job.run(
        settings,
        refresh=refresh,
        erase=erase,
        allow_shrink=allow_shrink,
        allow_change=allow_change,
        progress=progress(),
    )
    if as_json:
        return print_json(result)
    click.echo(f"{result['output']}: version {result['version']}, {result['items']:,} items")
    for shelf, figures in result["shelves"].items():
        if figures["empty_lists"]:
            click.echo(f"{shelf}: {figures['empty_lists']:,} of the lists are empty")


def _show_plan(plan: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(plan)
    rows = [(s["name"], s["blocks"], megabytes(s["memory"]), megabytes(s["disk"])) for s in plan["stages"]]
    rows.append(("in all", sum(row[1] for row in rows), megabytes(plan["memory"]), megabytes(plan["disk"])))
    click.echo(f"{plan['items']:,} items, {plan['pins']:,} pins, {plan['search']} search. Estimates for a first build:")
    print_table(("stage", "blocks", "memory", "disk"), rows)
